"""How likely a stretch of attempts is, when it has one unknown failure rate.

The rate is exactly 0, exactly 1, or anything between, each equally likely beforehand.
"""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

Flags = NDArray[np.bool_]
Integers = NDArray[np.int64]
Floats = NDArray[np.float64]

# A night's repeats share a host, a load and a cache. These are the correlations between two of
# them that are allowed for, each with its prior; the rest of the prior is for none at all. More
# weight on 0.4 would keep ten passes and then ten failures from being a change.
CORRELATIONS = {0.05: 0.2, 0.2: 0.2, 0.4: 0.05}
INDEPENDENT_PRIOR = 1 - sum(CORRELATIONS.values())

# Rates are evenly spaced in arcsine, where a rate's uncertainty is the same everywhere.
_EDGES = np.sin(np.linspace(0, math.pi / 2, 41)) ** 2
_RATES = np.tile((_EDGES[1:] + _EDGES[:-1]) / 2, len(CORRELATIONS))
_ALIKE = np.repeat(list(CORRELATIONS), len(_EDGES) - 1)
_LOG_PRIORS = np.log(np.outer(list(CORRELATIONS.values()), np.diff(_EDGES)).ravel())


def log_likelihood(failures: Integers, attempts: Integers) -> Floats:
    """Give the log-likelihood of a sequence of independent attempts with that many failures."""
    factorials = _log_factorials(int(attempts.max() + 1).bit_length())
    between = factorials[failures] + factorials[attempts - failures] - factorials[attempts + 1]
    pure = (failures == 0) | (failures == attempts)
    return np.where(pure, np.log1p(1 / (attempts + 1)), between) - math.log(3)


def night_terms(failures: Integers, attempts: Integers) -> Floats:
    """Give each night's beta-binomial log-likelihood, under each rate and each correlation."""
    steps = np.arange(attempts.max())[:, None] * _ALIKE

    def rising(first: Floats) -> Floats:
        return np.vstack([np.zeros(len(first)), np.log(first + steps).cumsum(axis=0)])

    apart = 1 - _ALIKE
    terms: Floats = (
        rising(_RATES * apart)[failures]
        + rising((1 - _RATES) * apart)[attempts - failures]
        - rising(apart)[attempts]
    )
    return terms


def log_likelihood_of_nights(failures: Integers, attempts: Integers, terms: Floats) -> Floats:
    """Give the log-likelihood of stretches of whole nights, from their sums of `night_terms`."""
    weighted = terms + _LOG_PRIORS
    top = weighted.max(axis=-1)
    alike = top + np.log(np.exp(weighted - top[..., None]).sum(axis=-1)) - math.log(3)
    independent = log_likelihood(failures, attempts) + math.log(INDEPENDENT_PRIOR)
    pure = (failures == 0) | (failures == attempts)
    certain = np.where(pure, math.log((1 - INDEPENDENT_PRIOR) / 3), -np.inf)
    total: Floats = np.logaddexp(np.logaddexp(alike, certain), independent)
    return total


@cache
def _log_factorials(bits: int) -> Floats:
    return np.concatenate(([0.0], np.log(np.arange(1, 2**bits + 1)).cumsum()))
