"""Fit a series of runs: a level that wanders with the host, plus a step at the culprit.

Neighbouring runs are subtracted, which takes the level out. The differences of a random walk under
noise have a tridiagonal covariance, so a fit takes linear time.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpttrf, dpttrs

from nightowl_base.shifts import Floats, Sizes, least_noise, robust_noise, shift_evidence

# Steps from about one standard deviation on are sought. The last row holds numbers that repeat.
STEP_SIZES: Sizes = (
    (1.2, 0.15, 0.3),
    (2.3, 0.4, 0.25),
    (4.5, 0.9, 0.2),
    (10, 2.5, 0.15),
    (0, 100, 0.1),
)
# How far the level moves between two runs, as a share of the noise's variance, and how often so.
_WANDERING = np.array([0, 0.004, 0.04, 0.4])
_WANDERING_PRIOR = np.log([0.5, 0.2, 0.2, 0.1])
# A run this many deviations off counts as an outlier: 3 in 1,000 sound runs are.
_OUTLYING = 3
# Fewer runs cannot tell an outlier from wide noise.
_RUNS_FOR_OUTLIERS = 8
_REFITS = 3


class LevelFit(NamedTuple):
    """Each array has an entry for each hypothesis, of which the first is that nothing changed."""

    evidence: Floats  # log Bayes factors against the first
    step: Floats  # in the number's own unit
    echo: Floats  # the share of that step which the level has taken up by the last run
    noise: float  # of the next run, as far as it cannot be foreseen
    outliers: int


def fit_levels(values: Floats, has_step: Floats, log_prior: Floats) -> LevelFit:
    """Weigh the hypotheses. `has_step` has a row for each run, in order of time, and a column
    for each hypothesis, with 1 where that run would show its step.
    """
    variances = np.ones(len(values))
    for _ in range(_REFITS):
        fit, residuals = _fit(values, has_step, log_prior, variances)
        if len(values) < _RUNS_FOR_OUTLIERS:
            break
        # Rounded numbers tie, and would have no noise at all by their median.
        spread = float(np.sqrt(np.mean(residuals**2 / variances)))
        noise = max(robust_noise(residuals), spread / 2, least_noise(values))
        wanted = np.maximum(1, (residuals / (_OUTLYING * noise)) ** 2) ** 1.5
        if np.allclose(wanted, variances, rtol=0.25):
            break
        variances = wanted
    return fit


def _fit(
    values: Floats, has_step: Floats, log_prior: Floats, variances: Floats
) -> tuple[LevelFit, Floats]:
    free = len(values) - 1
    differences = np.diff(np.column_stack([has_step, values]), axis=0)
    factors = [dpttrf(variances[1:] + variances[:-1] + q, -variances[1:-1])[:2] for q in _WANDERING]
    solved = np.array([dpttrs(*factor, differences)[0] for factor in factors])
    pivots = np.array([factor[0] for factor in factors])
    xx = np.einsum("rh,qrh->qh", differences[:, :-1], solved[..., :-1])
    products = differences[:, -1] @ solved
    xy, yy = products[:, :-1], products[:, -1:] + free * least_noise(values) ** 2

    steady = _WANDERING_PRIOR - (np.log(pivots).sum(axis=1) + free * np.log(yy[:, 0])) / 2
    joint = shift_evidence(xx, xy, yy, free, STEP_SIZES) + steady[:, None]
    evidence = np.logaddexp.reduce(joint, axis=0)
    wandering, best = np.unravel_index((joint + log_prior).argmax(), joint.shape)

    step = xy[wandering] / np.maximum(xx[wandering], 1e-9)
    unexplained = solved[wandering, :, -1] - step[best] * solved[wandering, :, best]
    residuals = -variances * np.diff(unexplained, prepend=0, append=0)
    variance = max(yy[wandering, 0] - step[best] * xy[wandering, best], 0) / max(free - 1, 1)
    last = variances[-1]
    unforeseen = 1 + last + _WANDERING[wandering] - last**2 / pivots[wandering, -1]
    fit = LevelFit(
        evidence=evidence - evidence[0],
        step=step,
        echo=has_step[-1] - last * solved[wandering, -1, :-1],
        noise=max(float(np.sqrt(variance * unforeseen)), least_noise(values)),
        outliers=int((variances > 1).sum()),
    )
    return fit, residuals
