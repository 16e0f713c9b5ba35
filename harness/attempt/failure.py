"""From the way an attempt ended to its outcome and its diagnosis."""

import errno
import signal
from dataclasses import dataclass
from typing import TYPE_CHECKING

from msgspec.structs import replace

from evals.client import RequestError
from flaky_tracker.diagnosis import diagnose_output, diagnose_text, known_fault, or_else
from flaky_tracker.records import INFRA_KINDS, UNNAMED_KINDS, Diagnosis, Outcome
from harness.checks.context import (
    CheckFailedError,
    Evidence,
    NotApplicableError,
    ProcessFailedError,
)
from harness.engine.server import EngineDiedError
from harness.process.signals import a_signal_waits
from nightowl_base.errors import InfraError, InputError

if TYPE_CHECKING:
    from flaky_tracker.diagnosis.surroundings import ProgramEnd

_SEGFAULTS = (-signal.SIGSEGV, 128 + signal.SIGSEGV)  # the second is how a shell reports it
# Not SIGBUS, which is what a full /dev/shm sends.
_FATAL_SIGNALS = (signal.SIGSEGV, signal.SIGABRT, signal.SIGKILL, signal.SIGILL, signal.SIGFPE)


class TimedOutError(Exception):
    def __init__(self, title: str, seconds: float) -> None:
        super().__init__(f"{title} within {seconds:g} s")
        self.title = f"{title} in time"


@dataclass(frozen=True)
class Ending:
    outcome: Outcome
    message: str
    diagnosis: Diagnosis | None = None


# The engine or the command broke, and its log may say why.
BREAKDOWNS = (EngineDiedError, ProcessFailedError, RequestError, TimedOutError)


def judge(error: Exception, evidence: Evidence) -> Ending:
    message = str(error)
    if isinstance(error, NotApplicableError):
        return Ending("skipped", message)
    if isinstance(error, CheckFailedError):
        return Ending("failed", message, known_fault(error.kind, error.title))
    if isinstance(error, BREAKDOWNS):
        diagnosis = _diagnose_breakdown(error, evidence)
        if diagnosis.log and diagnosis.title.casefold() not in message.casefold():
            message = f"{diagnosis.title}; {message}"
        return Ending("infra" if diagnosis.kind in INFRA_KINDS else "failed", message, diagnosis)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return Ending("infra", message, known_fault("disk_full", "no space left on device"))
    if isinstance(error, InfraError):
        logged = _diagnose_logs(evidence)
        if logged and logged.kind in INFRA_KINDS:
            return Ending("infra", f"{logged.title}; {message}", logged)
        return Ending("infra", message, known_fault(error.kind, message))
    if not isinstance(error, InputError | OSError):
        message = f"Nightowl itself failed: {error!r}"
    return Ending("infra", message, known_fault("unknown", message))


def _diagnose_breakdown(error: Exception, evidence: Evidence) -> Diagnosis:
    """A specific fault in the log, else one that Nightowl saw, else the log's last error."""
    end = _program_end(error)
    logged = _diagnose_logs(evidence, end)
    title = getattr(error, "title", str(error))
    seen = known_fault("timeout" if end == "hang" else "unknown", title, symptom=True)
    if getattr(error, "status", None) in _SEGFAULTS:
        seen = diagnose_text("Segmentation fault") or seen
    elif end == "serving":
        # A server that someone else started has no log here, but may relay its fault.
        relayed = diagnose_text(str(error))
        if relayed and relayed.kind not in INFRA_KINDS | UNNAMED_KINDS:
            seen = or_else(replace(relayed, line=None, excerpt_start=None), seen)
    if logged and logged.kind in UNNAMED_KINDS and seen.kind != "unknown":
        return seen
    return or_else(logged, seen)


def _program_end(error: Exception) -> "ProgramEnd":
    if isinstance(error, TimedOutError) or getattr(error, "timed_out", False):
        return "hang"
    if isinstance(error, RequestError):
        return "serving"
    status = getattr(error, "status", None) or 0
    return "signal" if -status in _FATAL_SIGNALS or status - 128 in _FATAL_SIGNALS else "exit"


def _diagnose_logs(evidence: Evidence, end: "ProgramEnd" = "exit") -> Diagnosis | None:
    names = (name for name, path in evidence.logs.items() if path.suffix == ".log")
    found = filter(None, (diagnose_log(evidence, name, end) for name in names))
    # A named fault of the product in one log outranks the surroundings in another.
    return min(found, key=lambda x: (x.kind in UNNAMED_KINDS, x.kind in INFRA_KINDS), default=None)


def diagnose_log(evidence: Evidence, name: str, end: "ProgramEnd" = "exit") -> Diagnosis | None:
    """The fault in as much of that log as is evidence."""
    path = evidence.logs[name]
    if not path.exists():
        return None
    size = evidence.log_ends.get(name, path.stat().st_size)
    found = diagnose_output(path, size, end, a_signal_waits)
    return found and replace(found, log=name)
