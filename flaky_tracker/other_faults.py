"""What else went wrong in an attempt, besides the fault that it is signed by."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

from flaky_tracker.diagnosis import diagnose_failure, diagnose_text
from flaky_tracker.records import INFRA_KINDS, Attempt, Diagnosis
from flaky_tracker.store import Store
from nightowl_base.errors import InputError

# A process lives on after these. Whatever follows any other kind may be its consequence.
_SURVIVED_KINDS = ("accuracy", "exception", "unknown")
_SEGFAULT_STATUSES = (-11, 139)
_CHAINED = re.compile(r"During handling of the above exception|the direct cause of the following")
_TEST_HEADING = re.compile(r"(?<!\S)_{3,200} (?P<title>[^\s_].{0,500}) _{3,200}\s*$")
_EDGE = re.compile(
    rf"(?P<test>{_TEST_HEADING.pattern})|= (?P<start>test session starts) ="
    r"|= (?P<recap>short test summary)|= (?P<totals>\d+ (?:failed|passed|errors?)\b.{0,200} in \d)"
)
_RECAPPED = re.compile(r"(?<!\S)(?:FAILED|ERROR) \S+\.py")
# These lines go on with the message of `assert_close` above them.
_MORE_OF_A_MESSAGE = re.compile(r"Mismatched elements: |Greatest (?:absolute|relative) difference")
_MOST_FAULTS = 20


def failed_cases(attempt: Attempt, store: Store) -> list[Attempt]:
    """Give the failed cases of a `pytest` check, if they are all that went wrong in it."""
    metrics = attempt.metrics
    ended_well = metrics.get("exit_status", 1) == 1 and not metrics.get("cases_missing")
    if not metrics.get("cases_failed") or not ended_well:
        return []
    return list(store.attempts(id_prefix=f"{attempt.id}-", outcomes=("failed",)))


def other_faults(attempt: Attempt, store: Store) -> list[Diagnosis]:
    """Find the faults that the attempt's own does not explain: violations, and logged errors."""
    first = attempt.diagnosis
    if first is None:
        return []
    found = [
        Diagnosis(kind="accuracy", title=broken.title, signature=broken.signature)
        for broken in attempt.violations
        if not broken.expected
    ]
    found += _in_log(attempt, first, store)
    if first.kind in _SURVIVED_KINDS and attempt.metrics.get("exit_status") in _SEGFAULT_STATUSES:
        found += filter(None, [diagnose_text("Segmentation fault")])
    others = {fault.signature: fault for fault in found if fault.kind not in INFRA_KINDS}
    return [fault for fault in others.values() if not fault.answers_to(first.signature)]


def diagnosed_log(attempt: Attempt, store: Store) -> str | None:
    """Read the log that the attempt's diagnosis points into, if this home has it."""
    if attempt.diagnosis and attempt.diagnosis.log and attempt.diagnosis.line:
        with suppress(InputError):
            path = store.find(attempt.id)[1].log_path(attempt, attempt.diagnosis.log)
            return path.read_bytes().decode(errors="replace") if path else None
    return None


def failed_tests(log: str | None) -> set[str]:
    """Name the tests that have a traceback in a log of pytest."""
    headings = map(_TEST_HEADING.search, (log or "").split("\n"))
    return {heading["title"] for heading in headings if heading}


def _in_log(attempt: Attempt, first: Diagnosis, store: Store) -> Iterator[Diagnosis]:
    if (text := diagnosed_log(attempt, store)) is None or first.line is None:
        return
    lines = ["" if _MORE_OF_A_MESSAGE.search(line) else line for line in text.split("\n")]
    parts = _parts_of_pytests_log(lines)
    for start, end, is_test in parts:
        if not start < first.line <= end:
            part = "\n".join(lines[start:end])
            if is_test:
                yield diagnose_failure(part, fallback_title="a test failed")
            elif (found := diagnose_text(part)) and found.kind != "unknown":
                yield found
    if parts:
        return
    before = lines[: first.line - 1]
    if (earlier := diagnose_text("\n".join(before))) and earlier.kind in _SURVIVED_KINDS:
        # An engine logs many errors on its way to a crash, but no failed gate.
        counts = earlier.kind == "accuracy" or first.kind in _SURVIVED_KINDS
        if counts and not _is_one_story(earlier, before[earlier.line :]):
            yield earlier
    rest, fault = lines[first.line :], first
    for _ in range(_MOST_FAULTS):
        following = diagnose_text("\n".join(rest)) if fault.kind in _SURVIVED_KINDS else None
        if following is None or following.line is None:
            return
        if not _is_one_story(following, rest[: following.line]):
            yield following
        rest, fault = rest[following.line :], following


def _parts_of_pytests_log(lines: list[str]) -> list[tuple[int, int, bool]]:
    """Find each failed test's lines, marked True, and those of the commands around the sessions."""
    edges = [(at, edge.lastgroup) for at, line in enumerate(lines) if (edge := _EDGE.search(line))]
    if not any(name in ("test", "recap") for _, name in edges):
        return []
    parts = [(0, edges[0][0], False)] if edges[0][1] == "start" else []
    has_headings = False
    for (start, name), (end, _) in pairwise([*edges, (len(lines), None)]):
        has_headings = name == "test" or (has_headings and name != "totals")
        if name == "recap" and not has_headings:  # with --tb=no, nothing else shows the failures
            parts += [(at, at + 1, True) for at in range(start, end) if _RECAPPED.search(lines[at])]
        elif name in ("test", "totals"):
            parts.append((start + (name == "totals"), end, name == "test"))
    return parts


def _is_one_story(other: Diagnosis, between: list[str]) -> bool:
    """Whether another error only wraps the fault, or is wrapped by it."""
    is_plain = other.kind in ("exception", "unknown")
    return is_plain and (other.symptom or any(map(_CHAINED.search, between)))
