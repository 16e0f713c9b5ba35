"""Choose, among several ways to provoke a fault, the one to shrink from."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from harness.hunt.decide.shrink import Search
from nightowl_base.counts import Counts

Way = TypeVar("Way")

# A way that fails in its first run, and so often with at most one pass between, is taken at once.
# It may have been lucky, which only costs runs, since the search goes on learning the rate.
STREAK = 2
# Further runs of each way that failed only now and then.
_DECIDING_RUNS = 6


def surest(
    ways: Sequence[Way], width: int = 1, streak: Callable[[Way], int] = lambda way: STREAK
) -> Search[Way, tuple[Way, Counts] | None]:
    """Try the ways in their order, cheapest first. None if the fault shows under none of them."""
    shown: list[tuple[Way, Counts]] = []
    for way in ways:
        counts = yield from tally(way, min(width, STREAK), width)
        while 0 < counts.failures < streak(way) and counts.attempts - counts.failures < 2:
            counts += yield from tally(way, min(width, streak(way) - counts.failures), width)
        if counts.failures >= streak(way):
            return way, counts
        shown += [(way, counts)] if counts.failures else []
    decided = []
    for way, counts in shown:
        decided.append((way, counts + (yield from tally(way, _DECIDING_RUNS, width))))
    return max(decided, key=lambda each: each[1].failures / each[1].attempts, default=None)


def tally(way: Way, runs: int, width: int, enough: int | None = None) -> Search[Way, Counts]:
    """Run one way so many times, or until it has failed `enough` times."""
    counts = Counts()
    while counts.attempts < runs and counts.failures < (enough or runs):
        results = yield [way] * min(width, runs - counts.attempts)
        counts += Counts(len(results), sum(results))
    return counts
