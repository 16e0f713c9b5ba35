"""The few findings of a log that could turn out to be its cause."""

import re
from collections.abc import Callable

from flaky_tracker.diagnosis.download_rules import is_more_precise
from flaky_tracker.diagnosis.findings import CRASH_KINDS, LogFinding, is_a_bug
from flaky_tracker.diagnosis.host_rules import ENGINE_DEATH, RELAYED_EXCEPTION
from flaky_tracker.diagnosis.rule import Weight
from flaky_tracker.records import INFRA_KINDS

_EXCEPTION, _ERROR_LINE = (Weight.EXCEPTION, "unknown"), (Weight.ERROR_LINE, "unknown")
_DEATH, _FAILED_TEST = (Weight.CONSEQUENCE, "engine"), (Weight.ERROR_LINE, "test")


class Shortlist:
    """Keeps one finding for each weight and kind, so its memory is bounded."""

    def __init__(self) -> None:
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
            if finding.chain != self._explained_chain:
                self._open_exception = finding
        elif rule.weight is Weight.ERROR_LINE:
            self._keep_error_line(finding, in_message)
        elif rule is ENGINE_DEATH:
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
        sums_up = re.search(r"(?i)^(?:=|make|FAILED)|\bexit(?:ed)?\b", finding.line.text)
        follows = sums_up or in_message or _DEATH in self._kept
        if _ERROR_LINE not in self._kept or not follows:
            self._kept[_ERROR_LINE] = finding
        elif finding.line.summary and is_a_bug(finding):
            self._kept.setdefault(_FAILED_TEST, finding)
