"""How large a failure is. A near miss and a collapse share a signature, but not an entry.

`add` and `propose` write the worst of the last 10 failures as the entry's bounds, widened by a
tenth or by two standard errors; `mismatched_percent` is widened up to tenfold. For an entry without
bounds, the failures up to 30 days before it expires stand in, or else the first one.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from flaky_tracker.records import Attempt

# Beyond the worst that was seen, so that the fault's own scatter does not turn a night red.
MARGIN = 0.1
STANDARD_ERRORS = 2
_HIGHER_IS_BETTER = ("accuracy", "acceptance_length", "tokens_per_second")
_LOWER_IS_BETTER = ("nll", "drift", "ttft_ms", "tpot_ms", "mismatched_percent")
_SPEEDS = ("tokens_per_second", "ttft_ms", "tpot_ms")
_FIGURE = re.compile(
    r"(?<![\w.:-])-?\d+(?:\.\d+(?:e[+-]?\d+)?|(?=%| [<>]| (?:out )?of \d))(?![\w:]|\.\d)"
)
_COMPARISON = re.compile(r"\d\.\d+\)?%? [<>]=? | [<>]=? -?\d+\.\d")
_MISMATCHED = re.compile(r"Mismatched elements: (\d+) / ([1-9]\d*)")  # torch's and numpy's
# A handful of stray elements scatters far more than a score does.
_MISMATCHED_MARGIN = 9


class Bounds(NamedTuple):
    at_least: Mapping[str, float]
    at_most: Mapping[str, float]


def figures(attempt: Attempt) -> dict[str, float]:
    """Give what a failed gate measured: its metrics, else the figures in the line that failed."""
    found = attempt.diagnosis
    if found is None:
        return {}
    if found.kind == "accuracy":
        known = (*_HIGHER_IS_BETTER, *_LOWER_IS_BETTER)
        metrics = {
            name: value
            for name, value in attempt.metrics.items()
            if name in known or ("/" in name and not name.startswith("baseline_"))  # lm-eval's
        }
        if quality := {name: value for name, value in metrics.items() if name not in _SPEEDS}:
            return quality
        if metrics:
            return metrics
    if counts := _MISMATCHED.search(found.excerpt):
        return {"mismatched_percent": 100 * int(counts[1]) / int(counts[2])}
    line, excerpt = attempt.message.partition("\n")[0], found.excerpt.split("\n")
    if found.line and found.excerpt_start and found.line - found.excerpt_start < len(excerpt):
        line = excerpt[found.line - found.excerpt_start]
    if found.kind != "accuracy" and not _COMPARISON.search(line):
        return {}
    return {f"figure {n}": float(text) for n, text in enumerate(_FIGURE.findall(line), 1)}


def bounds_of(failures: Iterable[Attempt]) -> Bounds:
    """Give the bounds that hold these failures. A figure of unknown direction gets both."""
    lows, highs = defaultdict(list), defaultdict(list)
    for attempt in failures:
        for name, value in figures(attempt).items():
            margin = MARGIN * abs(value)
            if name == "accuracy" and 0 < value < 1 and (n := attempt.metrics.get("questions")):
                margin = max(margin, STANDARD_ERRORS * math.sqrt(value * (1 - value) / n))
                margin = min(margin, value / 2)
            elif name == "mismatched_percent":
                margin = min(_MISMATCHED_MARGIN * value, (100 - value) / 2)
            if name not in _LOWER_IS_BETTER:
                lows[name].append(value - margin)
            if name not in _HIGHER_IS_BETTER:
                highs[name].append(value + margin)
    return Bounds(
        {name: float(f"{min(values):.3g}") for name, values in lows.items()},
        {name: float(f"{max(values):.3g}") for name, values in highs.items()},
    )


def excess(attempt: Attempt, bounds: Bounds) -> str | None:
    """Say how the failure lies outside the bounds, if it does."""
    own = figures(attempt)
    for word, sign, limits in (("least", 1, bounds.at_least), ("most", -1, bounds.at_most)):
        for name, limit in limits.items():
            if name not in own:
                return f"it reports no {name}, but the known failures have at {word} {limit:g}"
            if sign * own[name] < sign * limit:
                known = f"the known failures have at {word} {limit:g}"
                return f"its {name} is {own[name]:.4g}, but {known}"
    return None
