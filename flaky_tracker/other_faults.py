"""What else went wrong in an attempt, besides the fault that it is signed by."""

import re
from collections.abc import Iterator
from contextlib import suppress

from flaky_tracker.diagnosis import diagnose_text
from flaky_tracker.records import INFRA_KINDS, Attempt, Diagnosis
from flaky_tracker.store import Store
from nightowl_base.errors import InputError

# A process lives on after these. Whatever follows any other kind may be its consequence.
_SURVIVED_KINDS = ("accuracy", "unknown")
_SEGFAULT_STATUSES = (-11, 139)
_CHAINED = re.compile(r"During handling of the above exception|the direct cause of the following")
_RECAP = re.compile(r"=+ short test summary info =+")
_MOST_FAULTS = 20


def is_case(attempt: Attempt) -> bool:
    """Whether this is one case of a `pytest` check."""
    return attempt.config.get("kind") == "pytest" and "::" in attempt.check


def failed_cases(attempt: Attempt, store: Store) -> list[Attempt]:
    """Give the failed cases of a `pytest` check, if they are all that went wrong in it."""
    metrics = attempt.metrics
    ended_well = metrics.get("exit_status", 1) == 1 and not metrics.get("cases_missing")
    if not metrics.get("cases_failed") or not ended_well:
        return []
    return list(store.attempts(id_prefix=f"{attempt.id}-", outcomes=("failed",)))


def other_faults(attempt: Attempt, store: Store) -> list[Diagnosis]:
    """Find the faults that the attempt's own does not explain, in its log and its exit status."""
    first = attempt.diagnosis
    if first is None:
        return []
    found = list(_in_log(attempt, first, store))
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
    # A crash outranks a failed assertion before it. Other errors there were survived.
    earlier = diagnose_text("\n".join(lines[: first.line - 1]))
    if earlier and (earlier.kind == "accuracy" or earlier.title.startswith(("Assert", "assert"))):
        yield earlier
    rest, fault = lines[first.line :], first
    for _ in range(_MOST_FAULTS):
        following = diagnose_text("\n".join(rest)) if fault.kind in _SURVIVED_KINDS else None
        if following is None or following.line is None:
            return
        is_wrapper = following.kind == "unknown" and (
            following.symptom or any(map(_CHAINED.search, rest[: following.line]))
        )
        if not is_wrapper:
            yield following
        rest, fault = rest[following.line :], following
