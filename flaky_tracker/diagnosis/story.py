"""Follow a log in order, keeping the few findings that could turn out to be the cause."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from flaky_tracker.diagnosis.device_rules import DEVICE_RULES, KV_CACHE_TOO_SMALL
from flaky_tracker.diagnosis.download_rules import is_more_precise
from flaky_tracker.diagnosis.findings import (
    ALARM_PHRASES,
    CARRIES_ON,
    CRASH_KINDS,
    UNKNOWN_EXCEPTION,
    LogFinding,
    describe,
    fitting_rule,
)
from flaky_tracker.diagnosis.host_rules import (
    CONSEQUENCES,
    ENGINE_DEATH,
    HOST_RULES,
    RELAYED_EXCEPTION,
)
from flaky_tracker.diagnosis.kernels import REPORT_LINES, REPORT_PHRASES, blamed_kernel
from flaky_tracker.diagnosis.lines import Level, Line, parse_line, plainly_harmless
from flaky_tracker.diagnosis.ranking import NAMED, RETRIED_KINDS, choose_cause
from flaky_tracker.diagnosis.rule import HARMLESS, Rule, Weight
from flaky_tracker.diagnosis.scanning import Matcher, RuleMatch
from flaky_tracker.records import Diagnosis

_KERNEL_KINDS = frozenset({"illegal_memory_access", "device_assert", "device_error"})
_START_UP_KINDS = RETRIED_KINDS | {"import_error", "disk_full", "timeout"}
# The longest exception message that is read as one: the Hub's and Ray's run to about ten lines.
_MESSAGE_LINES = 12

_CHAINED = ("During handling of the above exception", "was the direct cause of the following")
_NEVER_FATAL = re.compile(r"Exception ignored|--- Logging error ---")
_RETRYING = re.compile(r"(?i)\bretrying\b|will retry|trying again|falling back")
_ROUTINE_AT_SHUTDOWN = re.compile(r"died unexpectedly|CancelledError")
_WENT_WRONG = re.compile(r"(?i)error|exception|fail|could not|cannot|unable")
_OWN_EXCEPTION = re.compile(r"(?!KeyboardInterrupt|SystemExit)(?:\w+\.)*[A-Z]\w+(?:: |$)")
_ALL_PASSED = re.compile(rb"\d+ passed(?:, \d+ (?:skip|desel|x|warn|rerun)\w*)* in \d")

# A story keeps one finding for each weight and kind, so its memory is bounded.
_EXCEPTION, _ERROR_LINE = (Weight.EXCEPTION, "unknown"), (Weight.ERROR_LINE, "unknown")
_DEATH = (Weight.CONSEQUENCE, "engine")


class Story:
    """Takes a log's sightings one by one; `diagnosis` then names the cause."""

    def __init__(self, table: "RuleTable", *, known_error: bool = False) -> None:
        self._table = table
        self._known_error = known_error
        self._findings: dict[tuple[Weight, str], LogFinding] = {}
        self._open_exception: LogFinding | None = None  # its chain may yet name a known fault
        self._exception_was_fatal = False  # then later ones are its aftermath
        self._chain = 0
        self._explained_chain = -1
        self._last_raised = -_MESSAGE_LINES
        self._chained = False
        self._excuse: str | None = None  # the line that introduced the current traceback
        self._session_start = 0
        self._stopping = False
        self._on_cpu = False
        self._crashed = False
        self._kernel: str | None = None

    def read(self, sighting: RuleMatch) -> None:
        matched = sighting.matched
        if self._crashed:  # nothing later can outrank it, but its kernel may yet be named
            if _KERNEL_REPORT in matched:
                self._kernel_report(sighting)
            return
        if not matched.isdisjoint(_EVENT_INDEXES):
            for index in matched & _EVENT_INDEXES:
                _EVENTS[index][0](self, sighting)
            if matched <= _EVENT_INDEXES:
                return
        raw = sighting.raw
        if matched.isdisjoint(self._table.in_quiet_lines) and plainly_harmless(raw):
            return
        line = parse_line(raw)
        rules = self._table.rules_at(matched)
        rule = fitting_rule(rules, line, sighting, known_error=self._known_error)
        if rule is None or rule.kind == HARMLESS:
            return
        # A wrapper may quote a whole traceback, and so its cause, on one line.
        if rule.weight in NAMED or matched.isdisjoint(_TRACEBACK_FRAMING):
            self._weigh(rule, line, sighting)

    def diagnosis(self) -> Diagnosis | None:
        self._close_chain()
        cause = choose_cause(sorted(self._findings.values(), key=lambda found: found.number))
        if cause is None:
            return None
        return describe(cause, self._kernel if cause.kind in _KERNEL_KINDS else None)

    def _weigh(self, rule: Rule, line: Line, sighting: RuleMatch) -> None:
        number, raised = sighting.line_number, line.raised
        in_message = number - self._last_raised <= _MESSAGE_LINES
        if not self._chained if raised else not in_message:
            self._close_chain()
        if raised:
            self._chained, self._last_raised = False, number
        if rule.kind not in CRASH_KINDS and self._was_survived(line, sighting, in_message):
            return
        if self._on_cpu and rule.title == KV_CACHE_TOO_SMALL:
            rule = replace(rule, kind="host_out_of_memory")
        finding = LogFinding(rule, line, sighting, number, self._chain)
        if rule is RELAYED_EXCEPTION:
            self._open_exception = None if _EXCEPTION in self._findings else finding
        elif rule.weight is Weight.EXCEPTION:
            if self._chain != self._explained_chain:
                self._open_exception = finding
        elif rule.weight is Weight.ERROR_LINE:
            self._keep_error_line(finding, in_message)
        elif rule is ENGINE_DEATH:
            # vLLM announces a death above the traceback of its cause; the wrappers come below.
            self._close_chain()
            if raised or "died" in line.text:
                self._exception_was_fatal = _EXCEPTION in self._findings
            self._findings.setdefault(_DEATH, finding)
        else:
            first = self._findings.setdefault((rule.weight, rule.kind), finding)
            if first.chain == self._chain and is_more_precise(rule, first.rule):
                self._findings[rule.weight, rule.kind] = finding
            if rule.weight is not Weight.CONSEQUENCE:
                self._open_exception, self._explained_chain = None, self._chain
                self._crashed = rule.weight is Weight.SPECIFIC and rule.kind in CRASH_KINDS

    def _keep_error_line(self, finding: LogFinding, in_message: bool) -> None:
        """The last one, unless it only sums up or follows from the one before."""
        sums_up = re.search(r"(?i)^(?:=|make|FAILED)|\bexit(?:ed)?\b", finding.line.text)
        follows = sums_up or in_message or _DEATH in self._findings
        if _ERROR_LINE not in self._findings or not follows:
            self._findings[_ERROR_LINE] = finding

    def _close_chain(self) -> None:
        """Keep the last unknown exception, but none after the one that killed the engine."""
        settled = self._exception_was_fatal and _EXCEPTION in self._findings
        if self._open_exception and not settled:
            self._findings[_EXCEPTION] = self._open_exception
            self._exception_was_fatal = _DEATH in self._findings
        self._open_exception = None
        self._chain += 1

    def _was_survived(self, line: Line, sighting: RuleMatch, in_message: bool) -> bool:
        if self._stopping and _ROUTINE_AT_SHUTDOWN.search(line.text):
            return True
        below = sighting.after(3)
        following = [raw for raw in below[:2] if raw.strip()]
        if line.reported or any(phrase.encode() in raw for phrase in _CHAINED for raw in below):
            return False  # the chain's last exception decides for all of it
        survived = bool(following and _RETRYING.search(following[0].decode(errors="replace")))
        if self._excuse and (line.raised or in_message):
            # A warning may also stand by chance above the traceback that ends the program.
            goes_on = any(parse_line(raw).level < Level.UNSTATED for raw in following)
            survived = survived or goes_on or _NEVER_FATAL.search(self._excuse) is not None
            self._excuse = None
        if survived:
            self._forget(lambda found: found.chain == self._chain)
        return survived

    def _forget(self, is_over: Callable[[LogFinding], bool]) -> None:
        if self._open_exception and is_over(self._open_exception):
            self._open_exception = None
        self._findings = {
            key: found
            for key, found in self._findings.items()
            if found.kind in CRASH_KINDS or not is_over(found)
        }

    def _traceback(self, sighting: RuleMatch) -> None:
        if plainly_harmless(sighting.raw):
            return
        if not self._chained:
            above = b"".join(sighting.before(1)).decode(errors="replace")
            tolerated = CARRIES_ON.search(above) and _WENT_WRONG.search(above)
            self._excuse = above if tolerated or _NEVER_FATAL.search(above) else None
        # An exception class may have any name, and then the matcher does not find its line.
        for below in sighting.following():
            line = parse_line(below.raw)
            if not line.text.startswith(" "):
                unseen = not line.raised and line.level > Level.WARNING
                if unseen and _OWN_EXCEPTION.match(line.text):
                    self._weigh(UNKNOWN_EXCEPTION, line._replace(raised=True), below)
                return
            if "Traceback (" in line.text:
                return

    def _chain_link(self, sighting: RuleMatch) -> None:
        self._chained = not plainly_harmless(sighting.raw)

    def _serving(self, _: RuleMatch) -> None:
        """The engine is at work, so whatever had troubled its start was overcome."""
        self._stopping = False
        if not self._findings and not self._open_exception:
            return
        restarted = any(found.kind in RETRIED_KINDS for found in self._findings.values())
        if restarted or _DEATH not in self._findings:
            overcome = _START_UP_KINDS | {"unknown"}
            self._forget(lambda found: found.kind in overcome and not found.line.reported)

    def _finished(self, sighting: RuleMatch) -> None:
        self._serving(sighting)
        self._stopping = True

    def _shutdown(self, sighting: RuleMatch) -> None:
        self._stopping = self._stopping or b"died" not in sighting.raw

    def _test_session(self, sighting: RuleMatch) -> None:
        self._session_start = sighting.line_number

    def _test_summary(self, sighting: RuleMatch) -> None:
        """Tests provoke errors on purpose; if all of them passed, those were expected."""
        summary = parse_line(sighting.raw).text.strip("= ").encode()
        if _ALL_PASSED.match(summary):
            death = self._findings.get(_DEATH)
            # An engine can die in the middle of an evaluation that still passes.
            if not (death and "EngineCore encountered a fatal" in death.line.text):
                self._forget(lambda found: found.number > self._session_start)
        if re.match(rb"\d+ \w+.* in \d", summary):
            self._session_start = sighting.line_number

    def _cpu_platform(self, _: RuleMatch) -> None:
        self._on_cpu = True

    def _kernel_report(self, sighting: RuleMatch) -> None:
        if self._kernel is None:
            report = (parse_line(raw).text for raw in sighting.after(REPORT_LINES))
            self._kernel = blamed_kernel(report)


# Lines that are no faults, but change what the lines around them mean.
_EVENTS: tuple[tuple[Callable[[Story, RuleMatch], None], tuple[str, ...]], ...] = (
    (Story._kernel_report, REPORT_PHRASES),
    (Story._traceback, ("Traceback (most recent call last)",)),
    (Story._chain_link, _CHAINED),
    (Story._serving, ("Application startup complete", "is fired up", '" 400 Bad Request')),
    (Story._finished, ("Processed prompts: 100%",)),
    (Story._shutdown, ("Shutting down", "Application shutdown", "Shutdown initiated", "SIGTERM")),
    (Story._test_session, ("test session starts",)),
    (Story._test_summary, (" passed in ", " passed, ", " failed in ")),
    (Story._cpu_platform, ("device_config=cpu", "detected platform cpu")),
)
_EVENT_INDEXES = frozenset(range(len(_EVENTS)))
_KERNEL_REPORT = 0
_TRACEBACK_FRAMING = frozenset({1, 2})


class RuleTable:
    """The user's rules, then the built-in ones, compiled into one matcher."""

    def __init__(self, user_rules: Sequence[Rule]) -> None:
        rules = (*user_rules, *DEVICE_RULES, *HOST_RULES, *CONSEQUENCES)
        self._rules = dict(enumerate(rules, len(_EVENTS)))
        self.matcher = Matcher(
            [*(phrases for _, phrases in _EVENTS), *(x.contains for x in rules), ALARM_PHRASES]
        )
        self.in_quiet_lines = frozenset(
            index for index, rule in self._rules.items() if rule.lowest_level < Level.UNSTATED
        )

    def rules_at(self, indexes: frozenset[int]) -> list[Rule]:
        return [self._rules[index] for index in sorted(indexes) if index in self._rules]
