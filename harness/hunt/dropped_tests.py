"""Whether the tests that failed before a change still run after it.

A `pytest` check records its cases. Of a bare command there is only the summary that it printed.
"""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from flaky_tracker.importers.recording import read_recording
from flaky_tracker.records import Attempt
from nightowl_base.wording import counted

_TAIL_BYTES = 64 * 1024
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
# The last lines of pytest, cargo, Jest and Vitest, as in "1 failed, 2 passed, 1 skipped in 0.1s".
_TOTALS = re.compile(r"^(?:=* ?\d+ [a-z].* in [\d.]+ ?s|test result: |\s*Tests:? +\d).*", re.M)
_COUNT = re.compile(r"(\d+) (passed|failed|xpassed|skipped|xfailed|deselected|ignored)\b")
_UNITTEST = re.compile(r"^Ran (\d+) tests? in .*\n+(?:OK|FAILED)(.*)", re.M)
_UNITTEST_SKIPS = re.compile(r"(?:skipped|expected failures)=(\d+)")
_GTEST = re.compile(r"^\[ +(PASSED|FAILED|SKIPPED) +\] (\d+) tests?\b", re.M)
_GO = re.compile(r"^ *--- (PASS|FAIL|SKIP): \S+ \([\d.]+s\)$", re.M)  # only -v shows every test
_GO_WORDS = {"PASS": "passed", "FAIL": "failed", "SKIP": "skipped"}
_RAN = ("passed", "failed", "xpassed")


class SuiteTotals(NamedTuple):
    ran: int
    skipped: int
    is_cut_short: bool = False  # it stopped at a failure, so later skips are not counted
    failed: int = 0


def dropped_tests(failed: Sequence[Attempt], passed: Sequence[Attempt], bundle: Path) -> str | None:
    """How the runs that `passed` after a change test less than those that `failed` before it."""
    if not failed or not passed:
        return None
    if failing := {name for attempt in failed for name in _cases(attempt, bundle, "failed")}:
        gone = sorted(failing - _cases(passed[-1], bundle, "passed"))
        return f"{gone[0]} failed before the change, and does not run after it" if gone else None
    before, after = (totals_in(_output(attempts[-1], bundle)) for attempts in (failed, passed))
    if after and not after.ran:
        return f"no test ran after the change ({after.skipped:,} skipped)"
    if not before or not after:
        return None
    if 0 < before.failed <= after.failed:
        return f"the command exits with 0, yet still reports {counted(after.failed, 'failed test')}"
    if after.ran < before.ran or (after.skipped > before.skipped and not before.is_cut_short):
        return (
            f"the failing test may no longer run: {counted(before.ran, 'test')} ran before the "
            f"change and {before.skipped:,} were skipped, against {after.ran:,} and "
            f"{after.skipped:,} after it"
        )
    return None


def totals_in(output: str) -> SuiteTotals | None:
    """Sum the summaries of test runners in a command's output; None if it has none."""
    output = _COLOUR.sub("", output)
    counts: Counter[str] = Counter()
    for line in _TOTALS.findall(output):
        for number, word in _COUNT.findall(line):
            counts[word] += int(number)
    for word, number in _GTEST.findall(output):
        counts[word.lower()] += int(number)
    counts.update(_GO_WORDS[word] for word in _GO.findall(output))
    for number, rest in _UNITTEST.findall(output):
        skipped = sum(map(int, _UNITTEST_SKIPS.findall(rest)))
        counts.update(passed=int(number) - skipped, skipped=skipped)
    ran = sum(counts[word] for word in _RAN)
    totals = SuiteTotals(ran, counts.total() - ran, "stopping after" in output, counts["failed"])
    return totals if counts else None


def _cases(attempt: Attempt, bundle: Path, outcome: str) -> set[str]:
    """The tests with that outcome. A file that fails to be collected is no test."""
    if "cases" not in attempt.logs or not (path := bundle / attempt.logs["cases"]).exists():
        return set()
    cases = read_recording(path).cases
    return {case.node_id for case in cases if case.outcome == outcome and "::" in case.node_id}


def _output(attempt: Attempt, bundle: Path) -> str:
    if "output" not in attempt.logs or not (path := bundle / attempt.logs["output"]).exists():
        return ""
    with path.open("rb") as stream:
        stream.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        return stream.read().decode(errors="replace")
