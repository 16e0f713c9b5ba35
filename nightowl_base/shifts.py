"""Weigh whether a number has shifted, when neither its level nor its noise is known."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
# How large a shift may be, in standard deviations of the noise: a centre, a spread and a weight.
Sizes = tuple[tuple[float, float, float], ...]

# The relative noise that is granted to a number that repeats exactly, as float32 would have it.
_LEAST_NOISE = 1e-7
_MAD_TO_DEVIATION = 1.4826


def shift_evidence(xx: Floats, xy: Floats, yy: Floats | float, free: int, sizes: Sizes) -> Floats:
    """Give the log Bayes factor of each shape of shift, upwards or downwards, against none.

    `xx`, `xy` and `yy` are the products of the shape and the values once their level is taken out,
    which leaves `free` values. The size is integrated out, and the noise is set to fit best.
    """
    centre, variance, weight = _both_ways(sizes)
    xx, xy = xx[..., None], (xy / np.sqrt(yy))[..., None]
    widening = 1 + variance * xx
    # The log likelihood is a parabola in the noise's precision, plus `free` times its logarithm.
    bend, slope = np.maximum(1 - variance * xy**2 / widening, 1e-300), centre * xy / widening
    precision = 2 * free / (np.sqrt(slope**2 + 4 * bend * free) - slope).clip(1e-150)
    fit = free * np.log(precision / np.sqrt(free)) + (slope * precision) / 2
    each = fit - (centre**2 * xx / widening + np.log(widening)) / 2 + np.log(weight)
    return np.asarray(np.logaddexp.reduce(each, axis=-1))


def least_noise(values: Floats) -> float:
    return _LEAST_NOISE * (float(np.abs(values).max()) or 1.0)


def robust_noise(residuals: Floats) -> float:
    """Estimate the standard deviation, whatever a few outliers do."""
    return _MAD_TO_DEVIATION * float(np.median(np.abs(residuals)))


@cache
def _both_ways(sizes: Sizes) -> Floats:
    rows = [
        (way * centre, spread**2, weight / 2) for centre, spread, weight in sizes for way in (1, -1)
    ]
    return np.array(rows).T
