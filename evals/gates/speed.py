"""Speed, judged with the engine's start as the sample.

Two starts of one commit differ by more than the requests within one do: each has its own memory
layout, tuned kernels and neighbours. Speeds vary by factors, so the statistics use logarithms.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from evals.gates import FALSE_ALARM_RATE

DEFAULT_TOLERANCE = 0.05  # a smaller change is not worth a red night, however sure
# Two starts say next to nothing of their spread: the t quantile for them is 95.
FEWEST_STARTS = 3
ASSUMED_NOISE = 0.10  # in its place: the spread of a busy shared host


@dataclass(frozen=True)
class SpeedMetric:
    name: str
    label: str
    unit: str
    higher_is_better: bool

    def show(self, value: float) -> str:
        return f"{three_digits(value)} {self.unit}"

    def slowdown(self, ratio: float) -> float:
        """For the ratio of a new value to an old one, the share by which the time grew."""
        return (1 / ratio if self.higher_is_better else ratio) - 1


SPEED_METRICS = (
    SpeedMetric("tokens_per_second", "output rate", "tokens/s", higher_is_better=True),
    SpeedMetric("ttft_ms", "time to first token", "ms", higher_is_better=False),
    SpeedMetric("tpot_ms", "time per token", "ms", higher_is_better=False),
)


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


def three_digits(value: float) -> str:
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f}"


def estimate(values: Sequence[float]) -> Estimate:
    """The geometric mean of two or more values, with its 95% interval."""
    logs = [math.log(value) for value in values]
    error = statistics.stdev(logs) / math.sqrt(len(logs))
    return _around(statistics.fmean(logs), error * _t_quantile(len(logs) - 1, 0.975))


def allowed_slowdown(starts: Sequence[float], tolerance: float) -> float:
    """The slowdown that one more healthy start stays within: a prediction limit."""
    logs = [math.log(value) for value in starts]
    level = 1 - FALSE_ALARM_RATE / len(SPEED_METRICS)
    noise = statistics.stdev(logs) if len(logs) > 1 else 0.0
    if len(logs) < FEWEST_STARTS:
        margin = statistics.NormalDist().inv_cdf(level) * max(noise, ASSUMED_NOISE)
    else:
        margin = _t_quantile(len(logs) - 1, level) * noise
    return max(tolerance, math.expm1(margin * math.sqrt(1 + 1 / len(logs))))


def ratio_between(before: Sequence[float], after: Sequence[float]) -> Estimate | None:
    """After over before, with Student's 99% interval; None unless each side has two starts."""
    if min(len(before), len(after)) < 2:
        return None
    old, new = ([math.log(value) for value in side] for side in (before, after))
    freedom = len(old) + len(new) - 2
    variance = sum((len(side) - 1) * statistics.variance(side) for side in (old, new)) / freedom
    error = math.sqrt(variance * (1 / len(old) + 1 / len(new)))
    spread = error * _t_quantile(freedom, 1 - FALSE_ALARM_RATE / 2)
    return _around(statistics.fmean(new) - statistics.fmean(old), spread)


def _around(log_value: float, spread: float) -> Estimate:
    return Estimate(*(math.exp(log_value + side * spread) for side in (0, -1, 1)))


def _t_quantile(freedom: int, level: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, level))
