"""Several lanes' comparisons of the same two commits, as one table."""

from collections.abc import Iterable, Sequence

from flaky_tracker.hunts import ComparisonRow, Hunt, LaneCheck
from harness.hunt.comparing.rows import missing_row


def comparisons_of(hunts: Iterable[Hunt], before: str, after: str) -> list[Hunt]:
    """Those that have answered for the commits that begin so, the latest answer last."""
    answered = [
        hunt
        for hunt in hunts
        if hunt.rows
        and len(hunt.commits) == 2
        and hunt.commits[0].commit.startswith(before)
        and hunt.commits[1].commit.startswith(after)
    ]
    return sorted(answered, key=lambda hunt: hunt.updated_at.timestamp())


def merge(comparisons: Sequence[Hunt], due: Iterable[LaneCheck]) -> list[ComparisonRow]:
    """The latest rows for each lane and check that was due."""
    latest: dict[LaneCheck, list[ComparisonRow]] = {}
    for comparison in comparisons:
        own: dict[LaneCheck, list[ComparisonRow]] = {}
        for row in comparison.rows:
            own.setdefault((row.lane, row.check), []).append(row)
        latest |= own
    return [
        row
        for lane, check in sorted(dict.fromkeys(due), key=lambda each: each[0])
        for row in latest.get((lane, check)) or [missing_row(lane, check, "it did not run")]
    ]
