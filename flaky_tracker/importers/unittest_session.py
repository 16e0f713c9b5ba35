"""One run of unittest in a console log: its progress, its tracebacks and its summary."""

import hashlib
import re
from collections import Counter
from dataclasses import dataclass, field

from flaky_tracker.diagnosis import diagnose_text
from flaky_tracker.importers.executions import ReportedExecution
from flaky_tracker.importers.names import shortened
from flaky_tracker.importers.source import Output
from flaky_tracker.importers.times import time_of_stamp
from flaky_tracker.importers.unnamed import Aftermath
from flaky_tracker.records import Outcome

# Since Python 3.11 the brackets repeat the method. What follows them is a subtest's label.
_TEST = r"(?P<method>\w{1,500}) \((?P<owner>\w{1,200}(?:\.\w{1,500}){0,40})\)"
_BEGINS = re.compile(rf"{_TEST}(?: \.\.\.(?: (?P<rest>.*))?)?$")
_SUBTEST = re.compile(rf"  {_TEST} .* \.\.\. (?P<rest>.*)")
_RESULT = re.compile(
    r"(?:^| \.\.\. )(?:(?P<word>ok|FAIL|ERROR|expected failure|unexpected success)"
    r"|skipped ['\"](?P<reason>.*)['\"])$"
)
_TRACEBACK = re.compile(rf"(?P<word>FAIL|ERROR|UNEXPECTED SUCCESS): {_TEST}")
_RAN = re.compile(r"Ran (\d+) tests? in [\d.]+s")
_VERDICT = re.compile(r"(?:OK|FAILED|NO TESTS RAN)(?: \((?P<counts>.*)\))?")
_FIXTURES = ("setUpClass", "tearDownClass", "setUpModule", "tearDownModule")
_OUTCOMES: dict[str | None, Outcome] = {
    "ok": "passed",
    **dict.fromkeys(("FAIL", "ERROR", "unexpected success"), "failed"),
    **dict.fromkeys(("expected failure", None), "skipped"),
}


@dataclass(slots=True)
class _Test:
    check: str
    stamp: str | None
    is_fixture: bool
    outcome: Outcome = "missing"
    message: str = ""
    output: Output = field(default_factory=Output)


class UnittestSession:
    def __init__(self) -> None:
        self.is_over = False
        self._tests: list[_Test] = []
        self._latest: dict[str, _Test] = {}
        self._current: _Test | None = None
        self._tracebacks = 0
        self._ran: int | None = None
        self._counts: Counter[str] = Counter()
        self._stamp: str | None = None
        self._content = hashlib.blake2b(digest_size=12)
        self._aftermath = Aftermath()

    @property
    def is_unittest(self) -> bool:
        return self._ran is not None or any(test.outcome != "missing" for test in self._tests)

    def read(self, line: str, stamp: str | None) -> None:
        self._stamp = stamp or self._stamp
        self._content.update("".join(line.split()).encode(errors="replace"))
        self._aftermath.lines.append(line)
        if self._ran is not None:
            if verdict := _VERDICT.fullmatch(line):
                counts = re.findall(r"(\w[a-z ]+)=(\d+)", verdict["counts"] or "")
                self._counts.update({name: int(count) for name, count in counts})
                self.is_over = True
        elif ran := _RAN.fullmatch(line):
            self._ran = int(ran[1])
        elif heading := _TRACEBACK.match(line):
            self._tracebacks += 1
            self._current = self._latest.get(_check(heading)) or self._begin(heading)
            self._current.outcome = "failed"
            if heading["word"] == "UNEXPECTED SUCCESS":
                self._current.message = "unexpected success"
        elif self._tracebacks:
            if self._current and line.strip("=-"):
                self._current.output.add(line + "\n")
        else:
            self._read_progress(line)

    def executions(self) -> list[ReportedExecution]:
        if not self.is_unittest:
            return []
        self._settle_by_totals()
        executions = [self._execution(test) for test in self._tests]
        if why := self._unnamed_failure(executions):
            executions.append(self._aftermath.failure(why, self._stamp, self._content.hexdigest()))
        return executions

    def warnings(self, executions: list[ReportedExecution]) -> list[str]:
        if not self.is_over:
            return ["the log ends before unittest's summary"] if executions else []
        named = sum(not test.is_fixture for test in self._tests)
        counts = [(self._ran, "tests", named), (self._failures(), "failures", self._tracebacks)]
        return [
            f"unittest counts {counted} {what}, and the log names {found}, "
            "so failure rates will be off; run unittest with -v"
            for counted, what, found in counts
            if counted != found
        ]

    def _unnamed_failure(self, executions: list[ReportedExecution]) -> str | None:
        outcomes = [execution.outcome for execution in executions]
        if self.is_over:
            is_hidden = outcomes and self._failures() and "failed" not in outcomes
            return "unittest counts failures that the log does not name" if is_hidden else None
        died = outcomes[-1:] == ["passed"] and not self._tracebacks
        return "unittest died outside a test" if died and self._aftermath.shows_a_fault() else None

    def _failures(self) -> int:
        """Before Python 3.11 an unexpected success has no heading, but its progress line tells."""
        headed = any(test.message == "unexpected success" for test in self._tests)
        unexpected = self._counts["unexpected successes"] if headed else 0
        return self._counts["failures"] + self._counts["errors"] + unexpected

    def _read_progress(self, line: str) -> None:
        if subtest := _SUBTEST.match(line):
            line = subtest["rest"] if subtest["rest"] in ("FAIL", "ERROR") else ""
        elif begun := _BEGINS.match(line):
            # A line of the program's own can look like the first of a test with a docstring.
            if line.endswith(")") and not begun["method"].startswith("test"):
                return
            if self._current and self._current.outcome == "passed":
                self._current.output = Output()
            self._current, line = self._begin(begun), begun["rest"] or ""
        if not self._current or not line:
            return
        if not (result := _RESULT.search(line)):
            self._current.output.add(line + "\n")
        elif self._current.outcome != "failed":
            self._current.outcome = _OUTCOMES[result["word"]]
            self._current.message = result["reason"] or ""
            self._aftermath.lines.clear()

    def _begin(self, named: re.Match[str]) -> _Test:
        test = _Test(_check(named), self._stamp, is_fixture=named["method"] in _FIXTURES)
        self._latest[test.check] = test
        self._tests.append(test)
        return test

    def _settle_by_totals(self) -> None:
        """Output can swallow a result. It was a pass if every other result is accounted for."""
        skipped = sum(test.outcome == "skipped" for test in self._tests)
        are_all_known = self._failures() == self._tracebacks and skipped == (
            self._counts["skipped"] + self._counts["expected failures"]
        )
        for test in self._tests if self.is_over and are_all_known else ():
            test.outcome = "passed" if test.outcome == "missing" else test.outcome

    def _execution(self, test: _Test) -> ReportedExecution:
        started_at = time_of_stamp(test.stamp)
        execution = ReportedExecution(
            check=test.check,
            outcome=test.outcome,
            started_at=started_at,
            fingerprint="" if started_at else self._content.hexdigest(),
            message=test.message,
            output=test.output.text() if test.outcome in ("failed", "missing") else "",
        )
        if execution.outcome == "missing":
            if not self.is_over and diagnose_text(execution.output):  # it ended the run
                execution.outcome = "failed"
            else:
                execution.message = "began, and the log has no result for it"
        return execution


def _check(named: re.Match[str]) -> str:
    """As JUnit names it: the class, then the method."""
    owner = named["owner"].removesuffix(f".{named['method']}")
    return shortened(f"{owner}::{named['method']}")
