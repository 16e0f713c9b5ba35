import pytest

from benchmarks.simulated_arms import isolate_trial
from harness.hunt.decide.isolate import BASELINE, decide_isolate
from nightowl_base.counts import Counts

EFFECTS = {
    "gone": (Counts(80, 9), Counts(80, 0), "vanished"),
    "clean, but too soon to say": (Counts(30, 3), Counts(30, 0), "undecided"),
    "clean, but hardly run": (Counts(80, 40), Counts(1, 0), "undecided"),
    "rarer": (Counts(60, 30), Counts(60, 3), "fell"),
    "the same": (Counts(80, 9), Counts(80, 9), "unchanged"),
    "worse": (Counts(20, 2), Counts(20, 12), "unchanged"),
    "the baseline never failed": (Counts(500, 0), Counts(500, 0), "undecided"),
    "huge counts": (Counts(10**6, 10**6), Counts(10**6, 0), "vanished"),
}


@pytest.mark.parametrize(("baseline", "switch", "effect"), EFFECTS.values(), ids=EFFECTS)
def test_effect(baseline, switch, effect):
    assert decide_isolate(baseline, {"eager": switch}).findings["eager"].effect == effect


def test_more_switches_need_more_evidence():
    baseline, clean = Counts(60, 6), {"eager": Counts(60, 0)}
    others = {f"other {number}": Counts() for number in range(9)}

    alone = decide_isolate(baseline, clean).findings["eager"]
    assert (alone.effect, round(alone.residual_rate, 3)) == ("vanished", 0.049)
    assert decide_isolate(baseline, clean | others).findings["eager"].effect == "undecided"


NEXT_ARMS = {
    "the fault must show first": (Counts(9, 0), Counts(), Counts(), {}, BASELINE),
    "but only within its share": (Counts(10, 0), Counts(), Counts(), {"budget": 30}, None),
    "the arm that lags": (Counts(3, 1), Counts(3, 0), Counts(2, 0), {}, "b"),
    "pending runs count": (Counts(3, 1), Counts(2, 0), Counts(2, 0), {"pending": ["a"]}, "b"),
    "a decided switch rests": (Counts(40, 20), Counts(20, 0), Counts(41, 12), {}, BASELINE),
    "all decided": (Counts(20, 20), Counts(20, 0), Counts(20, 20), {}, None),
    "out of budget": (Counts(3, 1), Counts(3, 0), Counts(3, 0), {"budget": 9}, None),
}


@pytest.mark.parametrize(
    ("baseline", "a", "b", "options", "arm"), NEXT_ARMS.values(), ids=NEXT_ARMS
)
def test_next_arm(baseline, a, b, options, arm):
    assert decide_isolate(baseline, {"a": a, "b": b}, **options).next_arm == arm


def test_a_switch_cannot_take_the_baselines_name():
    with pytest.raises(ValueError, match="cannot be named"):
        decide_isolate(Counts(), {BASELINE: Counts()})


def test_simulated_ladders_find_the_switch_and_seldom_credit_another():
    rates = {"cure": 0.0} | {f"idle {number}": 0.3 for number in range(5)}
    trials = [isolate_trial(0.3, rates, seed)[0] for seed in range(100)]
    credited = [
        [name for name, found in findings.items() if found.effect in ("vanished", "fell")]
        for findings in trials
    ]

    assert all(findings["cure"].effect == "vanished" for findings in trials)
    assert credited.count(["cure"]) >= 95
