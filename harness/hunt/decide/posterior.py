"""The probability of each culprit, and of none, with the failure rates unknown.

Hypothesis 0 is that nothing changed; hypothesis `i` is that the commit at position `i` raised the
failure rate. Position 0 is the good commit, an ancestor of all, so "nothing changed" reads as one
rate that holds from there on.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.hunt.decide.graph import CommitGraph, Floats
from harness.hunt.decide.rates import CHANGED_PRIOR, RATES, STEADY_PRIOR

# Logarithms are floored here, which keeps products of two likelihoods clear of zero.
_LEAST_LOG = -300.0


def entropy(chance: Floats) -> Floats:
    """The bits in the toss of a coin that fails with this chance."""
    chance = np.minimum(np.maximum(chance, 1e-15), 1 - 1e-15)
    other = 1 - chance
    return -(chance * np.log2(chance) + other * np.log2(other))


# A huge finite stand-in for log(0), so that no failures at a rate of 0 gives 0 and not NaN.
with np.errstate(divide="ignore"):
    _LOG_CHANCES = np.maximum(np.log([RATES, 1 - RATES]), -1e12)
_PRIOR_BY_OTHER_SIDE = np.array([CHANGED_PRIOR.T, CHANGED_PRIOR])
_SUMMARIES = np.array([np.ones_like(RATES), RATES, entropy(RATES)]).T


class Posterior(NamedTuple):
    """Arrays whose last axis is the hypothesis."""

    probability: Floats
    likelihood: Floats  # of the counts, relative to the likeliest: the evidence without the prior
    before: Floats  # at a commit without the fault: the expected failure rate, and its entropy
    after: Floats  # the same at a commit with it


def infer(
    graph: CommitGraph, prior: Floats, failures: NDArray[np.int64], passes: NDArray[np.int64]
) -> Posterior:
    """Bayes' rule, given the failures and passes at each position."""
    failures = graph.sum_over_descendants(failures)
    passes = graph.sum_over_descendants(passes)
    # Few commits are ever run, so most neighbours see the same counts and are computed once.
    is_first = np.ones(len(prior), dtype=bool)
    is_first[2:] = (failures[2:] != failures[1:-1]) | (passes[2:] != passes[1:-1])
    group = is_first.cumsum() - 1
    after = np.array([failures[is_first], passes[is_first]], dtype=np.float64).T

    # The axes are: before or after, group, rate.
    log_likelihood = np.array([after[0] - after, after]) @ _LOG_CHANCES
    scale = log_likelihood.max(axis=2, keepdims=True)
    likelihood = np.exp(np.maximum(log_likelihood - scale, _LEAST_LOG))
    joint = likelihood * (likelihood[::-1] @ _PRIOR_BY_OTHER_SIDE)
    joint[:, 0] = likelihood[1, 0] * STEADY_PRIOR

    sums = joint @ _SUMMARIES
    evidence = sums[0, :, 0]
    log_evidence = np.log(evidence) + scale[0, :, 0] + scale[1, :, 0]
    relative = np.exp(np.maximum(log_evidence - log_evidence.max(), _LEAST_LOG))[group]
    probability = relative * prior
    means = (sums.transpose(0, 2, 1)[:, 1:] / evidence).take(group, axis=2)
    return Posterior(probability / probability.sum(), relative, means[0], means[1])
