"""How much a number of attempts can say about a failure rate."""

import math
from bisect import bisect_left

from harness.hunt.decide.counts import Counts
from nightowl_base.intervals import Z_95, wilson_interval

# Claims about clean attempts are exact, one-sided and at 95%.
MISS_CHANCE = 0.05


def rate_ruled_out(clean_attempts: int) -> float:
    """The lowest failure rate that so many attempts without a failure rule out; 1.0 for none."""
    return -math.expm1(math.log(MISS_CHANCE) / clean_attempts) if clean_attempts else 1.0


def attempts_to_rule_out(rate: float) -> int:
    """The attempts that show a fault of this rate at least once, 95 times in 100."""
    if not 0 < rate <= 1:
        raise ValueError(f"a failure rate is above 0 and at most 1, not {rate}")
    return 1 if rate == 1 else math.ceil(math.log(MISS_CHANCE) / math.log1p(-rate))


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
