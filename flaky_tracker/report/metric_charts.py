"""What a check measured over time, on each lane, against its baseline."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from flaky_tracker.markup import day, figure
from flaky_tracker.metrics import COMPANIONS, measured_names
from flaky_tracker.records import Attempt
from flaky_tracker.report.charts import Axis, Chart, Point
from flaky_tracker.report.violations import is_traffic
from flaky_tracker.states.history import moment
from flaky_tracker.states.results import MetricShift
from nightowl_base.wording import short

_MOST_METRICS = 8
_ABOUT_TRAFFIC = {"tolerance", "noise"}  # shown with what it exercised
# No measurement is this large, and an axis around it would overflow.
_LARGEST = 1e100


@dataclass(frozen=True)
class Metric:
    name: str
    title: str
    show: Callable[[float], str] = figure

    @property
    def baseline(self) -> str:
        return f"baseline_{self.name}"


@dataclass(frozen=True)
class MetricCharts:
    metric: Metric
    charts: list[Chart]  # one for each lane

    @property
    def dashed(self) -> str:
        """What the dashed lines stand for."""
        styles = {style for chart in self.charts for style, _ in chart.layers}
        return " and the ".join(style for style in ("baseline", "limit") if style in styles)


def _share(value: float) -> str:
    return f"{round(value * 100, 1):g}%"


KNOWN = (
    Metric("accuracy", "Accuracy", _share),
    Metric("drift", "Drift of log-probabilities from the baseline"),
    Metric("nll", "Mean negative log-likelihood"),
    Metric("tokens_per_second", "Throughput, in tokens a second"),
    Metric("ttft_ms", "Time to the first token, in ms"),
    Metric("tpot_ms", "Time for each further token, in ms"),
    Metric("headroom_gib", "Memory headroom, in GiB"),
    Metric("logprob_change", "Change of log-probabilities across a sleep"),
    Metric("acceptance_length", "Acceptance length"),
)


def metric_charts(
    lanes: Mapping[str, Sequence[Attempt]], shifts: Sequence[MetricShift] = ()
) -> list[MetricCharts]:
    found, moved = [], {(shift.metric, shift.lane): shift for shift in shifts}
    everything = [attempt for attempts in lanes.values() for attempt in attempts]
    for metric in _charted(everything, {shift.metric for shift in shifts}):
        series = {
            lane: sorted(measured, key=_time)
            for lane, attempts in lanes.items()
            if (measured := [a for a in attempts if _value(a, metric.name) is not None])
        }
        times = [_time(attempt) for attempts in series.values() for attempt in attempts]
        charts = [
            _chart(metric, lane, own, axis, min(times), max(times))
            for (lane, own), axis in zip(series.items(), _axes(metric, series), strict=True)
        ]
        for chart in charts:
            if chart.layers and (shift := moved.get((metric.name, chart.lane))):
                _draw_shift(chart, metric, shift, min(times), max(times))
        found += [MetricCharts(metric, charts)] if charts else []
    return found


def _charted(attempts: list[Attempt], moved: set[str]) -> list[Metric]:
    """Those that moved, the known ones, then others that are no count and no companion."""
    names = {name for attempt in attempts for name in attempt.metrics}
    unwanted = _ABOUT_TRAFFIC - moved if any(map(is_traffic, attempts)) else set()
    others = sorted(measured_names(attempts) - {metric.name for metric in KNOWN} - unwanted)
    known = [metric for metric in KNOWN if metric.name in names]
    metrics = [*known, *(Metric(name, name) for name in others)]
    return sorted(metrics, key=lambda metric: metric.name not in moved)[:_MOST_METRICS]


def _time(attempt: Attempt) -> float:
    return attempt.started_at.timestamp()


def _value(attempt: Attempt, name: str) -> float | None:
    value = attempt.metrics.get(name)
    return value if value is not None and abs(value) < _LARGEST and not math.isnan(value) else None


def _axes(metric: Metric, series: Mapping[str, list[Attempt]]) -> list[Axis]:
    """Lanes share an axis if their values overlap. An L4's speed would flatten beside an A100's."""
    names = [metric.name, *(form.format(metric.name) for form in COMPANIONS)]
    values = [
        [value for a in attempts for name in names if (value := _value(a, name)) is not None]
        for attempts in series.values()
    ]
    lows, highs = list(map(min, values)), list(map(max, values))
    if values and max(lows) <= min(highs):
        return [Axis.around(min(lows), max(highs))] * len(values)
    return list(map(Axis.around, lows, highs))


def _chart(
    metric: Metric, lane: str, attempts: list[Attempt], axis: Axis, start: float, end: float
) -> Chart:
    places = [(_time(a) - start) / (end - start) if end > start else 1.0 for a in attempts]

    def points(name: str) -> list[Point]:
        values = zip(places, (_value(attempt, name) for attempt in attempts), strict=True)
        return [(x, y) for x, y in values if y is not None]

    values, baselines = points(metric.name), points(metric.baseline)
    lows, highs = points(f"{metric.name}_low"), points(f"{metric.name}_high")
    limits = points(f"{metric.name}_limit")
    ends = (day(moment(start)), day(moment(end)))
    chart = Chart(lane, _reading(metric, attempts[-1]), axis, axis.ticks(metric.show), ends)
    if len(values) > 1:  # one value is read better as a figure
        chart.band("band", lows, highs)
        chart.line("baseline", _steps(baselines))
        chart.line("limit", _steps(limits))
        chart.line("series", values)
        chart.dots("latest", values[-1:])
        marked = zip(values, attempts, strict=True)
        chart.dots("failure", (point for point, a in marked if a.outcome == "failed"))
        chart.tips = [
            (round(x, 3), f"{short(a.commit)}, {day(a.started_at)}: {_reading(metric, a)}")
            for x, a in zip(places, attempts, strict=True)
        ]
    return chart


def _draw_shift(chart: Chart, metric: Metric, shift: MetricShift, start: float, end: float) -> None:
    at = (shift.started_at.timestamp() - start) / (end - start or 1)
    if not 0 <= at <= 1:
        return
    low, high = chart.axis.low, chart.axis.high
    before, after = (min(high, max(low, level)) for level in (shift.before, shift.after))
    chart.line("change", [(at, low), (at, high)])
    chart.line("stood", [(0, before), (at, before)])
    chart.line("stood", [(at, after if shift.shape == "step" else before), (1, after)])
    chart.flags = [
        (at, f"{shift.shape}: {metric.show(shift.before)} to {metric.show(shift.after)}")
    ]


def _steps(points: list[Point]) -> list[Point]:
    """Each value holds until the next."""
    spans = zip(points, [*points[1:], *points[-1:]], strict=True)
    return [point for (x, y), (until, _) in spans for point in ((x, y), (until, y))]


def _reading(metric: Metric, attempt: Attempt) -> str:
    against = [
        f" ({word} {metric.show(value)})"
        for word, name in (("baseline", metric.baseline), ("limit", f"{metric.name}_limit"))
        if (value := _value(attempt, name)) is not None
    ]
    return metric.show(attempt.metrics[metric.name]) + "".join(against)
