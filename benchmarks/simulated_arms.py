"""The shipped rules of `verify` and `isolate`, against made-up failure rates."""

import random
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from harness.hunt.decide.isolate import BASELINE, SwitchEffect, decide_isolate
from harness.hunt.decide.verify import DEFAULT_BUDGET, decide_verify
from nightowl_base.counts import Counts

# Paths less likely than this are not followed; together they hold under a millionth.
NEGLIGIBLE = 1e-12


class VerifyOdds(NamedTuple):
    verdicts: Mapping[str, float]
    median_runs: int


def verify_odds(
    rate_before: float, rate_after: float, budget: int = DEFAULT_BUDGET, fault_known: bool = True
) -> VerifyOdds:
    """Each verdict's exact chance, found by following every outcome of every run."""
    verdicts: Counter[str] = Counter()
    states = {(Counts(), Counts()): 1.0}
    median_runs = 0
    while states:
        following: dict[tuple[Counts, Counts], float] = defaultdict(float)
        for (before, after), chance in states.items():
            decision = decide_verify(before, after, budget, fault_known=fault_known)
            if decision.verdict:
                verdicts[decision.verdict] += chance
                continue
            on_before = decision.next_side == "before"
            rate = rate_before if on_before else rate_after
            for failed, outcome_chance in ((True, rate), (False, 1 - rate)):
                state = (before.plus(failed), after) if on_before else (before, after.plus(failed))
                following[state] += chance * outcome_chance
        states = {state: chance for state, chance in following.items() if chance > NEGLIGIBLE}
        median_runs += verdicts.total() < 0.5
    return VerifyOdds(verdicts, median_runs)


def isolate_trial(
    baseline_rate: float, switch_rates: Mapping[str, float], seed: int
) -> tuple[dict[str, SwitchEffect], int]:
    """The findings, and the runs that they took."""
    draw = random.Random(seed).random
    baseline = Counts()
    switches = dict.fromkeys(switch_rates, Counts())
    runs = 0
    while arm := (decision := decide_isolate(baseline, switches)).next_arm:
        if arm == BASELINE:
            baseline = baseline.plus(draw() < baseline_rate)
        else:
            switches[arm] = switches[arm].plus(draw() < switch_rates[arm])
        runs += 1
    return decision.findings, runs
