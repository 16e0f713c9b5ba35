"""Add to a survey the culprits of the faults that are still there."""

from collections.abc import Iterable

from msgspec.structs import replace

from flaky_tracker.culprits import Culprit, culprits_among
from flaky_tracker.hunts import Hunt
from flaky_tracker.states.results import Row, Survey


def with_culprits(survey: Survey, hunts: Iterable[Hunt]) -> Survey:
    rows = {(name, row.lane): row for row in survey.rows for name in (*row.former_names, row.check)}
    known = culprits_among(hunt for hunt in hunts if hunt.started_at <= survey.as_of)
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
    return replace(survey, culprits=current, incidents=incidents)


def _still_holds(culprit: Culprit, row: Row) -> bool:
    """A rate that has changed again since, as after a fix and a relapse, has another cause."""
    has_changed = any(change.started_at > culprit.found_at for change in row.changes)
    shows = any(found.signature == culprit.signature for found in row.signatures)
    return shows and not has_changed and row.state not in ("fixed", "passing", "unknown")
