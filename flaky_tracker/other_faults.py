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
_RECAP = re.compile(r"=+ short test summary info =+")
_TEST_HEADING = re.compile(r"(?<!\S)_{3,200} [^\s_].{0,500} _{3,200}\s*$")  # above each of pytest's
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


def _in_log(attempt: Attempt, first: Diagnosis, store: Store) -> Iterator[Diagnosis]:
    path = None
    if first.log and first.line:
        with suppress(InputError):  # it is not in this home
            path = store.find(attempt.id)[1].log_path(attempt, first.log)
    if path is None or first.line is None:
        return
    text = path.read_bytes().decode(errors="replace")
    lines = _RECAP.split(text, maxsplit=1)[0].split("\n")
    if headings := [at for at, line in enumerate(lines) if _TEST_HEADING.search(line)]:
        for start, end in pairwise([*headings, len(lines)]):
            if not start < first.line <= end:
                yield diagnose_failure("\n".join(lines[start:end]), fallback_title="a test failed")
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


def _is_one_story(other: Diagnosis, between: list[str]) -> bool:
    """Whether another error only wraps the fault, or is wrapped by it."""
    is_plain = other.kind in ("exception", "unknown")
    return is_plain and (other.symptom or any(map(_CHAINED.search, between)))
