"""A check's failure rate over commits, on each lane, with the stretches that `status` found."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, pairwise

import numpy as np

from flaky_tracker.index.packing import FAILED, PASSED
from flaky_tracker.markup import day, interval
from flaky_tracker.report.charts import Axis, Chart
from flaky_tracker.states.changes import Floats, Integers
from flaky_tracker.states.history import Cell, History, moment
from flaky_tracker.states.results import Row
from flaky_tracker.states.rules import DAY
from nightowl_base.counts import Counts
from nightowl_base.intervals import percent, wilson_interval
from nightowl_base.wording import short

# No screen tells more places than this apart in a chart of that size.
_MOST_MARKS = 200
_MOST_TIPS = 40


def rate_charts(history: History, lanes: Sequence[tuple[Row, Cell]]) -> list[Chart]:
    """The lanes share both axes. A check that never failed, or ran once, has nothing to draw."""
    if not any(row.failures for row, _ in lanes) or all(row.attempts < 2 for row, _ in lanes):
        return []
    judged = [
        (row, cell.start + np.flatnonzero(history.columns.outcome[cell.start : cell.end] <= PASSED))
        for row, cell in lanes
        if row.attempts
    ]
    everything = np.concatenate([indices for _, indices in judged])
    places, firsts = np.unique(history.commit_place[everything], return_index=True)
    first, last = history.sightings(everything[firsts[[0, -1]]])
    ends = tuple(f"{short(end.commit)} · {day(end.started_at)}" for end in (first, last))
    rates = [rate for row, _ in judged for rate in _stretches(row)]
    axis = Axis.around(0, max(wilson_interval(r.failures, r.attempts)[1] for r in rates))
    charts = []
    for row, indices in judged:
        now = row.current
        summary = f"{now.failures:,} of {now.attempts:,} failed"
        summary += " since the change" if row.change else ""
        summary += f" ({interval(wilson_interval(now.failures, now.attempts))})"
        chart = Chart(row.lane, summary, axis, axis.ticks(_percent), (ends[0], ends[1]))
        edges = _edges(history.commit_place[indices], places)
        _draw_stretches(chart, history, row, indices, edges)
        _draw_attempts(chart, history, indices, edges)
        charts.append(chart)
    return charts


def _percent(rate: float) -> str:
    return f"{rate:.0%}" if round(rate * 100, 6).is_integer() else percent(rate)


def _stretches(row: Row) -> list[Counts]:
    return [*(change.before for change in row.changes), row.current]


def _edges(own: Integers, places: Integers) -> Floats:
    """Each attempt's left and right edge. Each commit is as wide as the next, and is shared out."""
    first, size = own.searchsorted(own), own.searchsorted(own, "right") - own.searchsorted(own)
    left = places.searchsorted(own) + (np.arange(len(own)) - first) / size
    edges: Floats = np.stack([left, left + 1 / size], axis=1) / len(places)
    return edges


def _draw_stretches(
    chart: Chart, history: History, row: Row, indices: Integers, edges: Floats
) -> None:
    rates, axis = _stretches(row), chart.axis
    cuts = [0, *accumulate(rate.attempts for rate in rates)]
    names, commits = history.columns.words.commit, history.columns.commit[indices].tolist()
    for change, cut in zip(row.changes, cuts[1:], strict=False):
        at = float(edges[cut, 0])
        if not change.within_commit:
            good = max(
                (n for n in range(cut) if names[commits[n]] == change.last_before), default=0
            )
            later = range(cut, len(commits))
            bad = next((n for n in later if names[commits[n]] == change.first_after), cut)
            chart.box("range", min(at, edges[good, 1]), edges[bad, 1], axis.low, axis.high)
        chart.line("change", [(at, axis.low), (at, axis.high)])
        # Several are numbered, as in the page's list of them, since their labels would overlap.
        label = f"{change.direction} at {short(change.likeliest)}"
        chart.flags.append((at, str(len(chart.flags) + 1) if row.changes[1:] else label))
    for rate, (start, end) in zip(rates, pairwise(cuts), strict=True):
        left, right = edges[start, 0], edges[min(end, len(edges) - 1), int(end == len(edges))]
        tone, level = " bad" if rate.failures else "", rate.failures / rate.attempts
        chart.box(f"band{tone}", left, right, *wilson_interval(rate.failures, rate.attempts))
        chart.line(f"level{tone}", [(left, level), (right, level)])


def _draw_attempts(chart: Chart, history: History, indices: Integers, edges: Floats) -> None:
    columns, centres = history.columns, edges.mean(axis=1)
    failed = columns.outcome[indices] == FAILED
    marks = np.unique(np.round(centres[failed] * _MOST_MARKS)) / _MOST_MARKS
    # Above the axis, so that a dot is not read as a rate.
    chart.dots("failure", ((x, chart.axis.high * 1.05) for x in marks.tolist()))
    # Each read-out covers whole commits, and as many as it takes to stay within the limit.
    firsts = np.flatnonzero(np.diff(history.commit_place[indices], prepend=-1))
    size = -(-len(firsts) // _MOST_TIPS)
    starts = firsts[::size]
    ends = np.append(starts[1:], len(indices))
    lasts = indices[ends - 1]
    for x, commit, days, failures, attempts in zip(
        np.round((edges[starts, 0] + edges[ends - 1, 1]) / 2, 3).tolist(),
        columns.commit[lasts].tolist(),
        (columns.started_at[lasts] // DAY).tolist(),
        np.add.reduceat(failed.astype(np.int64), starts).tolist(),
        (ends - starts).tolist(),
        strict=True,
    ):
        where = f"{'up to ' if size > 1 else ''}{_place(columns.words.commit[commit], days)}"
        chart.tips.append((x, f"{where}: {failures} of {attempts} failed"))


@lru_cache(maxsize=4096)
def _place(commit: str, days: float) -> str:
    return f"{short(commit)}, {day(moment(days * DAY))}"
