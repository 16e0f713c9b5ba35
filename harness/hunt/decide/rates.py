"""What failure rates are expected before any run.

The shapes were chosen by simulation, for a low cost while every one of the benchmark's seven
scenarios stays right at least 95% of the time. See docs/measurements.md.
"""

import numpy as np

from harness.hunt.decide.graph import Floats

# Evenly spaced in log-odds from 0.25% to 98%, with never and always at the ends.
_LOG_ODDS = np.arange(-6.0, 4.1, 0.5)
_FLAKY = 1 / (1 + np.exp(-_LOG_ODDS))
RATES = np.concatenate([[0.0], _FLAKY, [1.0]])

# The smallest change that is looked for. Without a floor, "nothing changed" could never be shown.
RAREST_FAULT = 0.025
SMALLEST_ODDS_RATIO = 4.0

# If nothing changed. Most weight is on flaky, the one case that can be mistaken for a change.
_STEADY_NEVER, _STEADY_FLAKY, _STEADY_ALWAYS = 0.2, 0.7, 0.1
# If a commit is to blame. More on the first would mistake a 1-in-2 fault for a certain one.
_NEVER_TO_ALWAYS, _FLAKY_TO_ALWAYS, _NEVER_TO_FLAKY, _FLAKY_TO_FLAKIER = 0.17, 0.04, 0.48, 0.31
# A flaky check that gets worse typically has its odds multiplied by 12, give or take a factor of 2.
_TYPICAL_LOG_RISE, _LOG_RISE_SPREAD = 2.5, 0.8


def scaled(weights: Floats, total: float) -> Floats:
    return total * weights / float(weights.sum())


def _priors() -> tuple[Floats, Floats]:
    # Beta(0.5, 1) and Beta(0.6, 1.6), per step of log-odds: flaky faults are mostly rare ones.
    background = _FLAKY**0.5 * (1 - _FLAKY)
    fault = _FLAKY**0.6 * (1 - _FLAKY) ** 1.6 * (_FLAKY >= RAREST_FAULT)
    rise = _LOG_ODDS - _LOG_ODDS[:, None]
    by_rise = np.exp(-0.5 * ((rise - _TYPICAL_LOG_RISE) / _LOG_RISE_SPREAD) ** 2)
    by_rise *= rise >= np.log(SMALLEST_ODDS_RATIO)
    before_given_after = by_rise / np.maximum(by_rise.sum(axis=0), 1e-300)

    steady = np.concatenate([[_STEADY_NEVER], scaled(background, _STEADY_FLAKY), [_STEADY_ALWAYS]])
    changed = np.zeros((len(RATES), len(RATES)))
    changed[0, -1] = _NEVER_TO_ALWAYS
    changed[0, 1:-1] = scaled(fault, _NEVER_TO_FLAKY)
    changed[1:-1, -1] = scaled(
        background * (_FLAKY <= 1 - 1 / SMALLEST_ODDS_RATIO), _FLAKY_TO_ALWAYS
    )
    changed[1:-1, 1:-1] = scaled(before_given_after * fault, _FLAKY_TO_FLAKIER)
    return steady, changed


# Over `RATES`: the one rate if nothing changed, and [rate before, rate after] if something did.
STEADY_PRIOR, CHANGED_PRIOR = _priors()
