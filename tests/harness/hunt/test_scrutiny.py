"""Whole bisections, with functions in place of processes."""

import random

import pytest

from benchmarks.simulated_bisect import with_planner
from benchmarks.simulated_hosts import Trouble, TroubledFault, bursts
from flaky_tracker.diagnosis import diagnose_text
from harness.hunt.bisection import Bisection
from harness.hunt.decide.bisect import BisectPlanner, CommitGraph
from harness.hunt.doubts import describe_doubt
from harness.hunt.evidence import HuntEvidence
from harness.hunt.history import PriorAttempts
from harness.hunt.rounds import ROUND_VARIABLE
from harness.hunt.scrutiny import Scrutiny
from tests.support.records import attempt
from tests.support.repos import IMA

CRASH, OLD = diagnose_text(IMA), diagnose_text("KeyError: x")
PORT = diagnose_text("OSError: [Errno 98] Address already in use")
LINE = CommitGraph.line([str(number) for number in range(9)])


def bisected(behaviour, graph=LINE, recorded=None, wanted=None, budget=600):
    """`behaviour(commit, run's number, a random number)` gives a diagnosis, or nothing."""
    evidence, draw = HuntEvidence(wanted, recorded), random.Random(1).random
    bisection = Bisection(BisectPlanner(graph), evidence, PriorAttempts())
    scrutiny = Scrutiny(bisection, recorded and attempt("failed", diagnosis=recorded))
    for number in range(budget):
        if (run := scrutiny.next_run({}, [], [], 0)) is None:
            break
        found = behaviour(int(run.commit), number, draw()) or None
        outcome = "infra" if found is PORT else "failed" if found else "passed"
        tag = {ROUND_VARIABLE: run.round} if run.round else {}
        scrutiny.note(attempt(outcome, commit=run.commit, diagnosis=found, environment=tag))
    return scrutiny.ruling({}), bisection


def said(ruling):
    conclusion = ruling.standing.conclusion
    return ruling.doubt or (conclusion and (conclusion.commits or conclusion.verdict))


# The behaviour, what else the hunt is given, and what it must say.
CASES = {
    "a plain culprit": (lambda c, n, x: c >= 5 and CRASH, {}, ("5",)),
    "both ends fail alike": (lambda c, n, x: OLD, {}, "fail_alike"),
    "both fail as recorded": (lambda c, n, x: CRASH, {"recorded": CRASH}, "no_change"),
    "the rate fell to nothing": (lambda c, n, x: c < 5 and CRASH, {}, "fell"),
    "a flake became rarer": (lambda c, n, x: x < (0.6 if c < 5 else 0.1) and CRASH, {}, "fell"),
    "nothing fails": (lambda c, n, x: None, {}, "no_change"),
    "the recorded fault hides": (lambda c, n, x: None, {"recorded": CRASH}, "unseen"),
    "it hides behind an old flake": (
        lambda c, n, x: x < 0.4 and OLD,
        {"recorded": CRASH, "budget": 200},
        "unseen",
    ),
    "so does a signature": (lambda c, n, x: None, {"wanted": "0123abcd"}, "unseen"),
    "every third run fails": (lambda c, n, x: n % 3 == 0 and CRASH, {}, "no_change"),
    "an old fault shows first": (
        lambda c, n, x: OLD if n % 2 == 0 else c >= 5 and x < 0.7 and CRASH,
        {},
        ("5",),
    ),
    "infra only at the bad end": (lambda c, n, x: c >= 5 and x < 0.4 and PORT, {}, "left_out"),
    "the same, chased": (
        lambda c, n, x: c >= 5 and x < 0.4 and PORT,
        {"wanted": "port_in_use"},
        ("5",),
    ),
    "infra only at the parent": (
        lambda c, n, x: CRASH if c >= 5 else c == 4 and n % 2 and PORT,
        {},
        "left_out",
    ),
    "infra everywhere": (lambda c, n, x: PORT if x < 0.2 else c >= 5 and CRASH, {}, ("5",)),
}


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    behaviour, given, expected = CASES[name]
    ruling, bisection = bisected(behaviour, **given)
    assert said(ruling) == expected
    assert bisection.evidence.attempts["0"]
    assert bisection.evidence.attempts["8"]
    if ruling.doubt:
        assert describe_doubt(ruling, bisection)[0].startswith("Inconclusive: ")


def test_a_burst_that_has_ended_blames_nobody():
    """It hits only later commits, since those happened to be run at the time."""
    ruling, _ = bisected(lambda commit, number, x: number < 9 and commit >= 5 and CRASH, budget=150)
    assert ruling.standing.conclusion is None


def test_a_second_rise_is_noticed_and_a_single_one_is_not():
    two, _ = bisected(lambda c, n, x: x < (0 if c < 3 else 0.4 if c < 6 else 1) and CRASH)
    other = {("3",): 6, ("6",): 3}[said(two)]
    assert int(two.second_rise.good) < other <= int(two.second_rise.bad)
    assert bisected(lambda c, n, x: c >= 3 and x < 0.4 and CRASH)[0].second_rise is None


# The good commit, 1, mended a fault of 0. The branch 3-4-5 forked from 0, and 6 merges it.
FORKED = CommitGraph(
    "1",
    "8",
    {"2": ["1"], "3": ["0"], "4": ["3"], "5": ["4"], "6": ["2", "5"], "7": ["6"], "8": ["7"]},
)


@pytest.mark.parametrize(
    ("failing", "blamed"),
    [({0, 3, 4, 5, 8}, "8"), ({3, 4, 5, 6, 7, 8}, "3"), ({6, 7, 8}, "6")],
    ids=["an old fault on the branch", "the branch's first commit", "the merge itself"],
)
def test_a_merged_branch_is_judged_by_its_base(failing, blamed):
    assert said(bisected(lambda c, n, x: c in failing and CRASH, FORKED)[0]) == (blamed,)


def test_a_fault_that_comes_in_bursts_is_never_cleared():
    trouble = Trouble((0, 1), bursts(10), is_recorded=True)
    assert all(with_planner(TroubledFault(trouble, seed)).right for seed in range(3))
