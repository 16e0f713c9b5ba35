"""The planner for a number: which commit moved it, and which commit to run next.

planner = LevelPlanner(graph, weights)
while (belief := planner.weigh(readings, unjudgeable)).conclusion is None:
    commit = belief.next_commit(built, build_cost)
    build and run the commit, and append its reading

The runs are fitted together by `level_fit`. The next run goes where the candidates disagree most,
for its cost. A commit is blamed once it has CONFIDENCE, and it and its parent have shown the step
while taking turns.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.hunt.decide.bisect import Belief, BisectPlanner
from harness.hunt.decide.graph import CommitGraph, Floats
from harness.hunt.decide.level_fit import LevelFit, fit_levels
from harness.hunt.decide.posterior import Posterior, entropy
from harness.hunt.decide.selection import BITS_AT_AN_END, FADE

# The noise is learnt on the way, so the posterior is a little too sure. This is right 97 in 100.
CONFIDENCE = 0.985
# Runs of each end before anything is believed, and pairs of the culprit and its parent at the end.
# With three, one outlier cannot carry the median.
LEAST_RUNS = 3
_ROUNDING = 1e-9


class ArmValue(NamedTuple):
    arm: str  # a commit, or whatever else a hunt varies
    value: float  # finite


class LevelPlanner(BisectPlanner):
    def __init__(self, graph: CommitGraph, weights: Mapping[str, float] | None = None) -> None:
        super().__init__(graph, weights, CONFIDENCE)
        self._classes = lru_cache(1)(self._tell_apart)

    def weigh(
        self, readings: Sequence[ArmValue], unjudgeable: Collection[str] = ()
    ) -> "LevelBelief":
        """Say what all readings, in order of time, make of each commit."""
        positions = np.array([self.graph.position[commit] for commit, _ in readings], dtype=int)
        values, size = np.array([value for _, value in readings]), len(self.graph.commits)
        fit = LevelFit(np.zeros(size), np.zeros(size), np.zeros(size), 1.0, 0)
        if len(readings) >= 2 * LEAST_RUNS:
            ran, rows = np.unique(positions, return_inverse=True)
            has_step, members = self._classes(tuple(ran))
            fit = fit_levels(values, has_step[rows], np.log(np.bincount(members, self._prior)))
            evidence, step, echo = (by_class[members] for by_class in fit[:3])
            fit = fit._replace(evidence=evidence, step=step, echo=echo)
        likelihood = np.exp(fit.evidence - fit.evidence.max())
        probability = likelihood * self._prior / (likelihood @ self._prior)
        no_rates = np.zeros((2, size))
        posterior = Posterior(
            probability=probability, likelihood=likelihood, before=no_rates, after=no_rates
        )
        return LevelBelief(self.graph, posterior, unjudgeable, fit, positions, values)

    def _tell_apart(self, ran: tuple[int, ...]) -> tuple[Floats, NDArray[np.intp]]:
        """Group the hypotheses that the same runs would show, since those are fitted once."""
        has_step = np.array([self.graph.ancestors(position) for position in ran])
        distinct, members = np.unique(~has_step, axis=1, return_inverse=True)
        return (~distinct).astype(np.float64), members.ravel()


class LevelBelief(Belief):
    def __init__(
        self,
        graph: CommitGraph,
        posterior: Posterior,
        unjudgeable: Collection[str],
        fit: LevelFit,
        positions: NDArray[np.int64],
        values: Floats,
    ) -> None:
        super().__init__(graph, posterior, unjudgeable, CONFIDENCE)
        self.noise, self.outliers = fit.noise, fit.outliers
        self._fit, self._ran, self._values = fit, positions, values
        self._leader = 1 + int(posterior.probability[1:].argmax())
        self.sides: tuple[str, str] | None = (
            None  # the runnable commits before the step and with it
        )
        self._wanted = self._end_to_learn()
        if not self._wanted and self.conclusion and self.conclusion.commits:
            self._wanted = self._pair_to_confirm(self.conclusion.commits)
        if self._wanted:
            self.conclusion = None

    @property
    def levels(self) -> tuple[float, float] | None:
        """The number without the likeliest culprit and with it, on the host as it mostly was."""
        if not len(self._values):
            return None
        step = float(self._fit.step[self._leader])
        marks = (np.arange(len(self._graph.commits)) == self._leader).astype(np.float64)
        has_step = self._graph.sum_over_ancestors(marks)[self._ran]
        before = float(np.median(self._values - step * has_step))
        # A level of 0, as of a drift, must not come out as the fit's rounding error.
        before, after = (
            x if abs(x) > _ROUNDING * abs(step) else 0.0 for x in (before, before + step)
        )
        return before, after

    def next_commit(
        self, built: Collection[str] = (), build_cost: float = 0.0, pending: Sequence[str] = ()
    ) -> str | None:
        begun = [*self._ran[-1:].tolist(), *self._positions(pending)]
        if self._wanted:  # in turn
            last = next((each for each in reversed(begun) if each in self._wanted), None)
            return self._graph.commits[min(self._wanted, key=lambda each: each == last)]
        if self._unjudgeable and self._is_stuck():
            return None
        information = self._information()
        # A further run of a commit tells less while its earlier ones are still under way.
        under_way = np.bincount(self._positions(pending), minlength=len(information))
        information /= 1 + under_way * (2 ** (2 * information) - 1)
        probability = self._posterior.probability
        has_step = self._graph.sum_over_ancestors(probability) - probability[0]
        bits = BITS_AT_AN_END * (1 + entropy(has_step))
        fade = 1 + FADE * build_cost / (build_cost + 1)
        score = information / (fade + build_cost * information / bits)
        free = self._positions([*built, *pending])
        score[free] = information[free]
        score[self._unjudgeable] = -1
        return self._graph.commits[int(score.argmax())] if score.max() > 0 else None

    def _information(self) -> Floats:
        """Give the bits that a run of each commit would tell, from how the hypotheses disagree."""
        weight, over = self._in_question().probability, self._graph.sum_over_ancestors
        step, echo = self._fit.step / self.noise, self._fit.echo
        # A culprit's step is at least as large as the noise, whatever the runs so far suggest.
        step[1:] = np.copysign(np.maximum(np.abs(step[1:]), 1), step[1:])
        mean = over(weight * step) - weight @ (step * echo)
        square = over(weight * step**2 * (1 - 2 * echo)) + weight @ (step * echo) ** 2
        spread = np.maximum(square - mean**2, 0)
        # However large the step, a run only says on which side of it the commit is.
        side = entropy(over(weight) - weight[0]) + entropy(weight[:1])
        return np.asarray(1 / (2 / np.log2(1 + spread).clip(1e-12) + 1 / side.clip(1e-12)))

    def _is_stuck(self) -> bool:
        """Tell whether the runnable commits are level, so that any step lies beyond them."""
        runnable = np.ones(len(self._graph.commits), dtype=np.int64)
        runnable[self._unjudgeable] = 0
        hidden = np.isin(self._graph.sum_over_descendants(runnable), (0, runnable.sum()))
        return bool(hidden[1:].any() and self._posterior.probability[hidden].sum() > CONFIDENCE)

    def _end_to_learn(self) -> list[int]:
        """Name the outermost commits that can run, until each has had its first runs."""
        runnable = np.delete(np.arange(len(self._graph.commits)), self._unjudgeable)
        ends = [int(runnable[0]), int(runnable[-1])] if len(runnable) > 1 else []
        return ends if any((self._ran == end).sum() < LEAST_RUNS for end in ends) else []

    def _pair_to_confirm(self, blamed: Sequence[str]) -> list[int]:
        """Name the commits on both sides of the step, until runs of them in turn have shown it.

        A host that changes once, in mid-hunt, looks like a step to all other runs.
        """
        marks = np.zeros(len(self._graph.commits))
        marks[self._positions(blamed)] = 1
        held = self._graph.sum_over_ancestors(marks).round()
        held[self._unjudgeable] = -1
        with_it, without = np.flatnonzero(held == len(blamed)), np.flatnonzero(held == 0)
        without = without[without < with_it.min(initial=len(held))]
        if not len(with_it) or not len(without):
            return []
        after, before = int(with_it[0]), int(without[-1])
        self.sides = self._graph.commits[before], self._graph.commits[after]
        turn = np.diff(np.select([self._ran == after, self._ran == before], [1.0, 0.0], np.nan))
        shares = (np.diff(self._values) * turn)[np.abs(turn) == 1] / self._fit.step[self._leader]
        is_shown = len(shares) >= 2 * LEAST_RUNS - 1 and np.median(shares) > 0.5
        return [] if is_shown else [after, before]
