"""Which of a log's findings is the cause.

The first of these wins:

- The earliest line that names a specific fault. A crash on the way out yields to what had already
  killed the engine.
- A vague fault that others also bring about: a time-out, an NCCL error, a failed cuBLAS call, low
  accuracy. It yields to an earlier exception that killed the engine, and low accuracy yields to any
  death of the engine.
- The exception that killed the engine, or else the last one. One that was raised `from` another, or
  in cleaning up after it, yields to that one.
- An exception outside its traceback, or the first of the last run of error lines.
- A wrapper, which only says that something else failed, such as `EngineDeadError`.

These are no failures: INFO and WARNING lines, test names, source code in tracebacks, quoted
settings, errors followed by a retry, start-up errors of an engine that went on to serve, errors
within a pytest session that passed, and the noise of a clean shutdown. An illegal memory access
counts even as a warning, and no later success excuses a crash.

An infra kind takes an attempt out of the failure rates, so all of these must hold for it:

- The program stopped there. It did not go on with its work, and no test merely compared the words.
- It explains every other fault in the log. A later exception or assertion outranks it.
- It explains the end that a run saw. A taken port or a full disk explains no death by a signal, and
  a hang only if it was raised. A hardware fault that is reported as an error explains any end.
"""

from collections.abc import Sequence

from flaky_tracker.diagnosis.findings import QUOTED_EXCEPTION, SUMS_UP, LogFinding
from flaky_tracker.diagnosis.rule import Weight
from flaky_tracker.diagnosis.shortlist import is_death
from flaky_tracker.diagnosis.surroundings import ProgramEnd, is_the_cause
from flaky_tracker.records import INFRA_KINDS

# Programs retry after these and go on.
RETRIED_KINDS = frozenset({"download", "port_in_use"})
NAMED = (Weight.SPECIFIC, Weight.VAGUE)


def first_cause(findings: Sequence[LogFinding], end: ProgramEnd) -> LogFinding | None:
    """As `choose_cause`, but look behind a crash on the way out, and behind a wrapper."""
    cause = choose_cause(findings, end)
    if cause and cause.kind in ("segfault", "exception"):
        earlier = [found for found in findings if found.number < cause.number]
        was_dying = any(is_death(x.rule) or x.kind.startswith("device_") for x in earlier)
        before = choose_cause(earlier, "signal") if was_dying else None
        return before if before and before.rule.weight in (*NAMED, Weight.EXCEPTION) else cause
    if cause and cause.rule.weight is Weight.CONSEQUENCE:
        for error in (found for found in findings if found.rule.weight is Weight.ERROR_LINE):
            of_the_build = cause.kind == "build_error" and not SUMS_UP.search(error.line.text)
            if error.rule is QUOTED_EXCEPTION or of_the_build:
                return error
    return cause


def choose_cause(findings: Sequence[LogFinding], end: ProgramEnd = "exit") -> LogFinding | None:
    """`findings` come in the log's order."""
    standing = [x for x in findings if x.kind not in INFRA_KINDS or is_the_cause(x, findings, end)]

    def first(weight: Weight) -> LogFinding | None:
        return next((finding for finding in standing if finding.rule.weight is weight), None)

    specific, vague = first(Weight.SPECIFIC), first(Weight.VAGUE)
    exception, consequence = first(Weight.EXCEPTION), first(Weight.CONSEQUENCE)
    if specific:
        # A process whose device has failed often crashes on its way out.
        on_exit = vague and vague.kind.startswith("device_") and specific.kind == "segfault"
        return vague if on_exit and vague and vague.number < specific.number else specific
    if vague and exception and exception.number < vague.number:
        brought_it_about = consequence is not None or vague.kind == "collective"
        return exception if brought_it_about else vague
    if vague and vague.kind == "accuracy" and any(is_death(x.rule) for x in findings):
        return exception or consequence  # the engine died, so the score means nothing
    error = first(Weight.ERROR_LINE)
    if error and consequence and error.number < consequence.number and not error.line.summary:
        consequence = consequence if SUMS_UP.search(error.line.text) else error
    return vague or exception or consequence or error
