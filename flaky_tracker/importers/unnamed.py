"""Failures of a test run that none of its tests carries. Without them it would read as passes."""

from collections import deque

from flaky_tracker.diagnosis import diagnose_text
from flaky_tracker.importers.executions import ReportedExecution, digest
from flaky_tracker.importers.times import time_of_stamp

CHECK = "the test run"
_KEPT_LINES = 300  # enough for a crash and its threads' stacks


class Aftermath:
    """The end of what a run printed since its latest result."""

    def __init__(self) -> None:
        self.lines: deque[str] = deque(maxlen=_KEPT_LINES)

    def shows_a_fault(self) -> bool:
        found = diagnose_text("\n".join(self.lines)) if self.lines else None
        return found is not None and found.line is not None

    def failure(self, why: str, stamp: str | None, run: str) -> ReportedExecution:
        """Make the run's failure. `run` tells it from other runs that have no time."""
        started_at = time_of_stamp(stamp)
        return ReportedExecution(
            check=CHECK,
            outcome="failed",
            started_at=started_at,
            fingerprint="" if started_at else digest(run),
            summary=why,
            output="\n".join(self.lines),
            fallback_title=why,
        )
