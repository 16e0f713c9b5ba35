"""Find where a failure rate changed, in a sequence of passes and failures.

A stretch of attempts has one rate: exactly 0, exactly 1, or anything between, each equally
likely beforehand. A cut is made where the Bayes factor for two stretches over one is large.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

Flags = NDArray[np.bool_]
Integers = NDArray[np.int64]
Floats = NDArray[np.float64]

# People look after every attempt. These factors keep a steady history from ever being called
# changed in all but 2% of cases; benchmarks/bench_states.py measures it.
CUT_EVIDENCE = math.log(400)
EPISODE_EVIDENCE = math.log(500)
# Evidence for a rise ebbs with each pass. A rise that was once shown holds while the evidence is
# still "strong" on Jeffreys' scale, for up to this many failures, so that a state does not flicker.
HOLD_EVIDENCE = math.log(10)
MOST_HELD_FAILURES = 8
# One failure is an event, not a rate, however long the clean history beside it.
FEWEST_FAILURES = 2
# Above the 95% that a range promises, because ranges are only shown for changes that were found.
RANGE_MASS = 0.98
# Code changes far more often than a host's set-up does.
WITHIN_COMMIT_PRIOR = 0.1
# Episodes are sought among the latest runs of failures, as the work grows with their square.
MOST_EPISODE_RUNS = 64


@dataclass(frozen=True)
class Cut:
    """A change of rate. Each field is an index into the attempts."""

    at: int  # the likeliest first attempt at the new rate
    earliest: int  # `at` could be as early as this
    latest: int  # or as late as this
    evident: int  # the attempt with which the evidence first sufficed


def log_likelihood(failures: Integers, attempts: Integers) -> Floats:
    """Of a sequence with that many failures, when it has one unknown rate."""
    factorials = _log_factorials(int(attempts.max() + 1).bit_length())
    between = factorials[failures] + factorials[attempts - failures] - factorials[attempts + 1]
    pure = (failures == 0) | (failures == attempts)
    return np.where(pure, np.log1p(1 / (attempts + 1)), between) - math.log(3)


def find_changes(failed: Flags, new_commit: Flags | None = None) -> list[Cut]:
    """Every change, oldest first. `new_commit` marks the first attempt at each commit."""
    total = len(failed)
    if not FEWEST_FAILURES <= np.count_nonzero(failed) < total:
        return []
    history = _History(failed, np.ones(total, np.bool_) if new_commit is None else new_commit)
    edges, pending = [0, total], [(0, total)]
    while pending:
        start, end = pending.pop()
        if cuts := history.split(start, end):
            edges += cuts
            pending += zip([start, *cuts], [*cuts, end], strict=True)
    edges.sort()
    # A cut made early saw several changes at once, so each is placed again between its neighbours.
    found: list[Cut] = []
    for end in edges[2:]:
        found.append(history.locate(found[-1].at if found else 0, end))
    return found


class _History:
    def __init__(self, failed: Flags, new_commit: Flags) -> None:
        self.failed = failed
        self.new_commit = new_commit
        self.before = np.concatenate(([0], failed.cumsum()))  # failures before each index

    def split(self, start: int, end: int) -> list[int]:
        """The cuts that the evidence demands of this stretch: none, one or an episode's two."""
        failures = self.before[end] - self.before[start]
        if not FEWEST_FAILURES <= failures < end - start:
            return []
        factors = self._cut_factors(start, end)
        evidence, at = np.logaddexp.reduce(factors), start + 1 + int(factors.argmax())
        if evidence >= CUT_EVIDENCE or (evidence >= HOLD_EVIDENCE and self._rose(start, at, end)):
            return [at]
        return self._episode(start, end)

    def locate(self, start: int, end: int) -> Cut:
        factors = self._cut_factors(start, end)
        odds = np.exp(factors - factors.max())
        ranked = np.argsort(-odds, kind="stable")
        enough = np.searchsorted(odds[ranked].cumsum(), RANGE_MASS * odds.sum())
        likely = start + 1 + ranked[: enough + 1]
        at = int(likely[0])
        return Cut(at, int(likely.min()), int(likely.max()), self._evident(start, at, end))

    def _rose(self, start: int, at: int, end: int) -> bool:
        """Whether the evidence for a rise sufficed just after one of the latest failures."""
        failures = at + np.flatnonzero(self.failed[at:end])[FEWEST_FAILURES - 1 :]
        return any(self._sufficed(start, last) for last in failures[-MOST_HELD_FAILURES:].tolist())

    def _evident(self, start: int, at: int, end: int) -> int:
        """Evidence for a rise peaks at failures, and that for a fall at passes."""
        rose = self.failed[at:end].mean() > self.failed[start:at].mean()
        peaks = (at + np.flatnonzero(self.failed[at:end] == rose)).tolist()
        first = bisect_left(peaks, True, key=lambda last: self._sufficed(start, last))
        # An episode's edges need not suffice one at a time.
        return int(peaks[first]) if first < len(peaks) else at

    def _sufficed(self, start: int, last: int) -> bool:
        return bool(np.logaddexp.reduce(self._cut_factors(start, last + 1)) >= CUT_EVIDENCE)

    def _stretch(self, start: int | Integers, end: int | Integers) -> Floats:
        return log_likelihood(self.before[end] - self.before[start], np.asarray(end - start))

    def _cut_factors(self, start: int, end: int) -> Floats:
        """Each place's share of the Bayes factor for one change, in logarithms."""
        heads = self._stretch(start, np.arange(start + 1, end + 1))
        tails = self._stretch(np.arange(start + 1, end), end)
        between_commits = self.new_commit[start + 1 : end]
        boundaries = np.count_nonzero(between_commits)
        within = len(tails) - boundaries
        prior: float | Floats = -math.log(len(tails))
        if boundaries and within:
            inside = min(WITHIN_COMMIT_PRIOR, within / len(tails))
            prior = np.where(
                between_commits, math.log((1 - inside) / boundaries), math.log(inside / within)
            )
        factors: Floats = heads[:-1] + tails - heads[-1] + prior
        return factors

    def _episode(self, start: int, end: int) -> list[int]:
        """A spell of failures that came and went, which no single cut explains."""
        failed = self.failed[start:end]
        flips = start + 1 + np.flatnonzero(failed[1:] != failed[:-1])[-2 * MOST_EPISODE_RUNS :]
        rises, falls = flips[self.failed[flips]], flips[~self.failed[flips]]
        rise, fall = np.nonzero(self.before[falls] - self.before[rises, None] >= FEWEST_FAILURES)
        if not len(rise):
            return []
        first, last = rises[rise], falls[fall]
        total, failures = end - start, self.before[end] - self.before[start]
        inside = self.before[last] - self.before[first]
        outside = log_likelihood(failures - inside, total - (last - first))
        factors = self._stretch(first, last) + outside
        against = self._stretch(start, np.array([end]))[0] + math.log(math.comb(total - 1, 2))
        if np.logaddexp.reduce(factors) - against < EPISODE_EVIDENCE:
            return []
        best = factors.argmax()
        return [int(first[best]), int(last[best])]


@cache
def _log_factorials(bits: int) -> Floats:
    return np.concatenate(([0.0], np.log(np.arange(1, 2**bits + 1)).cumsum()))
