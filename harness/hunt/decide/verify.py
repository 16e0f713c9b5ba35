"""The sequential rule that tells a fix from luck.

It interleaves 3 runs before the change with 7 after it, starting before. If the fault's signature
is not yet known, the commit before is run until it shows. The hunt gives up when the fault has not
shown in half of that commit's share of the budget.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from harness.hunt.decide.repro import rate_ruled_out
from nightowl_base.counts import Counts

Side = Literal["before", "after"]
Verdict = Literal["fixed", "not_fixed", "inconclusive"]

# If nothing was fixed, each failure falls on the commit before with chance 3/10, so the first four
# all do with chance 0.3^4 = 0.81%, at any rate. Of the rules that keep this under 1%, those with
# four failures need the fewest runs; an even split needs seven.
FAILURES_NEEDED = 4
AFTER_RUNS_PER_BEFORE = Fraction(7, 3)
# Confirms the fix of a 1-in-20 fault 97 times in 100.
DEFAULT_BUDGET = 600


@dataclass(frozen=True, slots=True)
class VerifyDecision:
    verdict: Verdict | None  # None while the hunt goes on
    next_side: Side | None  # None with a verdict, or while the pending runs are all that is needed
    residual_rate: float | None  # the rate after that cannot be ruled out; None once it has failed


def decide_verify(
    before: Counts,
    after: Counts,
    budget: int = DEFAULT_BUDGET,
    *,
    fault_known: bool = False,
    pending: Sequence[Side] = (),
) -> VerifyDecision:
    """The verdict on this hunt's own counts, or else which commit to run next.

    A failure after the change is `not_fixed` once it is known to be the fault in question: it has
    shown before too, or `fault_known` says that its signature came from elsewhere. Until then only
    the commit before is run. Earlier history must stay out of the counts, as it was not
    interleaved. `budget` limits the judged attempts of both commits together.
    """
    residual_rate = None if after.failures else rate_ruled_out(after.attempts)
    verdict = _verdict(before, after, budget, fault_known)
    next_side = None if verdict else _next_side(before, after, budget, pending)
    return VerifyDecision(verdict, next_side, residual_rate)


def side_in_turn(before: Counts, after: Counts, pending: Sequence[Side] = ()) -> Side:
    """The commit whose turn it is, for runs beyond those that the rule needs."""
    started_before = before.attempts + pending.count("before")
    is_behind = after.attempts + pending.count("after") < AFTER_RUNS_PER_BEFORE * started_before
    return "after" if is_behind else "before"


def _verdict(before: Counts, after: Counts, budget: int, fault_known: bool) -> Verdict | None:
    if after.failures and (before.failures or fault_known):
        return "not_fixed"
    caught_up = after.attempts >= AFTER_RUNS_PER_BEFORE * before.attempts
    if before.failures >= FAILURES_NEEDED and caught_up:
        return "fixed"
    spent = before.attempts + after.attempts >= budget
    return "inconclusive" if spent or _never_shows(before, after, budget) else None


def _never_shows(before: Counts, after: Counts, budget: int) -> bool:
    """A fault that hid for half its runs is unlikely to show four times in the other half."""
    if after.failures:
        # One failure before would now settle it, so even a small budget is worth spending.
        budget = max(budget, DEFAULT_BUDGET)
    return not before.failures and 2 * before.attempts * (1 + AFTER_RUNS_PER_BEFORE) >= budget


def _next_side(before: Counts, after: Counts, budget: int, pending: Sequence[Side]) -> Side | None:
    if before.attempts + after.attempts + len(pending) >= budget:
        return None
    if after.failures:
        return "before"
    if side_in_turn(before, after, pending) == "after":
        return "after"
    return "before" if before.failures < FAILURES_NEEDED else None
