"""Find the steps and drifts in every check's recorded numbers, whatever their gates said."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from statistics import median

import numpy as np

from flaky_tracker.index.packing import PASSED
from flaky_tracker.markup import figure
from flaky_tracker.metrics import is_higher_better, measured_names
from flaky_tracker.records import UNKNOWN_COMMIT, Attempt
from flaky_tracker.states.history import Cell, History
from flaky_tracker.states.results import MetricShift
from flaky_tracker.states.trends import latest_trend
from flaky_tracker.store import Store
from nightowl_base.wording import counted, short

# A step is news for as long as a rise in a failure rate is.
SHOWN_DAYS = 30
# Whole records are read for this: so many of one check and lane, and of all together.
_DEPTH, _MOST_RECORDS, _LEAST_DEPTH = 1000, 200_000, 40
# A crash records no metrics, so this many of the latest attempts tell whether a check has any.
_SAMPLED = 3
# A number that repeats exactly also moves with any change of rounding, by less than this share.
_LEAST_SHARE = 0.002
# And such a change turns a question or two.
_LEAST_QUESTIONS = 2.5
_LARGEST = 1e100  # squares of more would overflow


def find_shifts(history: History, store: Store) -> list[MetricShift]:
    columns = history.columns
    judged = [
        (cell, columns.key[cell.start : cell.end][columns.outcome[cell.start : cell.end] <= PASSED])
        for cell in history.cells
    ]
    sampled = [(index, key) for index, (_, keys) in enumerate(judged) for key in keys[-_SAMPLED:]]
    records = store.records([int(key) for _, key in sampled])
    measuring = {i for (i, _), a in zip(sampled, records, strict=False) if measured_names([a])}
    depth = max(_LEAST_DEPTH, min(_DEPTH, _MOST_RECORDS // max(1, len(measuring))))
    shifts = [
        shift
        for cell, keys in (judged[index] for index in sorted(measuring))
        for shift in _shifts_of(cell, list(store.records(keys[-depth:].tolist())))
    ]
    return sorted(shifts, key=lambda shift: (True, None, False).index(shift.is_worse))


def describe_shift(shift: MetricShift) -> str:
    way = "rose" if shift.after > shift.before else "fell"
    share = f"{shift.after / shift.before - 1:+.1%}; " if shift.before > 0 else ""
    sizes = (
        f"from {figure(shift.before)} to {figure(shift.after)} "
        f"({share}nights differ by about {figure(shift.noise)})"
    )
    how = "slowly, starting" if shift.shape == "drift" else "in one step"
    if UNKNOWN_COMMIT in (shift.last_before, shift.first_after):
        where = "at an unknown commit"
    elif shift.last_before == shift.first_after:
        where = f"within the commit {short(shift.first_after)}, so its surroundings changed"
    else:
        where = f"between {short(shift.last_before)} and {short(shift.first_after)}"
    when = f"around {shift.started_at:%Y-%m-%d} ({counted(shift.nights, 'night')} ago)"
    return f"{shift.metric} {way} {sizes}, {how} {when}, {where}."


def _shifts_of(cell: Cell, attempts: Sequence[Attempt]) -> Iterator[MetricShift]:
    # An evaluation that stopped early has scored other questions.
    whole = [attempt for attempt in attempts if not attempt.metrics.get("stopped_early")]
    for name in sorted(measured_names(whole)):
        measured = (a for a in whole if abs(a.metrics.get(name, math.inf)) < _LARGEST)
        # A night's repeats are alike, so they count as one value.
        nights = [
            list(own) for _, own in groupby(measured, lambda a: (a.commit, a.started_at.date()))
        ]
        trend = latest_trend(
            np.array([median(a.metrics[name] for a in own) for own in nights], float)
        )
        if trend is None:
            continue
        first, last = nights[trend.first][0], nights[-1][-1]
        is_old = trend.shape == "step" and (last.started_at - first.started_at).days > SHOWN_DAYS
        least = _LEAST_SHARE * abs(trend.before)
        if name == "accuracy" and (questions := last.metrics.get("questions")):
            least = _LEAST_QUESTIONS / questions
        if is_old or abs(trend.after - trend.before) < least:
            continue
        is_higher = is_higher_better(name)
        yield MetricShift(
            check=cell.check,
            lane=cell.lane,
            metric=name,
            shape=trend.shape,
            before=trend.before,
            after=trend.after,
            noise=trend.noise if trend.noise > _LEAST_SHARE**2 * abs(trend.before) else 0.0,
            is_worse=None if is_higher is None else is_higher == (trend.after < trend.before),
            last_before=nights[trend.earliest - 1][0].commit,
            first_after=nights[trend.latest][0].commit,
            started_at=first.started_at,
            nights=len(nights) - trend.first,
        )
