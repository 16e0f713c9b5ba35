"""How much a number of attempts can say about a failure rate.

With no failure in n attempts, rates from 1 - 0.05^(1/n) up are ruled out, at 95%. That bound is
exact and one-sided, so it is a little below the top of the two-sided Wilson interval. A precision
is half the width of the Wilson interval.
"""

import math
from bisect import bisect_left

from nightowl_base.counts import Counts
from nightowl_base.intervals import MISS_CHANCE, Z_95, wilson_interval


def rate_ruled_out(clean_attempts: int) -> float:
    """The lowest failure rate that so many attempts without a failure rule out; 1.0 for none."""
    return -math.expm1(math.log(MISS_CHANCE) / clean_attempts) if clean_attempts else 1.0


def precision(counts: Counts) -> float:
    """Half the width of the rate's interval: 0.05 is "give or take 5 points"."""
    low, high = wilson_interval(counts.failures, counts.attempts)
    return (high - low) / 2


def attempts_for_precision(wanted: float, so_far: Counts | None = None) -> int:
    """The attempts in all that bring `precision` down to `wanted`, if the rate so far holds.

    With no attempts so far it assumes a rate of one half, which needs the most.
    """
    if not wanted > 0:
        raise ValueError(f"a precision is above 0, not {wanted}")
    rate = so_far.failures / so_far.attempts if so_far and so_far.attempts else 0.5

    def is_enough(attempts: int) -> bool:
        # Rounding toward one half keeps the estimate from falling short.
        failures = min(math.ceil(min(rate, 1 - rate) * attempts), attempts // 2)
        return precision(Counts(attempts, failures)) <= wanted

    enough_at_any_rate = math.ceil((Z_95 / wanted) ** 2 / 4)
    return bisect_left(range(enough_at_any_rate), True, lo=1, key=is_enough)
