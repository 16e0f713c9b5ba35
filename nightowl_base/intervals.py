"""Rates with their uncertainty, and the one way they are written."""

import math

Z_95 = 1.959963984540054
# Claims about clean attempts are exact, one-sided and at 95%.
MISS_CHANCE = 0.05


def wilson_interval(count: int, total: int) -> tuple[float, float]:
    """Wilson's 95% interval for `count` of `total`; with no observations, anything is possible."""
    if total == 0:
        return (0.0, 1.0)
    centre = count + Z_95**2 / 2
    spread = Z_95 * math.sqrt(count * (total - count) / total + Z_95**2 / 4)
    scale = total + Z_95**2
    low = 0.0 if count == 0 else (centre - spread) / scale
    high = 1.0 if count == total else (centre + spread) / scale
    return (low, high)


def attempts_to_see(rate: float) -> int:
    """After this many attempts, a fault of that rate has shown itself 95 times in 100."""
    return 1 if rate >= 1 else math.ceil(math.log(MISS_CHANCE) / math.log1p(-rate))


def percent(rate: float) -> str:
    """Whole percents, with decimals wherever rounding would claim never or always."""
    margin = min(rate, 1 - rate)
    if margin <= 0 or margin >= 0.01:
        return f"{rate:.0%}"
    return f"{rate:.{math.ceil(-math.log10(margin * 100))}%}"


def describe_rate(count: int, total: int) -> str:
    """For 5 of 48: `10%, 95% interval 5-22%`."""
    if total == 0:
        return "no evidence"
    low, high = wilson_interval(count, total)
    return f"{percent(count / total)}, 95% interval {percent(low)[:-1]}-{percent(high)}"


def how_sure(confidence: float) -> str:
    """Rounded down, since no number of runs makes it certain."""
    return f"{min(math.floor(confidence * 100), 99)}% sure"
