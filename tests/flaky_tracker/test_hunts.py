from msgspec.structs import replace

from flaky_tracker.drafts import hunt_draft
from flaky_tracker.home import Home
from flaky_tracker.hunts import Commit, Fault, Hunt, hunt_path, load_hunts, save_hunt
from tests.support.records import START

HUNT = Hunt(
    format=1,
    id="20260101-000000-bisect-abcdef",
    kind="bisect",
    check="maths",
    lane="l4",
    started_at=START,
    updated_at=START,
    status="running",
    question="q",
    command="nightowl bisect maths",
    folder="/",
)


def test_the_last_whole_line_is_the_hunt_and_the_file_only_grows(tmp_path):
    home = Home(tmp_path)
    save_hunt(home, HUNT)
    path = hunt_path(home, HUNT.id)
    path.write_bytes(torn := path.read_bytes() + b'{"format": 1, "id": "20')
    assert load_hunts(home) == ([HUNT], [])

    save_hunt(home, finished := replace(HUNT, status="finished"))
    assert load_hunts(home, "bisect") == ([finished], [])
    assert path.read_bytes().startswith(torn)


def test_a_file_that_is_no_hunt_is_a_warning(tmp_path):
    home = Home(tmp_path)
    save_hunt(home, replace(HUNT, format=2))
    hunt_path(home, "other").write_bytes(b"\xff[]")
    hunts, problems = load_hunts(home)
    assert hunts == []
    assert ["upgrade Nightowl" in str(problems[0]), "is not a hunt" in str(problems[1])] == [
        True
    ] * 2


def test_a_drafts_text_stays_text():
    hostile = "a | b <img src=x> @everyone"
    fault = Fault(
        signature="s", kind="unknown", title=hostile, failures=1, attempt="a", excerpt="```\n# x"
    )
    commit = Commit(commit="c" * 40, subject=hostile, runs=2, failures=1, probability=0.98)
    body = hunt_draft(replace(HUNT, sentence=hostile, commits=[commit], faults=[fault])).body

    assert not [raw for raw in ("a | b", " <img", "@everyone") if raw in body]
    assert "````text\n```\n# x\n````" in body
    assert "| 1 of 2 | 98% |" in body
