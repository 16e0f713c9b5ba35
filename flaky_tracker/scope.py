"""Which attempts count toward states."""

import os
from typing import NamedTuple

from flaky_tracker.records import Attempt

COUNTED_PURPOSES = frozenset({"nightly", "run", "eval", "import", "repro"})
DEFAULT_BRANCHES = ("main", "master")


class Origin(NamedTuple):
    """Why an attempt ran, and on what line of development."""

    purpose: str
    branch: str | None
    pull_request: str | None
    modified: bool

    @classmethod
    def of(cls, attempt: Attempt) -> "Origin":
        return cls(attempt.purpose, attempt.branch, attempt.pull_request, attempt.modified)


def tracked_branches(given: str | None = None) -> tuple[str, ...]:
    """`--branch`, else `NIGHTOWL_BRANCH`, else main and master."""
    branch = given or os.environ.get("NIGHTOWL_BRANCH")
    return (branch.removeprefix("refs/heads/"),) if branch else DEFAULT_BRANCHES


def reason_left_out(origin: Origin, branches: tuple[str, ...]) -> str | None:
    """None for an attempt that counts."""
    if origin.purpose not in COUNTED_PURPOSES:
        return "hunts"
    if origin.modified:
        return "modified_repros"
    if origin.pull_request:
        return "pull_requests"
    if origin.branch and origin.branch.removeprefix("refs/heads/") not in branches:
        return "other_branches"
    return None
