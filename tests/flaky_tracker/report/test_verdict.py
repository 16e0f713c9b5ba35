from datetime import timedelta

import pytest

from flaky_tracker.bundle import Bundle, Due, new_plan
from flaky_tracker.quarantine import Entry
from flaky_tracker.records import now
from flaky_tracker.report.due import Schedule
from flaky_tracker.report.faults import next_step
from flaky_tracker.states.offers import Workplace
from tests.support.histories import FIVE_OF_48, IMA, OOM
from tests.support.reports import found, nights

MATRIX = Schedule({"l4": ["maths"], "a100": ["maths"]})
# Each: the history, the options, the verdict, and a part of its headline.
CASES = {
    "all passed": ([nights("X..")], {}, "passed", "passed on l4."),
    "a failure": ([nights("..X")], {}, "failed", "failed in 1 check on l4."),
    "a retry hides nothing": ([nights("X"), nights(".")], {}, "failed", "failed in"),
    "infra": ([nights("..!")], {}, "incomplete", "1 attempt could not run"),
    "only skips": ([nights("..-")], {}, "incomplete", "everything was skipped on l4"),
    "a skip after a retry": (
        [nights("!", id="0" * 16), nights("-", id=f"{'0' * 16}.retry1")],
        {},
        "incomplete",
        "everything was skipped on l4",
    ),
    "a wrong clock, which would hide every later night": (
        [nights("X"), nights(".", ago=-400)],
        {},
        "incomplete",
        "it is dated 400 days ahead",
    ),
    "no history": ([], {}, "incomplete", "none is recorded"),
    "an old night": ([nights("..", ago=3)], {}, "incomplete", "nothing has reported for 3 days"),
    "an old night by name": ([nights("..", ago=3)], {"run_id": "night-3"}, "passed", "l4"),
    "an unknown id": ([nights("..")], {"run_id": "x"}, "incomplete", 'the run id "x"'),
    "a silent lane": (
        [nights("..."), nights("..", ago=1, lane="a100")],
        {},
        "incomplete",
        "a100 did not report",
    ),
    "a silent check": (
        [nights("..."), nights("..", ago=1, check="other")],
        {},
        "incomplete",
        "1 attempt never reported",
    ),
    "a check that the matrix dropped": (
        [nights("..."), nights("..", ago=1, check="other")],
        {"schedule": MATRIX},
        "passed",
        "passed on l4.",
    ),
    "a selection, after a night that failed elsewhere": (
        [nights(".", ago=0.1), nights("X", ago=0.1, check="other"), nights(".")],
        {"schedule": Schedule(partial=True)},
        "passed",
        "passed on l4, in the selected checks only.",
    ),
    "a lane of the matrix, long silent": (
        [nights("."), nights(".", ago=40, lane="a100")],
        {"schedule": MATRIX},
        "incomplete",
        "a100 did not report",
    ),
    "an expected lane that never reported": (
        [nights(".")],
        {"schedule": Schedule(lanes=["l4", "mi300"])},
        "incomplete",
        "mi300 did not report",
    ),
    "lanes with ids of their own": (
        [nights("..", run_id=str), nights(".X", lane="a100", run_id=lambda n: f"a{n}")],
        {},
        "failed",
        "on a100.",
    ),
    "imports without ids": ([nights("XX.", run_id=None, purpose="import")], {}, "passed", "l4"),
    "a run by hand is no night": (
        [nights("X", ago=0.2), nights(".", purpose="run")],
        {},
        "failed",
        "failed in",
    ),
    "a pull request is no night": (
        [nights(".", ago=0.2), nights("X", pull_request="7")],
        {},
        "passed",
        "l4",
    ),
    "a pull request by name": (
        [nights("X", pull_request="7")],
        {"run_id": "night-0"},
        "failed",
        "l4",
    ),
}


@pytest.mark.parametrize(("histories", "options", "word", "part"), CASES.values(), ids=CASES)
def test_the_verdict(home, histories, options, word, part):
    verdict = found(home, *histories, **options).verdict

    assert verdict.word == word
    assert part in verdict.headline


def test_a_night_that_is_still_running_has_not_passed(home):
    plan = new_plan("nightly", [Due(id="a", check="slow", lane="l4")], run_id="night-0")

    with Bundle.create(home.bundles_folder, plan).running():
        assert "still running" in found(home, nights("..")).verdict.headline
    assert "1 attempt never reported" in found(home).verdict.headline


@pytest.mark.parametrize(("days", "word"), [(5, "passed"), (-5, "failed")])
def test_a_quarantine_covers_a_failure_until_it_expires(home, days, word):
    expires = now().date() + timedelta(days=days)
    entry = Entry(check="maths", lane="l4", signature=IMA.signature, reason="r", expires=expires)

    assert found(home, nights(FIVE_OF_48 + "X"), quarantine=[entry]).verdict.word == word


def test_a_failed_eval_is_reproduced_by_its_id_since_no_matrix_names_it(home):
    evaluated = nights("X", purpose="eval", id="0123abcd", config={"kind": "gsm8k"})
    assert (
        "--attempt 0123abcd" in next_step(found(home, evaluated, workplace=Workplace({}))).command
    )


def test_news_is_what_changed_state_and_what_was_never_seen(home):
    news = found(
        home,
        nights("." * 30 + "XXX", check="broke"),
        nights(FIVE_OF_48 + "X", check="flaky as ever"),
        nights(FIVE_OF_48, ago=1, check="two faults"),
        nights("X", check="two faults", fault=OOM),
        nights(".", check="just added"),
    ).news

    assert [(item.name, item.before, item.after) for item in news] == [
        ("broke", "new", "regressed"),
        (OOM.signature, None, "new"),
    ]
