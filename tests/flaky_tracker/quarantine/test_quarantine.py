from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flaky_tracker.home import Home
from flaky_tracker.quarantine import Entry, Quarantine, excuse, load_quarantine
from flaky_tracker.quarantine.entries import save_quarantine
from flaky_tracker.quarantine.proposals import FaultHistory, propose
from flaky_tracker.renames import record_rename
from flaky_tracker.states.survey import survey
from nightowl_base.errors import InputError
from tests.support.histories import FIVE_OF_48, OOM, history, stored

FIELDS = {"check": "maths", "lane": "l4", "signature": "0123", "reason": "A race"}
ENTRY = Entry(**FIELDS, expires=date(2026, 2, 1), rate=0.1)
TEXT = """\
entries:
# Ask Kim first.
- check: maths
  lane: l4
  signature: 0123
  reason: >
    A race
  expires: 2026-02-01
# The end.
"""


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "home")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "quarantine.yaml"


def standing(home, earlier, latest):
    found = excuse(Quarantine(home.folder, (ENTRY,)), latest[-1], stored(home, earlier), "main")
    return found and found.standing


@pytest.mark.parametrize(
    ("since", "latest", "expected"),
    [
        ("", {}, "covered"),
        ("XX", {}, "covered"),
        ("XXX", {}, "rate_risen"),
        ("X.." * 15, {}, "rate_risen"),
        ("X" * 20 + FIVE_OF_48, {}, "covered"),
        ("", {"first": 31 * 24 + 23}, "covered"),
        ("", {"first": 32 * 24}, "expired"),
        ("", {"fault": OOM}, None),
        ("", {"fault": None}, None),
        ("", {"lane": "a100"}, None),
        ("", {"check": "other"}, None),
    ],
)
def test_what_an_entry_covers(home, since, latest, expected):
    failure = history("X", **{"first": 200} | latest)
    assert standing(home, history(FIVE_OF_48 + since), failure) == expected


def test_a_pull_request_answers_for_its_own_attempts_only(home):
    earlier = history(FIVE_OF_48) + history("XXXX", 50, pull_request="7")
    assert standing(home, earlier, history("X", 60)) == "covered"
    assert standing(home, [], history("X", 60, pull_request="8")) == "covered"
    assert standing(home, [], history("X", 60, pull_request="7")) == "rate_risen"


def test_an_entry_follows_a_rename(home):
    record_rename(home, "maths", "sums")
    assert standing(home, history("XXX"), history("X", 3, check="sums")) == "rate_risen"


@pytest.mark.parametrize(
    ("marks", "entries", "expected"),
    [
        (FIVE_OF_48, (), [("add", 0.11)]),
        (FIVE_OF_48, (ENTRY,), []),
        ("." * 60 + "XXX", (), []),
        ("XXXX", (), []),
        (FIVE_OF_48 + "." * 30, (ENTRY,), []),
        (FIVE_OF_48 + "." * 60, (ENTRY,), [("remove", 0.1)]),
        (FIVE_OF_48 + "." * 60, (), []),
        (FIVE_OF_48 * 17, (ENTRY,), [("remove", 0.1)]),  # expired
    ],
)
def test_proposals(home, marks, entries, expected):
    attempts = history(marks)
    store = stored(home, attempts)
    found = survey(store, as_of=attempts[-1].started_at, branch="main")
    proposals = propose(Quarantine(home.folder, entries), found, FaultHistory(store, "main"))
    assert [(proposal.action, proposal.entry.rate) for proposal in proposals] == expected


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        TEXT.replace("2026-02-01", "2026/2/1").encode("utf-8-sig"),
        TEXT.replace("2026-02-01", "Feb 1, 2026\n  rate: 10%").encode(),
    ],
)
def test_files_as_people_save_them(path, content):
    path.write_bytes(content)
    assert load_quarantine(path).entries == (ENTRY,)


@pytest.mark.parametrize("spelling", ["24.01.2027", "1/24/2027", "24 January 2027"])
def test_a_date_that_reads_one_way_only(spelling):
    assert Entry(**FIELDS, expires=spelling).expires == date(2027, 1, 24)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT.replace("2026-02-01", "01/02/2026"), r":8: .*write YYYY-MM-DD"),
        (TEXT.replace("expires", "expiry"), r':8: .*did you mean "expires"'),
        (TEXT.replace("  lane: l4\n", ""), r':3: .*needs the key "lane"'),
        (TEXT + "  rate: 10\n", r":10: .*less than or equal to 1"),
        (TEXT + TEXT.removeprefix("entries:\n"), r":11: repeats the entry on line 3"),
        ("- a\n", "key: value"),
    ],
)
def test_a_bad_file_is_named_with_its_line(path, text, message):
    path.write_text(text)
    with pytest.raises(InputError, match=message):
        load_quarantine(path)


@pytest.mark.parametrize("text", [None, "", "# none yet\n", "entries: []\n", "version: 1\n"])
def test_an_empty_file_can_be_added_to(path, text):
    if text is not None:
        path.write_text(text)
    assert load_quarantine(path).entries == ()
    save_quarantine(load_quarantine(path), [ENTRY])
    assert load_quarantine(path).entries == (ENTRY,)


@given(st.text(min_size=1).map(lambda text: f"a{text}z"))
def test_edits_keep_comments_and_any_text(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "edited.yaml"
    path.write_text(TEXT)
    other = ENTRY.model_copy(update={"check": text, "reason": text})
    for entries in ([ENTRY, other], [other], []):
        save_quarantine(load_quarantine(path), entries)
        assert list(load_quarantine(path).entries) == entries
    assert path.read_text() == "entries:\n# Ask Kim first.\n# The end.\n"
