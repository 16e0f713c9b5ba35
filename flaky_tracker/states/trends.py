"""Find the latest step or slow drift in a number that is recorded night after night."""

from typing import Literal, NamedTuple

import numpy as np

from nightowl_base.shifts import Floats, Sizes, least_noise, robust_noise, shift_evidence

# The Bayes factors of all possible first nights are summed, as Shiryaev and Roberts do. A steady
# number then raises under one alarm in this many nights, however often it is looked at.
ALARM = 7000
# A drift is sought in the same terms, by how far it has come on the last night.
_STEP_SIZES: Sizes = ((2, 0.5, 0.8), (5, 2, 0.15), (0, 100, 0.05))
_DRIFT_SIZES: Sizes = ((2.5, 1, 0.9), (0, 100, 0.1))
_DRIFT_WEIGHT = 0.1
# On fewer nights, a shift is not told from a night or two of a busy host.
LEAST_NIGHTS = 3
_LEAST_BEFORE = 5
_LEAST_DRIFT_NIGHTS = 10
# A drift has one more thing to fit than a step, so it must fit clearly better to be called one.
_DRIFT_ODDS = 3
# A night this many deviations from its neighbours' median is an outlier, and is pulled in.
_OUTLYING = 3
_CREDIBLE = 0.95


class Trend(NamedTuple):
    shape: Literal["step", "drift"]
    first: int  # the likeliest first night at the new level, or of the drift
    earliest: int  # and those between which it lies, at 95%
    latest: int
    before: float
    after: float  # for a drift, on the last night
    noise: float


def latest_trend(values: Floats) -> Trend | None:
    """Find the last shift among finite values, one a night and oldest first."""
    found, start = None, 0
    while trend := _strongest_trend(values[start:]):
        first, earliest, latest = (night + start for night in trend[1:4])
        found = trend._replace(first=first, earliest=earliest, latest=latest)
        if trend.shape == "drift":
            break
        start = found.latest
    return found


def _strongest_trend(values: Floats) -> Trend | None:
    count = len(values)
    if count < _LEAST_BEFORE + LEAST_NIGHTS:
        return None
    centred = _without_outliers(values)
    mean = float(centred.mean())
    centred -= mean
    yy = float(centred @ centred) + count * least_noise(values) ** 2
    firsts = np.arange(_LEAST_BEFORE, count - LEAST_NIGHTS + 1)
    lengths, tails = count - firsts, centred[::-1].cumsum()
    # A shape's mean, and its products with itself and with the values. A drift rises from 0 to 1.
    step = (lengths / count, lengths * (1 - lengths / count), tails[lengths - 1])
    drift_sum = (lengths + 1) / 2
    drift = (
        drift_sum / count,
        (lengths + 1) * (2 * lengths + 1) / (6 * lengths) - drift_sum**2 / count,
        tails.cumsum()[lengths - 1] / lengths,
    )
    of_steps = shift_evidence(*step[1:], yy, count - 1, _STEP_SIZES)
    of_drifts = shift_evidence(*drift[1:], yy, count - 1, _DRIFT_SIZES) + np.log(_DRIFT_WEIGHT)
    of_drifts[lengths < _LEAST_DRIFT_NIGHTS] = -np.inf
    for_step, for_drift = np.logaddexp.reduce(of_steps), np.logaddexp.reduce(of_drifts)
    if np.logaddexp(for_step, for_drift) < np.log(ALARM):
        return None

    is_drift = for_drift > for_step + np.log(_DRIFT_ODDS)
    (share, xx, xy), evidence = (drift, of_drifts) if is_drift else (step, of_steps)
    best, running = int(evidence.argmax()), np.exp(evidence - evidence.max()).cumsum()
    tail = (1 - _CREDIBLE) / 2
    earliest, latest = firsts[running.searchsorted(running[-1] * np.array([tail, 1 - tail]))]
    size = float(xy[best] / xx[best])
    before = mean - size * float(share[best])
    noise = float(np.sqrt(max(yy - size * xy[best], 0) / (count - 2)))
    shape: Literal["step", "drift"] = "drift" if is_drift else "step"
    return Trend(shape, int(firsts[best]), int(earliest), int(latest), before, before + size, noise)


def _without_outliers(values: Floats) -> Floats:
    """Pull in each night that stands alone. The median of five keeps a step of three nights."""
    windows = np.lib.stride_tricks.sliding_window_view(values, 2 * LEAST_NIGHTS - 1)
    around = np.pad(np.median(windows, axis=1), LEAST_NIGHTS - 1, mode="edge")
    changes = np.diff(values)
    # Rounded numbers tie, and would have no noise at all by their median.
    noise = (robust_noise(changes) or float(np.abs(changes).mean())) / np.sqrt(2)
    return np.asarray(np.clip(values, around - _OUTLYING * noise, around + _OUTLYING * noise))
