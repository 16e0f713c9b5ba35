"""Whether one set of runs fails more often than another."""

import math
from functools import lru_cache

from nightowl_base.counts import Counts


@lru_cache(maxsize=4096)
def chance_of_excess(higher: Counts, lower: Counts) -> float:
    """Fisher's exact test: the chance that, at one rate, so many failures fall on `higher`."""
    both = higher + lower
    ways = sum(
        math.comb(higher.attempts, there) * math.comb(lower.attempts, both.failures - there)
        for there in range(higher.failures, min(higher.attempts, both.failures) + 1)
    )
    return ways / math.comb(both.attempts, both.failures)
