"""Which commit is worth running next."""

from collections.abc import Sequence

import numpy as np

from harness.hunt.decide.graph import CommitGraph, Floats
from harness.hunt.decide.posterior import Posterior

LEAST_INFORMATION = 1e-6


def choose_position(
    graph: CommitGraph,
    posterior: Posterior,
    *,
    built: Sequence[int],
    build_cost: float,
    unjudgeable: Sequence[int],
    pending: Sequence[int],
) -> int | None:
    """The position with the most information for its cost."""
    weight, before, after = posterior.probability, posterior.rate_before, posterior.rate_after
    for position in pending:
        has_fault = graph.sum_over_descendants(np.eye(1, len(weight), position)[0]) > 0
        weight = weight * (1 - 0.999 * np.where(has_fault, after, before))
        weight = weight / weight.sum()
    failing = weight @ before + graph.sum_over_ancestors(weight * (after - before))
    noise_before, noise_after = _entropy(before), _entropy(after)
    noise = weight @ noise_before + graph.sum_over_ancestors(weight * (noise_after - noise_before))
    information = np.maximum(_entropy(failing) - noise, 0)
    information[list(unjudgeable)] = 0
    score = information / (1 + build_cost * information)
    score[list(built)] = information[list(built)]
    best = int(score.argmax())
    return best if information[best] > LEAST_INFORMATION else None


def _entropy(rate: Floats) -> Floats:
    rate = np.clip(rate, 1e-15, 1 - 1e-15)
    return -rate * np.log2(rate) - (1 - rate) * np.log2(1 - rate)
