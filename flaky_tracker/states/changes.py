"""Find where a failure rate changed, in a sequence of passes and failures.

A cut is made where the Bayes factor for two stretches, each with one rate, over one is large.

A stretch is cut in two, or in three for a spell of failures that came and went, and the parts are
then searched in turn. Several such spells are weighed together. `likelihoods` has the model of one
stretch.

Repeats at one commit, without a pause of six hours, are one night, and may be alike. So a change
must also hold among whole nights, whose counts are beta-binomial, and a change within a night must
show in that night alone. The search is repeated for each signature of a check that has several,
with the factors multiplied by their number.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flaky_tracker.states.likelihoods import Flags as Flags
from flaky_tracker.states.likelihoods import Floats as Floats
from flaky_tracker.states.likelihoods import Integers as Integers
from flaky_tracker.states.likelihoods import log_likelihood as log_likelihood
from flaky_tracker.states.likelihoods import log_likelihood_of_nights, night_terms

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

_Span = tuple[int | Integers, int | Integers]


@dataclass(frozen=True)
class Cut:
    """A change of rate. Each field is an index into the attempts."""

    at: int  # the likeliest first attempt at the new rate
    earliest: int  # `at` could be as early as this
    latest: int  # or as late as this
    evident: int  # the attempt with which the evidence first sufficed


def find_changes(
    failed: Flags,
    new_commit: Flags | None = None,
    new_night: Flags | None = None,
    searches: int = 1,
) -> list[Cut]:
    """Find every change, oldest first.

    `new_commit` marks the first attempt at each commit, and `new_night` the first of each night's
    repeats. Without it, the attempts are taken to be independent. When this is one of several
    `searches` of the same attempts, it asks for that many times the evidence.
    """
    total = len(failed)
    if not FEWEST_FAILURES <= np.count_nonzero(failed) < total:
        return []
    new_commit = np.ones(total, np.bool_) if new_commit is None else new_commit
    cuts = _Attempts(failed, np.arange(total + 1), new_commit, searches).cuts()
    # Being alike only weakens the evidence, so the costlier search can wait for the cheaper one.
    if not cuts or new_night is None or new_night[1:].all() or not new_night[1:].any():
        return cuts
    edges = np.union1d(np.flatnonzero(new_night), [0, total])
    inner = _within_nights(failed, edges, cuts)
    edges = np.union1d(edges, np.array(list(inner), np.int64))
    found = []
    for cut in _Nights(failed, edges, new_commit, searches).cuts():
        at, earliest, latest = edges[[cut.at, cut.earliest, cut.latest]].tolist()
        if at in inner:
            earliest, latest = min(earliest, inner[at].earliest), max(latest, inner[at].latest)
        found.append(Cut(at, earliest, latest, int(edges[cut.evident + 1]) - 1))
    return found


def _within_nights(failed: Flags, edges: Integers, suspected: list[Cut]) -> dict[int, Cut]:
    """Find the changes that a night shows by itself, as when its host broke half way."""
    found = {}
    for night in set(edges.searchsorted([cut.at for cut in suspected], "right").tolist()):
        start, end = edges[night - 1 : night + 1].tolist()
        for cut in find_changes(failed[start:end]):
            found[start + cut.at] = Cut(*(start + index for index in astuple(cut)))
    return found


class _Attempts:
    """The search for changes. Its indices count steps, which here are single attempts."""

    def __init__(self, failed: Flags, edges: Integers, new_commit: Flags, searches: int) -> None:
        self.handicap = math.log(searches)
        self.new_commit = new_commit[edges[:-1]]
        self.attempts = edges  # before each step
        self.before = np.concatenate(([0], failed.cumsum()))[edges]  # failures before each step
        self.failed = np.diff(self.before) > failed.mean() * np.diff(edges)  # worse than usual

    def cuts(self) -> list[Cut]:
        total = len(self.failed)
        edges, pending = [0, total], [(0, total)]
        while pending:
            start, end = pending.pop()
            if cuts := self.split(start, end):
                edges += cuts
                pending += zip([start, *cuts], [*cuts, end], strict=True)
        edges.sort()
        # A cut made early saw several changes at once, so each is placed again between its
        # neighbours.
        found: list[Cut] = []
        for end in edges[2:]:
            found.append(self.locate(found[-1].at if found else 0, end))
        return found

    def split(self, start: int, end: int) -> list[int]:
        """The cuts that the evidence demands of this stretch: none, one or an episode's two."""
        failures = self.before[end] - self.before[start]
        attempts = self.attempts[end] - self.attempts[start]
        if end - start < 2 or not FEWEST_FAILURES <= failures < attempts:
            return []
        factors = self._cut_factors(start, end)
        evidence, at = np.logaddexp.reduce(factors), start + 1 + int(factors.argmax())
        if evidence >= CUT_EVIDENCE or (evidence >= HOLD_EVIDENCE and self._rose(start, at, end)):
            return [at]
        return self._episode(start, end) or self._relapses(start, end)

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
        failures = at + np.flatnonzero(self.failed[at:end])
        failures = failures[self.before[failures + 1] - self.before[at] >= FEWEST_FAILURES]
        return any(self._sufficed(start, last) for last in failures[-MOST_HELD_FAILURES:].tolist())

    def _evident(self, start: int, at: int, end: int) -> int:
        """Evidence for a rise peaks at failures, and that for a fall at passes."""
        rose = self._rate(at, end) > self._rate(start, at)
        peaks = (at + np.flatnonzero(self.failed[at:end] == rose)).tolist()
        first = bisect_left(peaks, True, key=lambda last: self._sufficed(start, last))
        # An episode's edges need not suffice one at a time.
        return int(peaks[first]) if first < len(peaks) else at

    def _sufficed(self, start: int, last: int) -> bool:
        return bool(np.logaddexp.reduce(self._cut_factors(start, last + 1)) >= CUT_EVIDENCE)

    def _rate(self, start: int, end: int) -> float:
        return float(_sum(self.before, [(start, end)]) / _sum(self.attempts, [(start, end)]))

    def _likelihood(self, *spans: _Span) -> Floats:
        """The log-likelihood of the steps in these spans, when they all have one rate."""
        return log_likelihood(_sum(self.before, spans), _sum(self.attempts, spans))

    def _cut_factors(self, start: int, end: int) -> Floats:
        """Each place's share of the Bayes factor for one change, in logarithms."""
        heads = self._likelihood((start, np.arange(start + 1, end + 1)))
        tails = self._likelihood((np.arange(start + 1, end), end))
        between_commits = self.new_commit[start + 1 : end]
        boundaries = np.count_nonzero(between_commits)
        within = len(tails) - boundaries
        prior: float | Floats = -math.log(len(tails))
        if boundaries and within:
            inside = min(WITHIN_COMMIT_PRIOR, within / len(tails))
            prior = np.where(
                between_commits, math.log((1 - inside) / boundaries), math.log(inside / within)
            )
        factors: Floats = heads[:-1] + tails - heads[-1] + prior - self.handicap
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
        factors = self._likelihood((first, last)) + self._likelihood((start, first), (last, end))
        steady = self._likelihood((start, np.array([end])))[0]
        against = steady + math.log(math.comb(end - start - 1, 2)) + self.handicap
        if np.logaddexp.reduce(factors) - against < EPISODE_EVIDENCE:
            return []
        best = factors.argmax()
        return [int(first[best]), int(last[best])]

    def _relapses(self, start: int, end: int) -> list[int]:
        """The longest of several spells of failures, each of which hides the others' edges."""
        failed = self.failed[start:end]
        flips = start + 1 + np.flatnonzero(failed[1:] != failed[:-1])
        if not 3 <= len(flips) <= 2 * MOST_EPISODE_RUNS:
            return []
        first, last = np.append(start, flips), np.append(flips, end)
        steady = self._likelihood((start, np.array([end])))[0]
        # Each further flip is taken to be half as likely, wherever they fall.
        places = math.comb(end - start - 1, len(flips)) * 2 ** (len(flips) - 2)
        evidence = self._likelihood((first, last)).sum() - steady - math.log(places)
        if evidence - self.handicap < EPISODE_EVIDENCE:
            return []
        longest = (self.before[last] - self.before[first]).argmax()
        return [int(edge) for edge in (first[longest], last[longest]) if start < edge < end]


class _Nights(_Attempts):
    """The same search, where a step is one night's repeats, and these may be alike."""

    def __init__(self, failed: Flags, edges: Integers, new_commit: Flags, searches: int) -> None:
        super().__init__(failed, edges, new_commit, searches)
        terms = night_terms(np.diff(self.before), np.diff(edges))
        self.terms = np.vstack([np.zeros(terms.shape[1]), terms.cumsum(axis=0)])

    def _likelihood(self, *spans: _Span) -> Floats:
        sums = (_sum(totals, spans) for totals in (self.before, self.attempts, self.terms))
        return log_likelihood_of_nights(*sums)


def _sum(running_totals: NDArray[Any], spans: Sequence[_Span]) -> Any:
    first, *others = (running_totals[end] - running_totals[start] for start, end in spans)
    return sum(others, first)
