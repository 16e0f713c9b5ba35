"""The bisect planner: what the counts say about the culprit, and which commit to run next.

planner = BisectPlanner(CommitGraph(good, bad, parents), weights)
while (belief := planner.assess(counts, unjudgeable)).conclusion is None:
    commit = belief.next_commit(built, build_cost)
    if commit is None or the budget is spent:
        return belief.credible_range()
    build and run the commit; update counts, built, build_cost or unjudgeable
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from harness.hunt.decide.counts import Counts
from harness.hunt.decide.graph import CommitGraph
from harness.hunt.decide.posterior import Posterior, culprit_prior, infer
from harness.hunt.decide.selection import choose_position

CONFIDENCE = 0.97
# A weight for a commit that touches a suspect path, against 1 for the others.
SUSPECT_WEIGHT = 10.0
# A budget for hunts that are given none.
DEFAULT_BUDGET = 2000


@dataclass(frozen=True, slots=True)
class Conclusion:
    verdict: Literal["culprit", "range", "no_change"]
    commits: tuple[str, ...]  # the culprit, or those that no run can tell apart, oldest first
    confidence: float


@dataclass(frozen=True, slots=True)
class CredibleRange:
    commits: tuple[str, ...]  # oldest first
    confidence: float  # that one of them is the culprit, with "nothing changed" counted against


class BisectPlanner:
    """One bisection's commits and prior. `weights` are relative, positive and 1 where not given."""

    def __init__(self, graph: CommitGraph, weights: Mapping[str, float] | None = None) -> None:
        by_candidate = [(weights or {}).get(commit, 1.0) for commit in graph.commits[1:]]
        if not all(0 < weight < math.inf for weight in by_candidate):
            raise ValueError("a weight must be above 0 and finite: it never excludes a commit")
        self.graph = graph
        self._prior = culprit_prior(np.array(by_candidate, dtype=np.float64))

    def assess(self, counts: Mapping[str, Counts], unjudgeable: Collection[str] = ()) -> "Belief":
        """What `counts` say: this hunt's attempts plus earlier ones, at the good commit or any
        candidate. Leave out the failure that started the hunt, as it was picked for failing.

        `unjudgeable` commits cannot be built or judged. They are never chosen, but stay suspects.
        """
        failures, passes = np.zeros((2, len(self.graph.commits)), dtype=np.int64)
        for commit, at_commit in counts.items():
            position = self.graph.position[commit]
            failures[position] = at_commit.failures
            passes[position] = at_commit.attempts - at_commit.failures
        return Belief(self.graph, infer(self.graph, self._prior, failures, passes), unjudgeable)


class Belief:
    """The state of a bisection. `conclusion` is None until the evidence allows one."""

    def __init__(
        self, graph: CommitGraph, posterior: Posterior, unjudgeable: Collection[str]
    ) -> None:
        self._graph = graph
        self._posterior = posterior
        self._unjudgeable = sorted(self._positions(unjudgeable))
        self.conclusion = self._conclude()

    @property
    def no_change(self) -> float:
        """The probability that the failure rate did not rise in this range."""
        return float(self._posterior.probability[0])

    def suspects(self, most: int | None = None) -> list[tuple[str, float]]:
        """Candidates with the probability that each is the culprit, likeliest first."""
        probability = self._posterior.probability[1:]
        ranked = np.argsort(-probability, kind="stable")[:most]
        return [(self._graph.commits[index + 1], float(probability[index])) for index in ranked]

    @property
    def rates(self) -> tuple[float, float]:
        """The expected failure rates at the good commit and at the bad one."""
        posterior = self._posterior
        return (
            float(posterior.probability @ posterior.rate_before),
            float(posterior.probability @ posterior.rate_after),
        )

    def credible_range(self, mass: float = 0.95) -> CredibleRange:
        """The shortest stretch of commits that holds `mass` of the candidates' probability."""
        running = np.concatenate([[0.0], self._posterior.probability[1:].cumsum()])
        stops = np.searchsorted(running, running[:-1] + mass * running[-1] * (1 - 1e-12))
        starts = np.flatnonzero(stops < len(running))
        stops = np.maximum(stops[starts], starts + 1)
        held = running[stops] - running[starts]
        best = np.lexsort([-held, stops - starts])[0]
        return CredibleRange(
            self._graph.commits[starts[best] + 1 : stops[best] + 1], float(held[best])
        )

    def next_commit(
        self, built: Collection[str] = (), build_cost: float = 0.0, pending: Sequence[str] = ()
    ) -> str | None:
        """The commit to run next, or None when no run that can be made would tell anything.

        `build_cost` is the time of a build over the time of a run. `pending` has a commit for each
        run that was submitted and is not yet counted; those commits count as built.
        """
        if not 0 <= build_cost < math.inf:
            raise ValueError(f"a build costs 0 or more runs, not {build_cost}")
        position = choose_position(
            self._graph,
            self._posterior,
            built=self._positions([*built, *pending]),
            build_cost=build_cost,
            unjudgeable=self._unjudgeable,
            pending=sorted(self._positions(pending)),
        )
        return None if position is None else self._graph.commits[position]

    def next_batch(
        self,
        size: int,
        built: Collection[str] = (),
        build_cost: float = 0.0,
        pending: Sequence[str] = (),
    ) -> list[str]:
        """Up to `size` runs to submit at once, in this order. A commit may come more than once."""
        batch: list[str] = []
        while len(batch) < size:
            commit = self.next_commit(built, build_cost, [*pending, *batch])
            if commit is None:
                break
            batch.append(commit)
        return batch

    def _positions(self, commits: Collection[str]) -> list[int]:
        """A cache of builds may hold commits of other ranges; they are left out."""
        position = self._graph.position
        return [position[commit] for commit in commits if commit in position]

    def _conclude(self) -> Conclusion | None:
        probability = self._posterior.probability
        leader = int(probability.argmax())
        if probability[leader] >= CONFIDENCE:
            if leader == 0:
                return Conclusion("no_change", (), self.no_change)
            return Conclusion("culprit", (self._graph.commits[leader],), float(probability[leader]))
        if not self._unjudgeable:
            return None
        # Candidates with the same runnable descendants look alike to every run. Summing random
        # 64-bit tags over those descendants names each such set.
        tags = np.random.default_rng(0).integers(2**64, size=len(probability), dtype=np.uint64)
        tags[self._unjudgeable] = 0
        _, group = np.unique(self._graph.sum_over_descendants(tags)[1:], return_inverse=True)
        mass = np.bincount(group, probability[1:])
        if mass.max() < CONFIDENCE:
            return None
        members = np.flatnonzero(group == mass.argmax()) + 1
        commits = tuple(self._graph.commits[member] for member in members)
        return Conclusion("range", commits, float(mass.max()))
