import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from evals.traffic.judge import DIED
from flaky_tracker.hunt_offers import page_commands
from flaky_tracker.hunts import save_hunt
from flaky_tracker.markup import page_path
from flaky_tracker.report.exchanges import StoredRequest, side_by_side
from tests.support import stored_answers
from tests.support.histories import IMA
from tests.support.reports import HOSTILE, Page, reported

TITLES = ("mine", "theirs")
KEYS = ("text", "tokens", "positions", "top", "step", "logprob", "prompt", "messages")
ANY_JSON = st.recursive(
    st.none() | st.integers(-1, 2) | st.floats() | st.text(max_size=2),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner),
    max_leaves=6,
)


def marked(answer, other):
    shown = side_by_side(answer, other, TITLES)
    return [[(x.name, x.differing) for x in s.lines if x.differing or x.is_short] for s in shown]


def test_only_what_differs_is_marked_and_a_token_is_marked_whole():
    mine = [{"text": "other"}, {"text": "same", "tokens": [5, 123], "offsets": [0, 1]}]
    theirs = {"text": "same", "tokens": [5, 124, 9], "offsets": [0, 1, 2]}

    assert marked(mine, theirs) == [[("tokens", "123")], [("tokens", "124 9")]]
    assert marked([{"text": "ab"}], "a") == [[("text", "b")], [("text", "")]]


def test_a_scoring_marks_the_token_that_was_picked_however_unlikely():
    top = {str(token): -float(token) for token in range(20)}

    _, scoring = marked([{"text": "", "tokens": [0, 19]}], {"step": 1, "top": top})

    assert scoring == [("token 19", "-19, and it was picked")]


@settings(max_examples=60)
@given(ANY_JSON, ANY_JSON)
def test_an_answer_or_a_prompt_of_any_shape_is_shown(answer, other):
    assert len(side_by_side(answer, other, TITLES)) == 1 + (other is not None)
    assert isinstance(StoredRequest(1, "/", {"prompt": answer, "messages": other}).prompt, str)


@pytest.mark.parametrize(("log", "told"), [(None, HOSTILE), (b"{torn", "The log: damaged")])
def test_a_violation_stays_text_and_a_damaged_one_is_noted(home, log, told):
    stored_answers.record_traffic(home, log)

    reported(home)

    (own,) = (home.report_folder / "logs").iterdir()
    for path in (own, page_path("checks", "traffic"), page_path("signatures", "5eed")):
        page = Page(home.report_folder / path)
        assert told in page.text
        assert "img" not in dict(page.elements)


def test_a_shrinks_files_are_not_read_from_outside_the_home(home):
    hunt = stored_answers.record_shrink(home, is_finished=True)
    (home.folder.parent / "private").write_text("private")
    save_hunt(home, replace(hunt, script="../private", trace="../private"))

    reported(home)

    assert "not on this host" in Page(home.report_folder / page_path("hunts", hunt.id)).text
    assert not (home.report_folder / "scripts").exists()


def test_a_copied_homes_commands_name_the_copy(home, monkeypatch):
    shrunk = stored_answers.record_shrink(home, is_finished=True)
    line = f"nightowl bisect --good a --bad b /agent/own/{shrunk.trace} --home /agent/own"
    hunt = stored_answers.stored_hunt(home, "copied", "bisect", command=line, folder="/agent")
    monkeypatch.chdir(home.folder.parent)

    assert page_commands(hunt, home, is_running=False) == [
        ("Repeat", f"nightowl bisect --good a --bad b home/{shrunk.trace} --home home")
    ]


@pytest.mark.parametrize("is_crash", [False, True])
def test_a_request_that_met_a_dead_engine_is_not_offered_as_the_cause(home, is_crash):
    request = {"id": -1, "route": "/v1/completions", "body": {}}
    line = {"signature": "5eed", "symptom": DIED if is_crash else "other", "request": request}
    fault = IMA if is_crash else stored_answers.SEED_FAULT
    stored_answers.record_traffic(home, json.dumps(line).encode(), fault)

    night = Page(reported(home).index).text

    check = Page(home.report_folder / page_path("checks", "traffic")).text
    assert ("See the request" in night, "need not be the cause" in check) == (
        not is_crash,
        is_crash,
    )
    assert "Request -1" not in check
