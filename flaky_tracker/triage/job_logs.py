"""What a job's log shows besides its tests' results: a failure before or after them, or no end."""

import re
from collections.abc import Iterator
from pathlib import Path

from flaky_tracker.diagnosis import diagnose_text
from flaky_tracker.importers.buildkite_api import MAX_LOG_CHARACTERS
from flaky_tracker.importers.console import read_console_log
from flaky_tracker.importers.executions import ReportedExecution
from flaky_tracker.importers.paths import detect_format
from flaky_tracker.importers.source import NotResultsError, Output, Source
from flaky_tracker.records import INFRA_KINDS
from nightowl_base.errors import InputError
from nightowl_base.textfile import MIB

_LOG_NAME = re.compile(r"(?P<stem>[^.].*)\.(?:log|txt|out)(?:\.gz)?", re.IGNORECASE)
_TESTS_END = re.compile(
    r"\d+ (?:passed|failed|skipped|errors?|deselected)\b.{0,200} in \d.{0,200}"
    r"|Ran \d+ tests? in \d.*(?:\n.*){0,2}?(?:OK|FAILED).*"
)


def job_logs(path: Path) -> Iterator[Path]:
    """Give a log, or those in a folder. A bundle's logs have been judged already."""
    if path.is_file() and _LOG_NAME.fullmatch(path.name):
        yield path
    elif path.is_dir() and not any((path / own).exists() for own in ("plan.json", "bundles")):
        for inner in sorted(path.iterdir()):
            if not inner.name.startswith(".") and not (inner.is_dir() and inner.is_symlink()):
                yield from job_logs(inner)


def failure_of_job(log: Path, check: str) -> ReportedExecution | None:
    """Take a whole log for one check's, and give its failure if it shows one."""
    if not log.is_file():
        raise InputError("is no file", log)
    text = _text(Source(log, str(log)))
    failure = ReportedExecution(check=check, outcome="failed", output=text)
    return failure if diagnose_text(text) else None


def trouble_outside_tests(log: Path) -> ReportedExecution | None:
    """Give the job's own failure, or `missing` if the log stops among its tests."""
    check = _LOG_NAME.sub(r"\g<stem>", log.name)
    try:
        source = Source(log, str(log))
    except NotResultsError:
        return None
    if detect_format(source) != "console":
        return None
    try:
        outcomes = [execution.outcome for execution in read_console_log(source)]
    except InputError:  # it names no test
        return failure_of_job(log, check)
    *ended, after = _TESTS_END.split(_text(source)[-MIB:])
    if not ended or "= test session starts =" in after:
        is_told = outcomes[-1] in ("failed", "missing")
        why = "its log ends before the tests' summary"
        return None if is_told else ReportedExecution(check=check, outcome="missing", summary=why)
    if not (found := diagnose_text(after)):
        return None
    # After a failed test, the runner and its wrappers only report that.
    is_echo = found.kind in ("unknown", *INFRA_KINDS) or (
        found.kind == "exception" and found.symptom
    )
    if is_echo and "failed" in outcomes:
        return None
    return ReportedExecution(check=check, outcome="failed", output=after)


def _text(source: Source) -> str:
    kept = Output(MAX_LOG_CHARACTERS)
    for chunk in source.chunks():
        kept.add(chunk)
    return kept.text()
