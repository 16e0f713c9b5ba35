"""The few findings of a log that could turn out to be its cause."""

import re
from collections.abc import Callable

from flaky_tracker.diagnosis.download_rules import is_more_precise
from flaky_tracker.diagnosis.findings import (
    CRASH_KINDS,
    QUOTED_EXCEPTION,
    SUMS_UP,
    LogFinding,
    is_a_bug,
)
from flaky_tracker.diagnosis.host_rules import ENGINE_DEATH, RELAYED_EXCEPTION
from flaky_tracker.diagnosis.rule import Rule, Weight
from flaky_tracker.records import INFRA_KINDS

_EXCEPTION, _ERROR_LINE = (Weight.EXCEPTION, "unknown"), (Weight.ERROR_LINE, "unknown")
_DEATH, _FAILED_TEST = (Weight.CONSEQUENCE, "engine"), (Weight.ERROR_LINE, "test")
_RUN_OF_ERRORS = 3  # lines; each caller adds its error below that of the function it called
_LOOK_UP = re.compile(r"(?:\w+\.)*(?:KeyError|LookupError|StopIteration|Empty)\b")


def is_death(rule: Rule) -> bool:
    return rule.weight is Weight.CONSEQUENCE and rule.title == ENGINE_DEATH.title


class Shortlist:
    """Keeps one finding for each weight and kind, so its memory is bounded.

    `as_released` keeps what the first release did, from which a former signature is worked out.
    """

    def __init__(self, *, as_released: bool = False) -> None:
        self._as_released = as_released
        self._last_error_line = -_RUN_OF_ERRORS
        self.crashed = False  # nothing later can outrank what it holds
        self._kept: dict[tuple[Weight, str], LogFinding] = {}
        self._open_exception: LogFinding | None = None  # its chain may yet name a known fault
        self._exception_was_fatal = False  # then later ones are its aftermath
        self._explained_chain = -1

    @property
    def death(self) -> LogFinding | None:
        return self._kept.get(_DEATH)

    def in_order(self) -> list[LogFinding]:
        return sorted(self._kept.values(), key=lambda found: found.number)

    def add(self, finding: LogFinding, in_message: bool) -> None:
        """`in_message`: an exception was raised a few lines above."""
        rule, line = finding.rule, finding.line
        if rule is RELAYED_EXCEPTION:
            self._open_exception = None if _EXCEPTION in self._kept else finding
        elif rule.weight is Weight.EXCEPTION:
            if finding.chain != self._explained_chain and not self._only_wraps(finding):
                self._open_exception = finding
        elif rule.weight is Weight.ERROR_LINE:
            self._keep_error_line(finding, in_message)
        elif is_death(rule):
            # vLLM announces a death above the traceback of its cause; the wrappers come below.
            self.close_chain()
            if line.raised or "died" in line.text:
                self._exception_was_fatal = _EXCEPTION in self._kept
            self._kept.setdefault(_DEATH, finding)
        else:
            self._keep_named(finding)

    def close_chain(self) -> None:
        """Keep the last exception, but none after the one that killed the engine."""
        settled = self._exception_was_fatal and _EXCEPTION in self._kept
        if self._open_exception and not settled:
            earlier = self._kept.get(_EXCEPTION)
            if not (earlier and self._is_repeated(earlier, self._open_exception)):
                self._kept[_EXCEPTION] = self._open_exception
            self._exception_was_fatal = _DEATH in self._kept
        self._open_exception = None

    def forget(self, is_over: Callable[[LogFinding], bool]) -> None:
        if self._open_exception and is_over(self._open_exception):
            self._open_exception = None
        self._kept = {
            key: found
            for key, found in self._kept.items()
            if found.kind in CRASH_KINDS or not is_over(found)
        }

    def _only_wraps(self, finding: LogFinding) -> bool:
        """Whether the exception above is this one's cause, and no mere failed look-up."""
        above = self._open_exception
        if self._as_released or above is None or _LOOK_UP.match(above.line.text.strip()):
            return False
        message = above.line.text.partition(": ")[2]
        return finding.wraps or (" " in message and message in finding.line.text)

    def _is_repeated(self, earlier: LogFinding, later: LogFinding) -> bool:
        """vLLM logs the exception that kills it, and then lets Python print it again."""
        return _DEATH in self._kept and earlier.line.text == later.line.text

    def _keep_named(self, finding: LogFinding) -> None:
        rule, key = finding.rule, (finding.rule.weight, finding.kind)
        first = self._kept.setdefault(key, finding)
        if first.chain == finding.chain:
            replaces = is_more_precise(rule, first.rule)
        else:  # the first may have been harmless; what counts is whether one ended the program
            since = (found for found in self._kept.values() if found.number > first.number)
            was_outlived = any(found.rule.weight is not Weight.CONSEQUENCE for found in since)
            is_weaker = finding.line.raised and not first.line.raised
            replaces = rule.kind in INFRA_KINDS - CRASH_KINDS and (was_outlived or is_weaker)
        if replaces:
            self._kept[key] = finding
        if rule.weight is Weight.CONSEQUENCE:
            return
        if rule.kind not in INFRA_KINDS or self._explains_open_exception(finding):
            self._open_exception, self._explained_chain = None, finding.chain
        self.crashed = rule.weight is Weight.SPECIFIC and rule.kind in CRASH_KINDS - INFRA_KINDS

    def _explains_open_exception(self, infra: LogFinding) -> bool:
        """Whether it was raised for that exception, or goes on with its message."""
        above, line = self._open_exception, infra.line
        if above is None or line.raised:
            return line.raised and not (above and is_a_bug(above))
        goes_on = line.text.startswith(" ") or above.line.text.endswith(":")
        return goes_on and above.line.level == line.level

    def _keep_error_line(self, finding: LogFinding, in_message: bool) -> None:
        """The last one, unless it only sums up or follows from the one before."""
        kept, sums_up = self._kept.get(_ERROR_LINE), SUMS_UP.search(finding.line.text)
        follows = bool(sums_up) or in_message or _DEATH in self._kept
        if kept and not self._as_released:
            in_a_run = finding.number - self._last_error_line <= _RUN_OF_ERRORS
            follows = follows or in_a_run or finding.line.summary
            says_more = finding.rule is QUOTED_EXCEPTION and kept.rule is not QUOTED_EXCEPTION
            if says_more or (SUMS_UP.search(kept.line.text) and not sums_up):
                follows = _DEATH in self._kept and not finding.line.summary and not says_more
        self._last_error_line = finding.number
        if not kept or not follows:
            self._kept[_ERROR_LINE] = finding
        elif finding.line.summary and is_a_bug(finding):
            self._kept.setdefault(_FAILED_TEST, finding)
