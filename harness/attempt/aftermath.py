"""Look at the engine of a check that found nothing wrong: at its log, and at how it shuts down."""

import signal

from flaky_tracker.diagnosis import diagnose_text, known_fault
from flaky_tracker.records import INFRA_KINDS, Diagnosis
from harness.attempt.failure import Ending, diagnose_log
from harness.checks.context import Context
from harness.engine.server import Server
from harness.process.guarded import describe_exit
from harness.process.tree_watch import CRASH_SIGNALS

# No healthy engine logs these. Others, such as a failed download, it may have got over.
_CRASHES = frozenset({"illegal_memory_access", "device_assert", "segfault", "hardware"})
# A device that is being torn down raises errors too, so these count only before the shutdown.
_WHILE_SERVING = _CRASHES | {"device_error"}


def fault_while_serving(context: Context) -> Ending | None:
    """An error in the log that is no sure fault becomes a note."""
    evidence = context.evidence
    found = diagnose_log(evidence, "engine")
    if found and found.kind in _WHILE_SERVING:
        return _ending(found, "the engine logged it, though it answered every request")
    if found and not evidence.engine_written_off:
        evidence.notes.append(f"The engine's log has an error at line {found.line}: {found.title}")
    return None


def crash_at_shutdown(context: Context, server: Server) -> Ending | None:
    """Call it once the server is stopped. Ending by Nightowl's own signals is no crash."""
    if context.evidence.engine_written_off:
        return None
    found = diagnose_log(context.evidence, "engine")
    if found and found.kind in _CRASHES:
        return _ending(found, "the engine crashed as it shut down")
    status = server.process.exit_status or 0
    number = -status if status < 0 else status - 128  # the second is how a shell reports a signal
    if number not in CRASH_SIGNALS:
        return None
    title = f"the engine {describe_exit(-number)} as it shut down"
    segfault = diagnose_text("Segmentation fault") if number == signal.SIGSEGV else None
    return Ending("failed", title, segfault or known_fault("unknown", title))


def _ending(found: Diagnosis, circumstance: str) -> Ending:
    message = f"{found.title}; {circumstance}"
    return Ending("infra" if found.kind in INFRA_KINDS else "failed", message, found)
