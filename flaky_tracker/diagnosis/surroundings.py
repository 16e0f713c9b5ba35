"""When the surroundings are the cause of a failure, and when a log only mentions them.

An infra kind takes an attempt out of every failure rate, so each doubt is decided against it.
"""

import re
from collections.abc import Sequence
from typing import Literal

from flaky_tracker.diagnosis.findings import ERROR_LINE, EXPECTATION, SUMS_UP, LogFinding, is_a_bug
from flaky_tracker.diagnosis.lines import Level
from flaky_tracker.diagnosis.rule import Weight
from flaky_tracker.diagnosis.sequel import went_on
from flaky_tracker.records import INFRA_KINDS

# What the caller saw of the program: it exited, a signal killed it, it hung, or it still serves.
ProgramEnd = Literal["exit", "signal", "hang", "serving"]

_WAITING = frozenset({"timeout", "collective"})
_OF_THE_DEVICE = {"illegal_memory_access", "device_assert", "device_error", "platform_detection"}
_LEADS_TO = {
    "download": _WAITING | {"build_error"},
    "ci_runner": _WAITING,
    "port_in_use": _WAITING,
    "disk_full": _WAITING | {"import_error", "weight_loading", "build_error"},
    "hardware": _WAITING | _OF_THE_DEVICE | {"segfault"},
}
# Ordinary lines that may follow a fatal one: the rest of its message, and other processes' output.
_SPARE_AFTER_EXCEPTION, _SPARE_AFTER_ERROR = 30, 8
_BY_A_SIGNAL = re.compile(r"\bKilled\b|\(core dumped\)|Fatal Python error|\bSIG[A-Z]{3,4}\b")
_WAY_ROUND = re.compile(r"(?i)[,;.] (?:(?:re)?trying|falling back)\b")
_SAME_MESSAGE_LINES = 3


def was_overcome(infra: LogFinding) -> bool:
    """Whether the program says what it does instead, or is seen to go on with its work."""
    line = infra.line
    if line.reported or _is_authoritative(infra):
        return False
    if _WAY_ROUND.search(line.text) and went_on(infra.sighting, 0):
        return True
    if line.raised:
        return went_on(infra.sighting, _SPARE_AFTER_EXCEPTION)
    if _is_stated(infra):
        return went_on(infra.sighting, _SPARE_AFTER_ERROR)
    phrases = "|".join(map(re.escape, infra.rule.contains))
    has_sequel = re.search(rf"(?i)(?:{phrases})\S*(?:[,;]| -+) [a-z]", line.text)
    return bool(has_sequel) or went_on(infra.sighting, 0)


def is_the_cause(infra: LogFinding, findings: Sequence[LogFinding], end: ProgramEnd) -> bool:
    """Whether it explains the way the program ended, and every other fault in the log."""
    deaths = [x.number for x in findings if x.rule.weight is Weight.CONSEQUENCE]
    return _explains_end(infra, end) and all(
        _explains(infra, other, deaths) for other in findings if other.kind not in INFRA_KINDS
    )


def _explains_end(infra: LogFinding, end: ProgramEnd) -> bool:
    breaks_anything = _is_authoritative(infra) or (infra.kind == "hardware" and _is_stated(infra))
    if end == "exit" or breaks_anything:
        return True
    if end == "signal":
        return infra.line.text.lstrip().startswith("what():")  # an uncaught C++ exception aborts
    return infra.line.raised and (end == "hang" or infra.kind != "port_in_use")


def _explains(infra: LogFinding, other: LogFinding, deaths: Sequence[int]) -> bool:
    weight, is_later = other.rule.weight, other.number > infra.number
    if other.chain == infra.chain and infra.line.raised:
        return is_later or not is_a_bug(other)  # else it came of cleaning up after that
    if weight is Weight.CONSEQUENCE and not is_a_bug(other):
        by_signal = is_later and _BY_A_SIGNAL.search(other.line.text)
        return not by_signal or _explains_end(infra, "signal")
    if other.line.summary and is_a_bug(other):
        return infra.line.reported and not EXPECTATION.match(other.line.text)
    if weight is Weight.ERROR_LINE:
        is_own = other.number > infra.number + _SAME_MESSAGE_LINES or not _is_stated(infra)
        sums_up = SUMS_UP.search(other.line.text) and not other.line.summary
        return infra.line.raised or not (is_later and is_own) or bool(sums_up)
    if weight in (Weight.EXCEPTION, Weight.CONSEQUENCE):
        was_fatal = any(other.number < death < infra.number for death in deaths)
        if is_later or other.line.reported or was_fatal or not _is_stated(infra):
            return False
        return not is_a_bug(other) or went_on(other.sighting, 0)
    is_another_test = other.line.reported and infra.line.reported
    can_lead_to = other.kind in _LEADS_TO[infra.kind] and _is_stated(infra) and not is_another_test
    return can_lead_to and (is_later or weight is Weight.VAGUE)


def _is_stated(infra: LogFinding) -> bool:
    """Whether the line reports an error, and does not just hold the words."""
    line = infra.line
    if line.raised or line.level == Level.ERROR or _is_authoritative(infra):
        return True
    return ERROR_LINE.match(line.text.strip()) is not None


def _is_authoritative(infra: LogFinding) -> bool:
    """Whether the driver says so, or a user's own rule."""
    return infra.rule.lowest_level == Level.INFO or "NVRM: " in infra.line.text
