"""The exit statuses, and the one that each verdict has."""

from collections.abc import Iterable
from enum import IntEnum

from nightowl_base.errors import InfraError, InputError


class Exit(IntEnum):
    PASSED = 0
    FAILED = 1
    BAD_INPUT = 2
    INCOMPLETE = 3
    INCONCLUSIVE = 4
    INTERRUPTED = 130


_OF_VERDICT = {
    **dict.fromkeys(["passed", "same", "better", "not_reproduced", "fixed"], Exit.PASSED),
    **dict.fromkeys(["culprit", "range", "no_change", "isolated", "not_isolated"], Exit.PASSED),
    "shrunk": Exit.PASSED,
    **dict.fromkeys(["failed", "worse", "reproduced", "not_fixed"], Exit.FAILED),
    "confirmed": Exit.PASSED,
    "refuted": Exit.FAILED,
    **dict.fromkeys(["known_flaky", "broken_on_main"], Exit.PASSED),
    "new": Exit.FAILED,
    "infra": Exit.INCOMPLETE,
    "unsure": Exit.INCONCLUSIVE,
    "incomplete": Exit.INCOMPLETE,
    "inconclusive": Exit.INCONCLUSIVE,
}


def exit_for(verdict: str, *, interrupted: bool = False) -> Exit:
    """Give a verdict's status. A word that the table lacks is an error, and never a pass."""
    return Exit.INTERRUPTED if interrupted else _OF_VERDICT[verdict]


def exit_for_error(error: InputError | InfraError) -> Exit:
    return Exit.BAD_INPUT if isinstance(error, InputError) else Exit.INCOMPLETE


def worst_exit(statuses: Iterable[int]) -> Exit:
    """Give the status of several parts. One that ended without an answer leaves it incomplete."""
    found = set(statuses)
    if Exit.FAILED in found:
        return Exit.FAILED
    return Exit.INCOMPLETE if found - {Exit.PASSED, Exit.INCONCLUSIVE} else Exit(max(found))
