import random

import pytest

from benchmarks.simulated_arms import verify_odds
from harness.hunt.decide.verify import decide_verify
from nightowl_base.counts import Counts

# name: before, after, options, then the verdict or else the side to run.
SCENARIOS = {
    "starts before": (Counts(), Counts(), {}, "before"),
    "then interleaves": (Counts(1, 0), Counts(), {}, "after"),
    "three failures are too few": (Counts(3, 3), Counts(7, 0), {}, "before"),
    "after must catch up": (Counts(30, 4), Counts(69, 0), {}, "after"),
    "fixed": (Counts(30, 4), Counts(70, 0), {}, "fixed"),
    "fixed on the budget's last run": (Counts(30, 4), Counts(70, 0), {"budget": 100}, "fixed"),
    "one failure after, however far the rate fell": (Counts(3, 3), Counts(500, 1), {}, "not_fixed"),
    "a failure after, of a fault not yet seen": (Counts(1, 0), Counts(1, 1), {}, "before"),
    "the same, known": (Counts(1, 0), Counts(1, 1), {"fault_known": True}, "not_fixed"),
    "the same, on a small budget": (Counts(9, 0), Counts(1, 1), {"budget": 20}, "before"),
    "fails only after": (Counts(90, 0), Counts(1, 1), {}, "inconclusive"),
    "never shows": (Counts(90, 0), Counts(208, 0), {}, "inconclusive"),
    "a larger budget waits longer": (Counts(90, 0), Counts(208, 0), {"budget": 2000}, "after"),
    "out of budget": (Counts(6, 3), Counts(14, 0), {"budget": 20}, "inconclusive"),
    "pending runs keep the pattern": (Counts(), Counts(), {"pending": ["before"]}, "after"),
    "pending runs suffice": (Counts(30, 4), Counts(69, 0), {"pending": ["after"]}, None),
    "pending runs spend the budget": (
        *(Counts(1, 1), Counts(), {"budget": 2, "pending": ["after"]}),
        None,
    ),
}


@pytest.mark.parametrize(
    ("before", "after", "options", "expected"), SCENARIOS.values(), ids=SCENARIOS
)
def test_scenario(before, after, options, expected):
    decision = decide_verify(before, after, **options)
    assert {decision.verdict, decision.next_side} == {expected, None}


def test_the_residual_rate_is_what_the_clean_runs_leave_open():
    assert decide_verify(Counts(12, 4), Counts(29, 0)).residual_rate == pytest.approx(0.098, 0.01)
    assert decide_verify(Counts(12, 4), Counts(29, 1)).residual_rate is None


@pytest.mark.parametrize("rate", [0.02, 0.05, 0.1, 0.2, 0.5, 0.9])
def test_a_non_fix_is_called_fixed_under_once_in_a_hundred(rate):
    assert verify_odds(rate, rate).verdicts["fixed"] <= 0.01


def test_a_partial_fix_is_mostly_rejected():
    assert verify_odds(0.2, 0.05).verdicts["fixed"] <= 0.25


def test_the_fix_of_a_one_in_ten_fault_is_confirmed_quickly():
    odds = verify_odds(0.1, 0)
    assert odds.verdicts["fixed"] >= 0.99
    assert odds.median_runs <= 150


@pytest.mark.parametrize("workers", [1, 8])
def test_a_simulation_matches_the_exact_odds_with_any_number_of_workers(workers):
    draw = random.Random(workers).random
    fixed = 0
    for _ in range(600):
        counts, pending = {"before": Counts(), "after": Counts()}, []
        while not (decision := decide_verify(**counts, pending=pending)).verdict:
            if decision.next_side and len(pending) < workers:
                pending.append(decision.next_side)
            else:
                side = pending.pop(0)
                counts[side] = counts[side].plus(draw() < (0.5 if side == "before" else 0.1))
        fixed += decision.verdict == "fixed"

    assert fixed / 600 == pytest.approx(verify_odds(0.5, 0.1).verdicts["fixed"], abs=0.05)
