"""A pipeline runs an `infra` attempt again. The retry is a new attempt, named after the first."""

import re
from collections.abc import Callable, Collection

from flaky_tracker.records import Attempt

# The last part is that of a `pytest` check's case.
_ID = re.compile(r"(?P<planned>[0-9a-f]{16})(?:\.retry(?P<number>\d{1,4}))?(?:-\w+)?")


def retry_id(planned_id: str, number: int) -> str:
    """Number 0 is the first try."""
    return f"{planned_id}.retry{number}" if number else planned_id


def retried(
    attempts: Collection[Attempt], recorded: Callable[[Collection[str]], set[str]] | None = None
) -> set[str]:
    """The ids of the `infra` attempts whose retry is recorded, so that they leave no gap.

    `recorded` picks the recorded ones among some ids. Without it, only `attempts` are.
    """
    retries = {
        attempt.id: retry_id(parts["planned"], int(parts["number"] or 0) + 1)
        for attempt in attempts
        if attempt.outcome == "infra" and (parts := _ID.fullmatch(attempt.id))
    }
    known = {attempt.id for attempt in attempts if attempt.outcome != "missing"}
    known |= recorded(set(retries.values())) if recorded and retries else set()
    return {first for first, retry in retries.items() if retry in known}
