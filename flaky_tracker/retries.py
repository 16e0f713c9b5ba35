"""A pipeline runs an `infra` attempt again. The retry is a new attempt, named after the first."""

import re
from collections.abc import Collection

from flaky_tracker.records import Attempt

# The last part is that of a `pytest` check's case.
_ID = re.compile(r"(?P<planned>[0-9a-f]{16})(?:\.retry(?P<number>\d{1,4}))?(?:-\w+)?")


def retry_id(planned_id: str, number: int) -> str:
    """Number 0 is the first try."""
    return f"{planned_id}.retry{number}" if number else planned_id


def retried(attempts: Collection[Attempt]) -> set[str]:
    """The ids of the `infra` attempts whose retry is recorded, so that they leave no gap."""
    recorded = {attempt.id for attempt in attempts if attempt.outcome != "missing"}
    return {
        attempt.id
        for attempt in attempts
        if attempt.outcome == "infra"
        and (parts := _ID.fullmatch(attempt.id))
        and retry_id(parts["planned"], int(parts["number"] or 0) + 1) in recorded
    }
