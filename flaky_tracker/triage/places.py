"""Where a failure happened. Two failures that share only a symptom must also share that."""

import re

from flaky_tracker.diagnosis.stacks import innermost_own_frame
from flaky_tracker.other_faults import diagnosed_log, failed_tests
from flaky_tracker.records import Attempt
from flaky_tracker.store import Store

_TEST = re.compile(r"\.py::(?P<name>[^\s\[]{1,500}(?:\[\S{0,500}\])?)")
_FRAME_LINES = 80


def places_of(attempt: Attempt, store: Store) -> set[str]:
    """Name the tests that failed, else the one that was running, else the frame that raised."""
    if "::" in attempt.check:
        return {"this test"}
    found = attempt.diagnosis
    if found is None or found.line is None:
        return set()
    log = diagnosed_log(attempt, store)
    lines = (log or found.excerpt).split("\n")
    above = lines[: found.line - (0 if log else (found.excerpt_start or 1) - 1)]
    if failed := failed_tests(log or found.excerpt):
        return failed
    if running := next(filter(None, map(_TEST.search, reversed(above))), None):
        return {running["name"].replace("::", ".")}  # as a heading has it
    return set(filter(None, [innermost_own_frame(above[-_FRAME_LINES:])]))
