"""A simulated fault that some requests of a trace cause together, and two ways to find them."""

import random
from dataclasses import dataclass

from harness.hunt.decide.shrink import shrink_list
from nightowl_base.counts import Counts

REQUESTS = 500
# A result is right if it holds the cause, and at most so many requests besides.
MOST_FURTHER = 2
# As `nightowl shrink` does, the search first sees the whole trace fail so often. Those runs count.
SIGHTINGS = 2


class PlantedCause:
    """`size` requests, anywhere in the trace. A run that holds them all fails at `rate`."""

    def __init__(self, size, rate, seed):
        self._random = random.Random(seed)
        self.requests = set(self._random.sample(range(REQUESTS), size))
        self.rate = rate
        self.runs = 0

    def fails(self, candidate, repeats=1):
        """Run it up to `repeats` times, and stop at the first failure."""
        if not self.requests.issubset(candidate):
            self.runs += repeats
            return False
        for _ in range(repeats):
            self.runs += 1
            if self._random.random() < self.rate:
                return True
        return False

    def judge(self, result):
        return Shrinking(self.requests <= set(result), len(set(result) - self.requests), self.runs)


@dataclass(frozen=True)
class Shrinking:
    holds_cause: bool
    further: int
    runs: int

    @property
    def is_right(self):
        return self.holds_cause and self.further <= MOST_FURTHER


def nightowl_trial(size, rate, seed):
    cause, whole, seen = PlantedCause(size, rate, seed), list(range(REQUESTS)), Counts()
    while seen.failures < SIGHTINGS:
        seen = seen.plus(cause.fails(whole))
    return cause.judge(shrink_list(whole, cause.fails, seen))


def ddmin_trial(size, rate, seed, repeats):
    """Zeller and Hildebrandt's ddmin, which is spared any candidate that it has tried before."""
    cause, kept, parts, tried = PlantedCause(size, rate, seed), tuple(range(REQUESTS)), 2, set()

    def fails(candidate):
        is_new = candidate not in tried
        tried.add(candidate)
        return is_new and cause.fails(candidate, repeats)

    while len(kept) > 1:
        cuts = [(len(kept) * i // parts, len(kept) * (i + 1) // parts) for i in range(parts)]
        if subset := next(filter(fails, (kept[a:b] for a, b in cuts)), None):
            kept, parts = subset, 2
        elif rest := next(filter(fails, (kept[:a] + kept[b:] for a, b in cuts)), None):
            kept, parts = rest, max(parts - 1, 2)
        elif parts < len(kept):
            parts = min(2 * parts, len(kept))
        else:
            break
    return cause.judge(kept)
