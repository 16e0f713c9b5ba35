"""Which commit is worth running next: the one with the most information for its cost."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from harness.hunt.decide.graph import CommitGraph, Floats
from harness.hunt.decide.posterior import Posterior, entropy

# What a newly built commit can tell before another is worth building. This and the next figure were
# tuned by simulation; the cost moves by about 1% when either moves by a third.
BITS_AT_AN_END = 2 / 3
# The later runs that pay for a build tell less than its first, and so cost this much more per bit.
FADE = 0.4
# The ways in which pending runs may turn out are sampled, this many times.
PENDING_SAMPLES = 16
# Broken commits come in stretches: this far from one, a build is given an even chance.
BROKEN_STRETCH = 4
# Under this, the bits that a run gives about the culprit would not add up within any budget.
LEAST_INFORMATION = 1e-5


def choose_position(
    graph: CommitGraph,
    posterior: Posterior,
    *,
    built: list[int],
    build_cost: float,
    unjudgeable: list[int],
    pending: Sequence[int],
) -> int | None:
    """The position to run, or None if none that can be run is of use."""
    if unjudgeable and _is_stuck(graph, posterior, unjudgeable):
        return None
    weights = _given_pending(graph, posterior, pending) if pending else posterior.probability
    information = _information(graph, weights, posterior.before, posterior.after)
    if pending:
        information = information.mean(axis=0)
    if not build_cost and not unjudgeable:
        return int(information.argmax())

    overhead: Floats | float = build_cost
    if unjudgeable:
        overhead = (build_cost + 1) / _chance_of_building(len(information), unjudgeable) - 1
    # A build is spread over the runs that it serves: those that gather the bits that the commit
    # can give, which is most where it halves the suspects.
    has_fault = graph.sum_over_ancestors(posterior.probability) - posterior.probability[0]
    bits = BITS_AT_AN_END * (1 + entropy(has_fault))
    fade = 1 + FADE * build_cost / (build_cost + 1)
    score = information / (fade + overhead * information / bits)
    score[built] = information[built]
    score[unjudgeable] = -1
    return int(score.argmax())


def _information(graph: CommitGraph, weights: Floats, before: Floats, after: Floats) -> Floats:
    """The bits that one run at each position is expected to give about the culprit and the rates.

    That is the entropy of its outcome, less the entropy that would remain if both were known.
    """
    weights = weights[..., None, :]
    expected = graph.sum_over_ancestors(weights * (after - before))
    expected += (weights * before).sum(axis=-1, keepdims=True)
    return np.maximum(entropy(expected[..., 0, :]) - expected[..., 1, :], 0)


def _given_pending(graph: CommitGraph, posterior: Posterior, pending: Sequence[int]) -> Floats:
    """The hypotheses' probabilities after the pending runs, a row for each sampled outcome."""
    has_fault = np.array([graph.ancestors(position) for position in pending])
    chance = np.where(has_fault, posterior.after[0], posterior.before[0]).clip(1e-9, 1 - 1e-9)
    quantiles = (np.arange(PENDING_SAMPLES) + 0.5) / PENDING_SAMPLES
    culprits = posterior.probability.cumsum().searchsorted(quantiles)
    failed = _fixed_draws(len(pending)) < chance[:, culprits].T
    log_likelihood = failed @ np.log(chance) + ~failed @ np.log1p(-chance)
    log_likelihood -= log_likelihood.max(axis=1, keepdims=True)
    weights: Floats = np.exp(log_likelihood) * posterior.probability
    weights /= weights.sum(axis=1, keepdims=True)
    return weights


@cache
def _fixed_draws(runs: int) -> Floats:
    """The same draws at every call, so that the choice depends on the counts alone."""
    return np.random.default_rng(0).random((PENDING_SAMPLES, runs))


def _chance_of_building(commits: int, unjudgeable: list[int]) -> Floats:
    broken = np.array([-np.inf, *unjudgeable, np.inf])
    positions = np.arange(commits)
    following = broken.searchsorted(positions)
    distance = np.minimum(broken[following] - positions, positions - broken[following - 1]).clip(1)
    return np.asarray(distance / (distance + BROKEN_STRETCH))


def _is_stuck(graph: CommitGraph, posterior: Posterior, unjudgeable: list[int]) -> bool:
    """With an end out of reach, runs may refine the rates for ever and never settle the culprit."""
    if unjudgeable[0] != 0 and unjudgeable[-1] != len(graph.commits) - 1:
        return False
    before, after = (np.array([s[0], entropy(s[0])]) for s in (posterior.before, posterior.after))
    about_culprit = _information(graph, posterior.probability, before, after)
    about_culprit[unjudgeable] = 0
    return bool(about_culprit.max() < LEAST_INFORMATION)
