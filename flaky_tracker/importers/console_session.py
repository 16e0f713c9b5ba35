"""One pytest session in a console log: its progress, its tracebacks and its summary."""

import hashlib
import re
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from typing import Literal

from flaky_tracker.diagnosis import diagnose_text
from flaky_tracker.importers import pytest_lines as forms
from flaky_tracker.importers.executions import ReportedExecution
from flaky_tracker.importers.names import check_name, without_xdist_group
from flaky_tracker.importers.source import Output
from flaky_tracker.importers.times import time_of_stamp
from flaky_tracker.importers.unnamed import Aftermath
from flaky_tracker.records import Outcome

_REPORT_HEADINGS = ("PASSES", "XFAILURES", "XPASSES", "warnings summary")
_TOTAL_OF = {"PASSED": "passed", "FAILED": "failed", "ERROR": "errors", "RERUN": "rerun"}
_FAILING = ("FAILED", "ERROR", "RERUN")


@dataclass(slots=True)
class _Run:
    node_id: str
    stamp: str | None
    words: list[str] = field(default_factory=list)
    message: str = ""
    output: Output | None = None
    # Failed subtests, by the part of the log that shows them; their test may still say PASSED.
    subtests: dict[str, int] | None = None

    def continues_with(self, word: str) -> bool:
        """Whether `word` is this run's result, or its teardown's, and not another run's."""
        if not self.words:
            return True
        if word == "ERROR":
            return self.words[-1] not in ("RERUN", "ERROR")
        return word == "RERUN" and self.words[-1] == "PASSED"

    def count_subtest(self, part: str) -> None:
        self.subtests = self.subtests or {}
        self.subtests[part] = self.subtests.get(part, 0) + 1

    def add_output(self, text: str) -> None:
        self.output = self.output or Output()
        self.output.add(text + "\n")


class ConsoleSession:
    def __init__(self) -> None:
        self.is_pytest = False
        self._phase: Literal["progress", "tracebacks", "other", "reruns", "summary", "over"] = (
            "progress"
        )
        self._runs: list[_Run] = []
        self._latest: dict[str, _Run] = {}
        self._current: _Run | None = None
        self._tracebacks: dict[str, deque[Output]] = defaultdict(deque)
        self._traceback: Output | None = None
        self._inner_sessions = 0  # printed by a failed test that ran pytest itself
        self._totals: dict[str, int] | None = None
        self._reruns_shown: Counter[str] = Counter()  # by the progress lines
        self._stamp: str | None = None
        self._content = hashlib.blake2b(digest_size=12)
        self._aftermath, self._broke_down = Aftermath(), False

    @property
    def is_under_way(self) -> bool:
        return self.is_pytest or bool(self._runs) or self._phase != "progress"

    def is_followed_by(self, line: str) -> bool:
        return self._phase == "over" or (self._phase != "tracebacks" and _is_start(line))

    def read(self, line: str, stamp: str | None) -> None:
        if not line:
            return
        self._stamp = stamp or self._stamp
        self._content.update("".join(line.split()).encode(errors="replace"))
        self._aftermath.lines.append(line)
        self._broke_down |= self._phase == "progress" and line.startswith("INTERNALERROR>")
        if _is_start(line):
            self._aftermath.lines.clear()
            self.is_pytest = True
            self._inner_sessions += self._phase == "tracebacks"
        elif totals := len(line) < 300 and forms.TOTALS.fullmatch(line):
            self._read_totals(totals[1])
        elif self._inner_sessions and self._traceback:
            self._traceback.add(line + "\n")
        elif (
            line[0] == "="
            and (heading := forms.HEADING.fullmatch(line))
            and self._enter(heading[1])
        ):
            self._traceback = None
        elif self._phase in ("progress", "summary") and (sub := forms.SUBTEST.search(line)):
            self._read_subtest(line, failed=sub["word"] == "FAIL")
        elif self._phase == "progress":
            self._read_progress(forms.with_plain_reruns(line))
        elif self._phase == "tracebacks":
            self._read_traceback(line)
        elif self._phase == "summary":
            self._read_summary(line)
        elif self._phase == "reruns":
            self._read_rerun(line)

    def executions(self) -> list[ReportedExecution]:
        self._find_subtests_tracebacks()
        executions = [self._execution(run) for run in self._runs]
        if why := self._unnamed_failure(executions):
            executions.append(self._aftermath.failure(why, self._stamp, self._content.hexdigest()))
        return executions

    def warnings(self, executions: list[ReportedExecution]) -> list[str]:
        if self._totals is None:
            return ["the log ends before pytest's summary"] if executions else []
        words, counted = self._named_and_counted(self._totals)
        return [
            f"pytest counts {counted[word]} {total}, and the log names {words[word]}, "
            "so failure rates will be off; run pytest with -v or --junitxml"
            for word, total in _TOTAL_OF.items()
            if words[word] != counted[word]
        ]

    def _named_and_counted(self, totals: dict[str, int]) -> tuple[Counter[str], dict[str, int]]:
        words = Counter(word for run in self._runs for word in run.words)
        words["FAILED"] += sum(max(run.subtests.values()) for run in self._runs if run.subtests)
        counted = {word: totals.get(total, 0) for word, total in _TOTAL_OF.items()}
        counted["ERROR"] += totals.get("error", 0)
        counted["RERUN"] += totals.get("retried", 0)
        return words, counted

    def _unnamed_failure(self, executions: list[ReportedExecution]) -> str | None:
        if self._broke_down:
            return "pytest had an internal error"
        if self._totals is None:
            is_explained = bool(executions) and executions[-1].outcome in ("failed", "missing")
            died = self.is_pytest and not is_explained and self._phase == "progress"
            return (
                "pytest died outside a test" if died and self._aftermath.shows_a_fault() else None
            )
        named, counted = self._named_and_counted(self._totals)
        if executions and sum(counted[word] - named[word] for word in ("FAILED", "ERROR")) > 0:
            return "pytest counts failures that the log does not name"
        return None

    def _enter(self, heading: str) -> bool:
        if heading in ("FAILURES", "ERRORS"):
            self._phase = "tracebacks"
        elif heading == "short test summary info":
            self._phase = "summary"
        elif heading == "rerun test summary info":
            self._phase = "reruns"
            self._reruns_shown = Counter(run.node_id for run in self._runs if "RERUN" in run.words)
        elif heading in _REPORT_HEADINGS or heading.startswith("slowest "):
            self._phase = "other"
        else:
            return False
        return True

    def _read_totals(self, counts: str) -> None:
        totals = {word: int(count) for count, word in re.findall(r"(\d+) (\w+)", counts)}
        if self._inner_sessions:
            self._inner_sessions -= 1
        else:
            self.is_pytest, self._phase, self._totals = True, "over", totals
            self._settle_by_totals(totals.get("passed", 0))

    def _settle_by_totals(self, passed: int) -> None:
        """Output can swallow a result. It was a pass if the count leaves no other reading."""
        unsettled = [run for run in self._runs if not run.words]
        if len(unsettled) == passed - sum(run.words.count("PASSED") for run in self._runs):
            for run in unsettled:
                run.words.append("PASSED")

    def _begin(self, node_id: str) -> _Run:
        run = self._latest[node_id] = _Run(node_id, self._stamp)
        self._runs.append(run)
        return run

    def _report(self, node_id: str, word: str) -> _Run:
        run = self._latest.get(node_id)
        run = run if run and run.continues_with(word) else self._begin(node_id)
        run.words.append(word)
        self._aftermath.lines.clear()
        return run

    def _read_progress(self, line: str) -> None:
        if worker := forms.WORKER.match(line):
            self._report(worker["node"], worker["word"])
            self._current = None
        elif "::" in line and (test := forms.TEST.match(line)):
            self._forget_healthy_output()
            if status := forms.STATUS.match(test["rest"]):
                self._current = self._report(test["node"], status["word"])
                self._current.message = status["reason"] or ""
                return
            waiting = self._latest.get(test["node"])
            self._current = waiting if waiting and not waiting.words else self._begin(test["node"])
            self._read_output(test["rest"], self._current)
        elif forms.SUMMARY.fullmatch(line):  # an excerpt, without its heading
            self._read_summary(line)
        elif self._current:
            self._read_output(line, self._current)

    def _read_subtest(self, line: str, *, failed: bool) -> None:
        named = forms.NAMED_TEST.search(line)
        run = self._latest.get(named["node"]) if named else self._current
        if named and (run is None or (run.words and self._phase == "progress")):
            run = self._begin(named["node"])
        self._current = run
        if run and failed:
            run.count_subtest(self._phase)
            run.message = run.message or (named and named["why"]) or ""

    def _find_subtests_tracebacks(self) -> None:
        """Their titles are the test's and a label. Nothing else may show that one failed."""
        runs = {f"FAILED {_title(node_id)}": run for node_id, run in self._latest.items()}
        for title in [title for title in self._tracebacks if title not in runs]:
            ends = (label.start() for label in re.finditer(r" [\[(]", title))
            if run := next((runs[title[:end]] for end in ends if title[:end] in runs), None):
                for traceback in self._tracebacks.pop(title):
                    run.count_subtest("tracebacks")
                    run.add_output(traceback.text())

    def _read_output(self, line: str, run: _Run) -> None:
        if status := forms.STATUS.match(line):
            run.words.append(status["word"])
            self._aftermath.lines.clear()
            run.message = status["reason"] or run.message
        elif line:
            if touching := forms.TOUCHING.search(line):
                run.words.append(touching[1] or touching[2])
                self._aftermath.lines.clear()
            run.add_output(line)

    def _forget_healthy_output(self) -> None:
        if self._current and self._current.words == ["PASSED"] and not self._current.subtests:
            self._current.output = None

    def _read_traceback(self, line: str) -> None:
        if line[0] == "_" and len(line) < 21_000 and (title := forms.TRACEBACK.fullmatch(line)):
            self._traceback = Output()
            kind = "ERROR" if " ERROR " in line[: title.start(1)] else "FAILED"
            self._tracebacks[f"{kind} {title[1]}"].append(self._traceback)
        elif self._traceback and "- generated xml file: " not in line:
            self._traceback.add(line + "\n")

    def _read_summary(self, line: str) -> None:
        if not (entry := forms.SUMMARY.match(line)):
            return
        word = entry["word"]
        run = self._latest.get(entry["node"]) or self._begin(entry["node"])
        if word not in run.words and word != "RERUN":
            run.words.append(word)
        if entry["why"] and ((word == "FAILED" and not run.subtests) or not run.message):
            run.message = entry["why"]

    def _read_rerun(self, line: str) -> None:
        """`-rR` lists reruns, which without -v are named nowhere else."""
        if (entry := forms.SUMMARY.match(line)) and entry["word"] == "RERUN":
            self._reruns_shown[entry["node"]] -= 1
            if self._reruns_shown[entry["node"]] < 0:
                self._runs.append(_Run(entry["node"], self._stamp, ["RERUN"]))

    def _execution(self, run: _Run) -> ReportedExecution:
        started_at = time_of_stamp(run.stamp)
        execution = ReportedExecution(
            check=check_name(run.node_id),
            outcome="failed" if run.subtests else _outcome(run.words),
            started_at=started_at,
            fingerprint="" if started_at else self._content.hexdigest(),
            message=run.message,
        )
        if execution.outcome == "missing":
            execution.output = run.output.text() if run.output else ""
            if self._totals is None and diagnose_text(execution.output):  # it ended pytest
                execution.outcome = "failed"
            else:
                execution.message = "began, and the log has no result for it"
        elif execution.outcome == "failed":
            title = _title(run.node_id)
            queues = (self._tracebacks.get(f"{word} {title}") for word in dict.fromkeys(run.words))
            parts = [run.output, *(queue.popleft() for queue in queues if queue)]
            execution.output = "".join(part.text() for part in parts if part)
            if "RERUN" in run.words:
                execution.fallback_title = f"{execution.check} failed and was rerun"
        return execution


def _title(node_id: str) -> str:
    """The heading of the test's traceback."""
    path, _, name = without_xdist_group(node_id).partition("::")
    address, bracket, parameters = name.partition("[")
    return address.replace("::", ".") + bracket + parameters or path


def _is_start(line: str) -> bool:
    return "test session starts" in line and forms.START.search(line[-200:]) is not None


def _outcome(words: list[str]) -> Outcome:
    if not words:
        return "missing"
    if any(word in _FAILING for word in words):
        return "failed"
    return "passed" if words[-1] in ("PASSED", "XPASS") else "skipped"
