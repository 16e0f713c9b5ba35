"""The probability of each culprit, and of none, with the failure rates unknown.

Hypothesis 0 is that nothing changed; hypothesis `i` is that the commit at position `i` raised the
failure rate. Position 0 is the good commit, an ancestor of all, so "nothing changed" reads as one
rate that holds from there on.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from harness.hunt.decide.graph import CommitGraph, Floats

# Evenly spaced in log-odds from 0.2% to 98%, with never and always at the ends.
_LOG_ODDS = np.arange(-6.0, 4.1, 0.5)
RATES = np.concatenate([[0.0], 1 / (1 + np.exp(-_LOG_ODDS)), [1.0]])

NO_CHANGE_PRIOR = 0.2
RAREST_FAULT = 0.025
SMALLEST_ODDS_RATIO = 4.0


def _spread(weights: Floats, mass: float) -> Floats:
    return mass * weights / float(weights.sum())


def _rate_priors() -> tuple[Floats, Floats]:
    """The priors of the one rate if nothing changed, and of (before, after) if something did."""
    inner = RATES[1:-1]
    flaky = np.sqrt(inner) * (1 - inner)
    visible = flaky * (inner >= RAREST_FAULT)
    rises = np.log(SMALLEST_ODDS_RATIO) <= _LOG_ODDS - _LOG_ODDS[:, None]
    changed = np.zeros((len(RATES), len(RATES)))
    changed[0, -1] = 0.3
    changed[0, 1:-1] = _spread(visible, 0.4)
    changed[1:-1, -1] = _spread(flaky * (inner <= 0.75), 0.05)
    changed[1:-1, 1:-1] = _spread(np.outer(flaky, visible) * rises, 0.25)
    return np.concatenate([[0.3], _spread(flaky, 0.5), [0.2]]), changed


_STEADY_PRIOR, _CHANGED_PRIOR = _rate_priors()
# A finite stand-in for log(0), so that no failures at a rate of 0 is 0 and not NaN.
_LOG_RATES = np.log(np.maximum([RATES, 1 - RATES], 1e-300))


@dataclass(frozen=True, slots=True)
class Posterior:
    """Arrays by hypothesis."""

    probability: Floats
    rate_before: Floats  # the expected failure rate at a commit without the fault
    rate_after: Floats  # and at one with it


def culprit_prior(weights: Floats) -> Floats:
    """The prior of each hypothesis, from the candidates' weights."""
    return np.concatenate([[NO_CHANGE_PRIOR], _spread(weights, 1 - NO_CHANGE_PRIOR)])


def infer(
    graph: CommitGraph, prior: Floats, failures: NDArray[np.int64], passes: NDArray[np.int64]
) -> Posterior:
    """Bayes' rule, given the failures and passes at each position."""
    after = np.array([graph.sum_over_descendants(failures), graph.sum_over_descendants(passes)])
    # Neighbours with the same counts after them share a likelihood, and few commits are ever run.
    is_first = np.ones(len(prior), dtype=bool)
    is_first[2:] = (after[:, 2:] != after[:, 1:-1]).any(axis=0)
    group = is_first.cumsum() - 1
    after = after[:, is_first].T
    log_likelihood = np.array([after[0] - after, after]) @ _LOG_RATES
    scale = log_likelihood.max(axis=2, keepdims=True)
    like_before, like_after = np.exp(np.maximum(log_likelihood - scale, -300))

    by_rate = np.array(
        [like_before * (like_after @ _CHANGED_PRIOR.T), like_after * (like_before @ _CHANGED_PRIOR)]
    )
    by_rate[:, 0] = like_after[0] * _STEADY_PRIOR
    evidence = by_rate[0].sum(axis=1)
    rate_before, rate_after = (by_rate @ RATES / evidence)[:, group]
    log_evidence = np.log(evidence) + scale.sum(axis=0)[:, 0]
    probability = np.exp(log_evidence - log_evidence.max())[group] * prior
    return Posterior(probability / probability.sum(), rate_before, rate_after)
