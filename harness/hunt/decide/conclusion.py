"""When a bisection may stop, and what it may then say."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from harness.hunt.decide.graph import CommitGraph
from harness.hunt.decide.posterior import Posterior
from nightowl_base.intervals import attempts_to_see

# Blaming a commit also needs "nothing changed" to be this unlikely. In simulation that keeps false
# blame under 1% at steady rates of 0.02 to 0.8.
NO_CHANGE_DISMISSED = 0.001
# A wrong `no_change` sends people away from a real fault, so it needs more than a culprit does.
NO_CHANGE_CONFIDENCE = 0.99
# It also needs these odds against each commit. In a long range, the commits next to the ends hold
# so little of the prior that they would otherwise be dismissed without a run at either end.
CLEARING_ODDS = 20
# Clean runs at the bad commit before a fault that never showed is taken to be absent. They rule
# out 1 in 100, which is also about how often a 1-in-10 fault begins a burst of ten.
CLEAN_RUNS_NEEDED = attempts_to_see(0.01)
# A long range holds most of the probability by its size alone, so the commits next to it must each
# be this much less likely than one within it.
RANGE_EDGE_ODDS = 10
# A stark rise, such as 0.1 to 0.9, is easily taken for a certain failure, and then one stray
# outcome names the wrong commit. Dividing the doubt by this costs a run or two and mends that.
STARK_RISE = 0.7
STARK_CAUTION = 2.5


@dataclass(frozen=True, slots=True)
class Conclusion:
    verdict: Literal["culprit", "range", "no_change"]
    commits: tuple[str, ...]  # the culprit, or those that no run can tell apart, oldest first
    confidence: float


def conclude(
    graph: CommitGraph, posterior: Posterior, unjudgeable: list[int], confidence: float
) -> Conclusion | None:
    probability, likelihood = posterior.probability, posterior.likelihood
    if probability[0] >= max(NO_CHANGE_CONFIDENCE, confidence):
        all_cleared = likelihood[1:].max() * CLEARING_ODDS <= likelihood[0]
        return Conclusion("no_change", (), float(probability[0])) if all_cleared else None
    if probability[0] > NO_CHANGE_DISMISSED:
        return None

    leader = int(probability.argmax())
    if posterior.after[0, leader] - posterior.before[0, leader] > STARK_RISE:
        confidence = 1 - (1 - confidence) / STARK_CAUTION
    members = _likeliest_lookalikes(graph, posterior, unjudgeable) if unjudgeable else [leader]
    mass = float(probability[members].sum())
    if mass < confidence:
        return None
    # Earlier attempts can single out one of the lookalikes; a prior weight alone cannot.
    stands_out = likelihood[leader] >= confidence * likelihood[members].sum()
    if stands_out and probability[leader] >= confidence:
        return Conclusion("culprit", (graph.commits[leader],), float(probability[leader]))
    if np.delete(probability, members).max() * RANGE_EDGE_ODDS > probability[members].max():
        return None
    return Conclusion("range", tuple(graph.commits[member] for member in members), mass)


def end_to_clear(failures: NDArray[np.int64], passes: NDArray[np.int64]) -> int | None:
    """The position of an end that must run more before `no_change`, whatever the probabilities.

    A fault that has shown must also show at the good commit: until then it may be new and rare.
    """
    bad = len(failures) - 1
    if not failures.any():
        return bad if passes[bad] < CLEAN_RUNS_NEEDED else None
    if failures[0]:
        return None
    return 0 if passes[0] <= passes[bad] + failures[bad] else bad


def _likeliest_lookalikes(
    graph: CommitGraph, posterior: Posterior, unjudgeable: list[int]
) -> NDArray[np.int64]:
    """Candidates with the same runnable descendants look alike to every run that can be made."""
    # The sum of random 64-bit tags over those descendants names each such set.
    tags = np.random.default_rng(0).integers(2**64, size=len(graph.commits), dtype=np.uint64)
    tags[unjudgeable] = 0
    _, group = np.unique(graph.sum_over_descendants(tags)[1:], return_inverse=True)
    return np.flatnonzero(group == np.bincount(group, posterior.probability[1:]).argmax()) + 1
