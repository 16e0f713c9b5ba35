"""The bisect planner: what the counts say about the culprit, and which commit to run next.

planner = BisectPlanner(CommitGraph(good, bad, parents), weights)
while (belief := planner.assess(counts, unjudgeable)).conclusion is None:
    commit = belief.next_commit(built, build_cost)
    if commit is None or the budget is spent:
        return belief.credible_range()
    build and run the commit; update counts, built, build_cost or unjudgeable

The planner keeps a probability for each commit, and one for "nothing changed". A commit has the
fault if the culprit is that commit or one of its ancestors, so merges need no special case. The
rates before and after are unknown, and are summed over the grid in `rates`. Earlier attempts count
like the hunt's own.

The next run goes to the commit with the most expected information for its cost (`selection`). A
commit that is not yet built is charged its build, spread over the runs that it will serve, and more
if it is near one that did not build. With several workers, the planner samples how the pending runs
may turn out, and picks the run that adds most to them.

Once a commit is likelier than not, it must beat each of its parents in `rounds`. `conclusion` says
when to stop. An inconclusive hunt gives the shortest stretch that holds 95% of the suspicion.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from harness.hunt.decide.conclusion import (
    NO_CHANGE_CONFIDENCE,
    Conclusion,
    conclude,
    end_to_clear,
)
from harness.hunt.decide.graph import CommitGraph
from harness.hunt.decide.posterior import Posterior, infer
from harness.hunt.decide.rates import scaled
from harness.hunt.decide.selection import choose_position
from nightowl_base.counts import Counts

__all__ = [
    "CONFIDENCE",
    "DEFAULT_BUDGET",
    "SUSPECT_WEIGHT",
    "Belief",
    "BisectPlanner",
    "CommitGraph",
    "Conclusion",
    "CredibleRange",
]

# In simulation, stopping at 0.95 is right barely 95% of the time when the good commit is flaky too.
CONFIDENCE = 0.96
# One hunt in five is expected to find that the surroundings changed, or nothing did.
NO_CHANGE_PRIOR = 0.2
# For a commit that touches a suspect path, against 1 for the others. A wrong hunch then costs at
# most log2(10), about three more halvings.
SUSPECT_WEIGHT = 10.0
# Over three times the runs that a 1-in-20 fault among 256 commits needs on average.
DEFAULT_BUDGET = 2000
# To wait for the pending runs idles the workers for half a run, on average.
WORTH_A_WAIT = 0.5


@dataclass(frozen=True, slots=True)
class CredibleRange:
    commits: tuple[str, ...]  # oldest first
    confidence: float  # that one of them is the culprit, with "nothing changed" counted against


class BisectPlanner:
    """One bisection's commits and prior. `weights` are relative, positive and 1 where not given."""

    def __init__(
        self,
        graph: CommitGraph,
        weights: Mapping[str, float] | None = None,
        confidence: float = CONFIDENCE,
    ) -> None:
        by_candidate = [(weights or {}).get(commit, 1.0) for commit in graph.commits[1:]]
        if not all(0 < weight < math.inf for weight in by_candidate):
            raise ValueError("a weight must be above 0 and finite: it never excludes a commit")
        if not 0.5 < confidence < 1:
            raise ValueError(f"a confidence is above 0.5 and below 1, not {confidence}")
        self.graph = graph
        self._confidence = confidence
        blame = scaled(np.array(by_candidate, dtype=np.float64), 1 - NO_CHANGE_PRIOR)
        self._prior = np.concatenate([[NO_CHANGE_PRIOR], blame])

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
        posterior = infer(self.graph, self._prior, failures, passes)
        uncleared = end_to_clear(failures, passes)
        return Belief(self.graph, posterior, unjudgeable, self._confidence, uncleared)


class Belief:
    """The state of a bisection. `conclusion` is None until the evidence allows one."""

    def __init__(
        self,
        graph: CommitGraph,
        posterior: Posterior,
        unjudgeable: Collection[str],
        confidence: float,
        uncleared: int | None = None,  # the position of an end that `no_change` needs runs at
    ) -> None:
        self._graph = graph
        self._posterior = posterior
        self._unjudgeable = sorted(self._positions(unjudgeable))
        self.conclusion = conclude(graph, posterior, self._unjudgeable, confidence)
        self._held_back_for: int | None = None
        if uncleared is not None and self.conclusion and self.conclusion.verdict == "no_change":
            self.conclusion, self._held_back_for = None, uncleared

    @property
    def no_change(self) -> float:
        """The probability that the failure rate did not rise in this range."""
        return float(self._posterior.probability[0])

    @property
    def leader(self) -> tuple[str, float]:
        """The likeliest candidate, with its probability."""
        position = 1 + int(self._posterior.probability[1:].argmax())
        return self._graph.commits[position], float(self._posterior.probability[position])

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
            float(posterior.probability @ posterior.before[0]),
            float(posterior.probability @ posterior.after[0]),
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
        if (end := self._held_back_for) is not None:
            return None if end in self._unjudgeable else self._graph.commits[end]
        position = choose_position(
            self._graph,
            self._in_question(),
            built=self._positions([*built, *pending]),
            build_cost=build_cost,
            unjudgeable=self._unjudgeable,
            pending=sorted(self._positions(pending)),
        )
        return None if position is None else self._graph.commits[position]

    def next_for_workers(
        self, workers: int, built: Collection[str], build_cost: float, pending: Sequence[str]
    ) -> str | None:
        """As `next_commit`, where no run begins during a build. Also None, to wait for `pending`.

        A build then costs the runs of every worker, and is not begun on a guess at how the pending
        runs turn out, since they end sooner than it would.
        """
        commit = self.next_commit(built, build_cost * workers, pending)
        is_new = commit not in built and commit not in pending
        return None if pending and is_new and build_cost > WORTH_A_WAIT else commit

    def _in_question(self) -> Posterior:
        """Once only clearing the last commits stands in the way of `no_change`, runs go to them."""
        posterior = self._posterior
        if self.no_change < NO_CHANGE_CONFIDENCE:
            return posterior
        even_odds = np.concatenate([[0.5], scaled(posterior.likelihood[1:], 0.5)])
        return posterior._replace(probability=even_odds)

    def _positions(self, commits: Collection[str]) -> list[int]:
        """A cache of builds may hold commits of other ranges; they are left out."""
        position = self._graph.position
        return [position[commit] for commit in commits if commit in position]
