"""Which of a log's findings is the cause. docs/diagnosis.md gives the order in words."""

from collections.abc import Sequence

from flaky_tracker.diagnosis.findings import LogFinding
from flaky_tracker.diagnosis.host_rules import ENGINE_DEATH
from flaky_tracker.diagnosis.rule import Weight
from flaky_tracker.records import INFRA_KINDS

# Programs retry after these and go on.
RETRIED_KINDS = frozenset({"download", "port_in_use"})
# A full disk breaks imports, checkpoints and collectives, but explains none of these.
_NOT_FROM_THE_DISK = frozenset({"illegal_memory_access", "device_assert", "out_of_memory"})
# What a model that did not arrive, or a port that did not open, leads to.
_FROM_A_FAILED_START = INFRA_KINDS | {"timeout", "collective"}
NAMED = (Weight.SPECIFIC, Weight.VAGUE)


def choose_cause(findings: Sequence[LogFinding]) -> LogFinding | None:
    """`findings` come in the log's order."""
    standing = [finding for finding in findings if not _hides_a_failure(finding, findings)]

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
    if vague and vague.kind == "accuracy" and any(x.rule is ENGINE_DEATH for x in findings):
        return exception or consequence  # the engine died, so the score means nothing
    error = first(Weight.ERROR_LINE)
    if error and consequence and error.number < consequence.number and not error.line.summary:
        consequence = error
    return vague or exception or consequence or error


def _hides_a_failure(infra: LogFinding, findings: Sequence[LogFinding]) -> bool:
    """An infra kind takes the attempt out of every rate, so a fault it cannot explain wins."""
    others = [other for other in findings if other.chain != infra.chain]
    if infra.kind == "disk_full":
        return any(other.kind in _NOT_FROM_THE_DISK for other in others)
    if infra.kind not in RETRIED_KINDS:
        return False
    deaths = [x.number for x in findings if x.rule.weight is Weight.CONSEQUENCE]
    for other in others:
        if other.rule.weight is Weight.EXCEPTION:
            was_fatal = any(other.number < death < infra.number for death in deaths)
            if other.number > infra.number or other.line.reported or was_fatal:
                return True
        elif other.kind not in _FROM_A_FAILED_START and other.rule.weight in NAMED:
            return True
    return False
