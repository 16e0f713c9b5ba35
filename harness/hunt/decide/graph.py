"""The commits of a bisection, and sums over their ancestry."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Number = TypeVar("Number", np.float64, np.int64, np.uint64)
Span = tuple[int, int]  # positions from the first up to, but without, the second


class CommitGraph:
    """The good commit and the candidates after it. A commit has the fault if the culprit is that
    commit or one of its ancestors.

    `parents` maps each candidate to its parents, as `git rev-list --parents GOOD..BAD` prints
    them, in any order. Parents that are not candidates are taken to be good.

    `commits` holds the good commit at position 0, then parents before children, with each merged
    branch in one piece. A commit's ancestors are then a few spans of positions, and on a straight
    line just one, so a sum over every commit's ancestors takes linear time.
    """

    def __init__(self, good: str, bad: str, parents: Mapping[str, Sequence[str]]) -> None:
        if good in parents or bad not in parents:
            raise ValueError("the candidates must include the bad commit and not the good one")
        self.good = good
        self.bad = bad
        self.parents = parents
        self.commits = (good, *_parents_first(bad, parents))
        if len(self.commits) <= len(parents):
            raise ValueError("every candidate must be the bad commit or an ancestor of it")
        self.position = {commit: index for index, commit in enumerate(self.commits)}

        ancestry: list[list[Span]] = [[(0, 1)]]
        self._ancestry = ancestry
        for index, commit in enumerate(self.commits[1:], 1):
            inherited = (ancestry[self.position.get(parent, 0)] for parent in parents[commit])
            spans = [span for parent_spans in inherited for span in parent_spans]
            ancestry.append(_joined([(0, 1), *spans, (index, index + 1)]))
        lengths = [len(spans) for spans in ancestry]
        self._is_line = max(lengths) == 1
        self._owners = np.repeat(np.arange(len(ancestry)), lengths)
        self._first_spans = np.cumsum([0, *lengths[:-1]])
        self._starts, self._stops = np.array([span for spans in ancestry for span in spans]).T

    @classmethod
    def line(cls, commits: Sequence[str]) -> "CommitGraph":
        """A history without merges, from the good commit to the bad one."""
        parents = {commit: [commits[index]] for index, commit in enumerate(commits[1:])}
        return cls(commits[0], commits[-1], parents)

    @cached_property
    def branches(self) -> dict[str, list[str]]:
        """The candidates that do not descend from the good commit, by the commit they fork from."""
        bases: dict[str, set[str]] = {}
        branches: dict[str, list[str]] = {}
        for commit in self.commits[1:]:
            inherited = [bases.get(parent, {parent}) for parent in self.parents[commit]]
            bases[commit] = set().union(*inherited)
            if self.good in bases[commit]:
                bases[commit] = {self.good}
            for base in sorted(bases[commit] - {self.good}):
                branches.setdefault(base, []).append(commit)
        return branches

    def ancestors(self, position: int) -> NDArray[np.bool_]:
        """Marks the commit at `position` and its ancestors."""
        marks = np.zeros(len(self.commits), dtype=bool)
        for start, stop in self._ancestry[position]:
            marks[start:stop] = True
        return marks

    def sum_over_ancestors(self, values: Floats) -> Floats:
        """For each commit, the sum of the last axis over itself and its ancestors."""
        running = values.cumsum(axis=-1)
        if self._is_line:
            return running
        by_span = running[..., self._stops - 1] - (running - values)[..., self._starts]
        return np.add.reduceat(by_span, self._first_spans, axis=-1)

    def sum_over_descendants(self, values: NDArray[Number]) -> NDArray[Number]:
        """For each commit, the sum of `values` over itself and its descendants."""
        if self._is_line:
            return values[::-1].cumsum()[::-1]
        steps = np.zeros(len(values) + 1, values.dtype)
        np.add.at(steps, self._starts, values[self._owners])
        np.subtract.at(steps, self._stops, values[self._owners])
        return steps[:-1].cumsum()


def _parents_first(tip: str, parents: Mapping[str, Sequence[str]]) -> list[str]:
    """Depth-first post-order, first parents first, without recursion: histories are deep."""
    order = []
    seen = {tip}
    path = [(tip, iter(parents[tip]))]
    while path:
        unseen = next((p for p in path[-1][1] if p in parents and p not in seen), None)
        if unseen is None:
            order.append(path.pop()[0])
        else:
            seen.add(unseen)
            path.append((unseen, iter(parents[unseen])))
    return order


def _joined(spans: list[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, stop in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(stop, joined[-1][1]))
        else:
            joined.append((start, stop))
    return joined
