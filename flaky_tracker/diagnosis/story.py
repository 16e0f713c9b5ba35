"""Follow a log in order, keeping the few findings that could turn out to be the cause."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import msgspec

from flaky_tracker.diagnosis import UNSEEN
from flaky_tracker.diagnosis.device_rules import KV_CACHE_TOO_SMALL
from flaky_tracker.diagnosis.findings import (
    CARRIES_ON,
    CRASH_KINDS,
    EXPECTATION,
    UNKNOWN_ERROR,
    UNKNOWN_EXCEPTION,
    LogFinding,
    describe,
    fitting_rule,
    unmarked_failure,
)
from flaky_tracker.diagnosis.host_rules import ENGINE_DEATH
from flaky_tracker.diagnosis.identity import identify
from flaky_tracker.diagnosis.kernels import REPORT_LINES, blamed_kernel
from flaky_tracker.diagnosis.lines import Level, Line, parse_line, plainly_harmless
from flaky_tracker.diagnosis.program_rules import LAST_NATIVE_WORDS
from flaky_tracker.diagnosis.ranking import NAMED, RETRIED_KINDS, choose_cause, first_cause
from flaky_tracker.diagnosis.rule import HARMLESS, Rule
from flaky_tracker.diagnosis.scanning import RuleMatch
from flaky_tracker.diagnosis.shortlist import Shortlist, is_death
from flaky_tracker.diagnosis.signatures import normalise_as_released
from flaky_tracker.diagnosis.stacks import crash_site, is_cleaning_up, said_before_aborting
from flaky_tracker.diagnosis.surroundings import ProgramEnd, was_overcome
from flaky_tracker.diagnosis.table import CHAIN_PHRASES, EVENTS, RuleTable, event_indexes
from flaky_tracker.records import INFRA_KINDS, Diagnosis

_EVENT_NAMES, _EVENT_INDEXES = list(EVENTS), event_indexes(*EVENTS)
_OF_A_CRASH = event_indexes("kernel_report", "crashing_thread")
_TRACEBACK_FRAMING = event_indexes("traceback", "chain_link")
_KERNEL_KINDS = frozenset({"illegal_memory_access", "device_assert", "device_error"})
_START_UP_KINDS = RETRIED_KINDS | {"import_error", "disk_full", "timeout", "build_error"}
# The longest exception message that is read as one: the Hub's and Ray's run to about ten lines.
_MESSAGE_LINES = 12

_NEVER_FATAL = re.compile(r"Exception ignored|--- Logging error ---")
_RETRYING = re.compile(r"(?i)\bretrying\b|will retry|trying again|falling back")
_ROUTINE_AT_SHUTDOWN = re.compile(r"died unexpectedly|CancelledError")
_WENT_WRONG = re.compile(r"(?i)error|exception|fail|could not|cannot|unable")
_OWN_EXCEPTION = re.compile(r"(?!KeyboardInterrupt|SystemExit)(?:\w+\.)*[A-Z]\w+(?:: |$)")
_ALL_PASSED = re.compile(rb"\d+ passed(?:, \d+ (?:skip|desel|x|warn|rerun)\w*)* in \d")


class Story:
    """Takes a log's sightings one by one; `diagnosis` then names the cause."""

    def __init__(self, table: RuleTable, *, known_error: bool = False) -> None:
        self._table = table
        self._known_error = known_error
        self._shortlist, self._released = Shortlist(), Shortlist(as_released=True)
        self.lines_parsed = 0
        self._chain = 0
        self._last_raised = -_MESSAGE_LINES
        self._chained: Literal["from", "while handling"] | None = None  # of the next exception
        self._in_assertion = False  # the last exception was one
        self._in_thread = False  # the current traceback ended a thread, and not the program
        self._excuse: str | None = None  # the line that introduced the current traceback
        self._session_start = 0
        self._stopping = False
        self._on_cpu = False
        self._kernel: str | None = None
        self._crash_site: str | None = None

    def read(self, sighting: RuleMatch) -> None:
        matched = sighting.matched
        if self._shortlist.crashed:  # its kernel or its stack may yet be named
            matched &= _OF_A_CRASH
        if not matched.isdisjoint(_EVENT_INDEXES):
            self.lines_parsed += 1
            for index in matched & _EVENT_INDEXES:
                getattr(self, f"_{_EVENT_NAMES[index]}")(sighting)
        if matched <= _EVENT_INDEXES:
            return
        raw = sighting.raw
        if matched.isdisjoint(self._table.in_quiet_lines) and plainly_harmless(raw):
            return
        self.lines_parsed += 1
        line, rules = parse_line(raw), self._table.rules_at(matched)
        rule = released = fitting_rule(rules, line, sighting, known_error=self._known_error)
        if line.later or (rule and rule.later):
            rules, as_read = [x for x in rules if not x.later], parse_line(raw, as_released=True)
            released = fitting_rule(rules, as_read, sighting, known_error=self._known_error)
        rule = unmarked_failure(rule, line, sighting)
        if rule is None or rule.kind == HARMLESS:
            return
        # A wrapper may quote a whole traceback, and so its cause, on one line.
        if not matched.isdisjoint(_TRACEBACK_FRAMING) and rule.weight not in NAMED:
            if not is_death(rule):
                return
            released = None
        self._weigh(rule, released, line, sighting)

    def diagnosis(self, end: ProgramEnd = "exit") -> Diagnosis | None:
        self._close_chain()
        findings = self._shortlist.in_order()
        if (cause := first_cause(findings, end)) is None:
            return None
        died = self._shortlist.death is not None
        found = identify(cause, self._kernel_of(cause), self._crash_site, engine_died=died)
        in_a_build = found.kind == "exception" and any(x.kind == "build_error" for x in findings)
        kind = "build_error" if in_a_build else found.kind
        formerly = {self._former_signature(end)} - {found.signature, None}
        return msgspec.structs.replace(found, kind=kind, formerly=tuple(formerly))

    def _kernel_of(self, cause: LogFinding) -> str | None:
        return self._kernel if cause.kind in _KERNEL_KINDS else None

    def _former_signature(self, end: ProgramEnd) -> str | None:
        cause = choose_cause(self._released.in_order(), end)
        if cause is None:
            return UNSEEN
        if cause.kind in INFRA_KINDS:
            return None  # it was in no failure rate, so it has no history to keep
        return describe(cause, self._kernel_of(cause), normalise_as_released).signature

    def _weigh(self, rule: Rule, released: Rule | None, line: Line, sighting: RuleMatch) -> None:
        number, raised = sighting.line_number, line.raised
        in_message = number - self._last_raised <= _MESSAGE_LINES
        wraps = bool(raised and self._chained) and (
            self._chained == "from" or is_cleaning_up(sighting)
        )
        if not self._chained if raised else not in_message:
            self._close_chain()
        if raised:
            self._chained, self._last_raised = None, number
            self._in_assertion = EXPECTATION.match(line.text.strip()) is not None
        if rule.kind not in CRASH_KINDS and self._was_survived(line, sighting, in_message):
            return
        if self._on_cpu and rule.title == KV_CACHE_TOO_SMALL:
            rule = released = replace(rule, kind="host_out_of_memory")
        finding = LogFinding(rule, line, sighting, number, self._chain, wraps)
        if rule.kind in INFRA_KINDS and self._is_no_cause(finding, in_message):
            if not raised and line.level < Level.ERROR:
                return
            finding.rule = released = UNKNOWN_EXCEPTION if raised else UNKNOWN_ERROR
        self._shortlist.add(finding, in_message)
        if released:
            line = parse_line(sighting.raw, as_released=True) if line.later else line
            self._released.add(
                LogFinding(released, line, sighting, number, self._chain), in_message
            )
        self._chain += rule is ENGINE_DEATH

    def _is_no_cause(self, infra: LogFinding, in_message: bool) -> bool:
        """Whether it is a value that a test compared, ended only a thread, or was got over."""
        line = infra.line
        if self._in_assertion and not line.raised and (in_message or line.reported):
            return True
        in_thread = line.raised and self._in_thread and infra.kind not in CRASH_KINDS
        return in_thread or was_overcome(infra)

    def _close_chain(self) -> None:
        self._shortlist.close_chain()
        self._released.close_chain()
        self._chain += 1

    def _forget(self, is_over: Callable[[LogFinding], bool]) -> None:
        self._shortlist.forget(is_over)
        self._released.forget(is_over)

    def _was_survived(self, line: Line, sighting: RuleMatch, in_message: bool) -> bool:
        if self._stopping and _ROUTINE_AT_SHUTDOWN.search(line.text):
            return True
        below = sighting.after(3)
        following = [raw for raw in below[:2] if raw.strip()]
        if line.reported or any(
            phrase.encode() in raw for phrase in CHAIN_PHRASES for raw in below
        ):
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

    def _traceback(self, sighting: RuleMatch) -> None:
        if plainly_harmless(sighting.raw):
            return
        if not self._chained:
            above = b"".join(sighting.before(1)).decode(errors="replace")
            self._in_thread = "Exception in thread" in above
            tolerated = CARRIES_ON.search(above) and _WENT_WRONG.search(above)
            self._excuse = above if tolerated or _NEVER_FATAL.search(above) else None
        # An exception class may have any name, and then the matcher does not find its line.
        for below in sighting.following():
            line = parse_line(below.raw)
            if not line.text.startswith(" "):
                unseen = not line.raised and line.level > Level.WARNING
                if unseen and _OWN_EXCEPTION.match(line.text):
                    raised = line._replace(raised=True)
                    self._weigh(UNKNOWN_EXCEPTION, UNKNOWN_EXCEPTION, raised, below)
                return
            if "Traceback (" in line.text:
                return

    def _chain_link(self, sighting: RuleMatch) -> None:
        if plainly_harmless(sighting.raw):
            self._chained = None
        else:
            self._chained = "from" if b"direct cause" in sighting.raw else "while handling"

    def _serving(self, _: RuleMatch) -> None:
        """The engine is at work, so whatever had troubled its start was overcome."""
        self._stopping = False
        restarted = any(found.kind in RETRIED_KINDS for found in self._shortlist.in_order())
        if restarted or not self._shortlist.death:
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
            death = self._shortlist.death
            # An engine can die in the middle of an evaluation that still passes.
            if not (death and "EngineCore encountered a fatal" in death.line.text):
                self._forget(lambda found: found.number > self._session_start)
        if re.match(rb"\d+ \w+.* in \d", summary):
            self._session_start = sighting.line_number

    def _cpu_platform(self, _: RuleMatch) -> None:
        self._on_cpu = True

    def _abort(self, sighting: RuleMatch) -> None:
        if not plainly_harmless(sighting.raw) and (said := said_before_aborting(sighting)):
            self._weigh(LAST_NATIVE_WORDS, None, parse_line(said.raw), said)

    def _crashing_thread(self, sighting: RuleMatch) -> None:
        self._crash_site = self._crash_site or crash_site(sighting)

    def _kernel_report(self, sighting: RuleMatch) -> None:
        if self._kernel is None:
            report = (parse_line(raw).text for raw in sighting.after(REPORT_LINES))
            self._kernel = blamed_kernel(report)
