"""Decide whose one fault is, from how often a change and the tracked branch showed it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from flaky_tracker.states.likelihoods import Flags, Floats
from flaky_tracker.states.rules import FAILING_FAILURES, failing_streak, is_failing, judge
from nightowl_base.counts import Counts

Ruling = Literal["new", "unsure", "infra", "broken_on_main", "known_flaky"]  # worst first

# After 20 clean attempts, a flake of any rate gets an innocent change blamed at most 1.8% of the
# time: the maximum of p * (1 - p) ** 20.
CLEAN_ATTEMPTS = 20
# A change is blamed when its reruns are this unlikely at the branch's rate. It is looked at
# several times, so this is below the 2% allowed. benchmarks/bench_triage.py measures it.
BLAME_CHANCE = 0.005
# It is excused only when they are unremarkable.
EXCUSE_CHANCE = 0.05
MOST_RERUNS = 50


@dataclass(frozen=True)
class OnMain:
    """One fault on the tracked branch, up to the base."""

    rate: Counts  # since that rate last changed
    streak: int = 0  # of the newest attempts, which all showed it
    is_broken: bool = False

    @property
    def may_have_broken(self) -> bool:
        """Say whether it has only just appeared, so that its rate may be anything."""
        return 0 < self.streak == self.rate.failures and not self.is_broken


@dataclass(frozen=True)
class OnChange:
    """One fault in a change's own attempts, some of which may have failed in another way."""

    rate: Counts
    passes: int

    def after(self, failures: int, passes: int) -> "OnChange":
        rate = Counts(self.rate.attempts + failures + passes, self.rate.failures + failures)
        return OnChange(rate, self.passes + passes)


def on_main(seen: Flags, started_at: Floats, new_commit: Flags, *, symptom: bool) -> OnMain:
    """Sum up a fault's history. `seen` marks the attempts that showed it, oldest first."""
    cuts = judge(seen, started_at, new_commit).cuts
    since, streak = seen[cuts[-1].at if cuts else 0 :], failing_streak(seen)
    # A fault that is told from all others needs no long streak, if it had never shown before.
    clean = len(seen) - streak if streak == seen.sum() else 0
    arrived = not symptom and clean * streak >= 2 * CLEAN_ATTEMPTS
    rate = Counts(len(since), int(np.count_nonzero(since)))
    return OnMain(rate, streak, bool(arrived) or is_failing(since))


def rule_on(main: OnMain, own: OnChange, *, symptom: bool) -> Ruling:
    """Rule on a fault that the change showed. A flake is excused only once the change passes."""
    if main.is_broken:
        return "broken_on_main"
    if not main.rate.failures and (
        main.rate.attempts >= CLEAN_ATTEMPTS or own.rate.failures >= FAILING_FAILURES
    ):
        return "new"
    if main.may_have_broken and not own.passes:
        return "unsure"
    # The first failure is no evidence of a rate: it is why anybody asks.
    chance = _chance_of_at_least(own.rate.failures - 1, own.rate.attempts - 1, main.rate)
    if chance <= BLAME_CHANCE:
        return "new"
    is_known = main.rate.failures >= (2 if symptom else 1)
    return "known_flaky" if is_known and own.passes and chance > EXCUSE_CHANCE else "unsure"


def reruns_to_settle(main: OnMain, own: OnChange, *, symptom: bool) -> tuple[int, bool]:
    """Count the reruns that settle it if they all end alike, and say whether passes can."""

    def needed(failures: int, passes: int) -> int | None:
        outcomes = ((n, own.after(n * failures, n * passes)) for n in range(1, MOST_RERUNS + 1))
        return next((n for n, o in outcomes if rule_on(main, o, symptom=symptom) != "unsure"), None)

    if main.may_have_broken and not own.passes:  # these are to be run at the base
        return max(1, FAILING_FAILURES - main.streak), False
    to_blame, to_excuse = needed(1, 0), needed(0, 1)
    return max(to_blame or MOST_RERUNS, to_excuse or 0), to_excuse is not None


def worst(rulings: Iterable[Ruling]) -> Ruling:
    return min(rulings, key=get_args(Ruling).index)


def _chance_of_at_least(failures: int, attempts: int, known: Counts) -> float:
    """Give the beta-binomial tail, for a rate that is known from Jeffreys' prior and `known`."""
    a, b = known.failures + 0.5, known.attempts - known.failures + 0.5
    logs = (
        _log_beta(a + k, b + attempts - k) - _log_beta(k + 1, attempts - k + 1)
        for k in range(failures, attempts + 1)
    )
    return sum(math.exp(log - _log_beta(a, b)) for log in logs) / (attempts + 1)


def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
