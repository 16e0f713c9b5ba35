"""Read pytest's or unittest's console output, also from inside a CI job's log.

Colour codes and the prefixes of Buildkite, GitHub and a browser's copy are removed. Each test has
the time of its line, if the CI stamps them. A rerun failure has only what `-s` printed.

- A test without a result is `failed` if the log ends in its crash, and `missing` otherwise.
- Each session is checked against its own summary line, with a warning where the counts differ.
- A crash between tests, pytest's internal error, or a failure that is only counted fails the check
  `the test run`.
- A failed subtest fails its test, even where pytest prints PASSED. PyTorch's `PASSED [0.04s]` is
  read, and unittest's failed `setUpClass` is a check of that name.
"""

import re
from collections.abc import Iterator

from flaky_tracker.importers.console_session import ConsoleSession
from flaky_tracker.importers.executions import ReportedExecution
from flaky_tracker.importers.names import as_typed
from flaky_tracker.importers.source import NotResultsError, Source
from flaky_tracker.importers.unittest_session import UnittestSession

_BUILDKITE_TIME = re.compile(r"\x1b?_bk;t=(\d{13})\x07?")
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\ufeff")
_ISO_TIME = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)?"
# A browser's bar, GitHub's `job TAB step TAB`, and a time, bracketed or bare.
_PREFIX = re.compile(
    rf"(?: *\| )?(?:[^\t]{{1,200}}\t[^\t]{{1,200}}\t(?=\d{{4}}-))?"
    rf"(?:\[({_ISO_TIME})\] ?|({_ISO_TIME})(?: |$))?"
)


def read_console_log(source: Source) -> Iterator[ReportedExecution]:
    found = ran_tests = False
    for session in _sessions(source):
        executions = session.executions()
        ran_tests |= session.is_pytest if isinstance(session, ConsoleSession) else session.is_over
        found = found or bool(executions)
        for warning in session.warnings(executions):
            source.warn(warning)
        yield from executions
    if not ran_tests and not found:
        formats = "JUnit XML, a log of pytest or unittest, a recording, CSV or JSON Lines"
        raise NotResultsError(f"is not {formats}", source.name)
    if not found:
        raise source.error("is a log that names no test; run the tests with -v, or write JUnit XML")


def _sessions(source: Source) -> Iterator[ConsoleSession | UnittestSession]:
    session, unittest = ConsoleSession(), UnittestSession()
    for raw in source.lines():
        line, stamp = _without_prefixes(raw.rstrip())
        if session.is_followed_by(line):
            yield session
            session = ConsoleSession()
        session.read(line, stamp)
        if not session.is_under_way:  # else it is the output of one of pytest's tests
            unittest.read(line, stamp)
        if unittest.is_over:
            yield unittest
            unittest = UnittestSession()
    yield unittest
    yield session


def _without_prefixes(line: str) -> tuple[str, str | None]:
    """The line as pytest wrote it, and the time that the CI system put before it."""
    stamp = None
    if "_bk;" in line and (match := _BUILDKITE_TIME.search(line)):
        stamp, line = match[1], _BUILDKITE_TIME.sub("", line)
    line = as_typed(_ESCAPES.sub("", line))
    prefix = _PREFIX.match(line)
    assert prefix is not None  # every part of it is optional
    return line[prefix.end() :].rstrip(), stamp or prefix[1] or prefix[2]
