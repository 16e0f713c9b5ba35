"""Add to a survey the culprits of the faults that are still there."""

from collections.abc import Iterable
from datetime import datetime

from msgspec.structs import replace

from flaky_tracker.culprits import Culprit, commit_span, culprits_among
from flaky_tracker.hunts import Hunt
from flaky_tracker.states.results import MetricShift, Row, Survey


def with_culprits(survey: Survey, hunts: Iterable[Hunt], until: datetime | None = None) -> Survey:
    """Hunts count if they began by `until`, which is the survey's own time unless given."""
    rows = {(name, row.lane): row for row in survey.rows for name in (*row.former_names, row.check)}
    hunts = [hunt for hunt in hunts if hunt.started_at <= (until or survey.as_of)]
    known = culprits_among(hunts)
    current = [
        replace(culprit, check=row.check)
        for culprit in known
        if (row := rows.get((culprit.check, culprit.lane))) and _still_holds(culprit, row)
    ]
    blamed = {(c.check, c.lane): c.blamed for c in reversed(current) if c.commits}
    incidents = [
        replace(found, blamed=next(filter(None, map(blamed.get, found.checks)), None))
        for found in survey.incidents
    ]
    of_numbers = [h for h in hunts if h.metric and h.verdict in ("culprit", "range") and h.blamed]
    shifts = [_blamed_shift(shift, of_numbers) for shift in survey.shifts]
    return replace(survey, culprits=current, incidents=incidents, shifts=shifts)


def _blamed_shift(shift: MetricShift, hunts: list[Hunt]) -> MetricShift:
    for hunt in sorted(hunts, key=lambda hunt: hunt.started_at, reverse=True):
        is_its_own = (hunt.check, hunt.lane, hunt.metric) == (shift.check, shift.lane, shift.metric)
        if is_its_own and hunt.started_at > shift.started_at and not hunt.seeks_fix:
            return replace(shift, blamed=commit_span(hunt.blamed), hunt=hunt.id, command=None)
    return shift


def _still_holds(culprit: Culprit, row: Row) -> bool:
    """A rate that has changed again since, as after a fix and a relapse, has another cause."""
    has_changed = any(change.started_at > culprit.found_at for change in row.changes)
    shows = any(found.signature == culprit.signature for found in row.signatures)
    return shows and not has_changed and row.state not in ("fixed", "passing", "unknown")
