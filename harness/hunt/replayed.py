"""Choose the recorded attempt that a `repro` replays."""

from pathlib import Path

from flaky_tracker.home import Home
from flaky_tracker.records import Attempt
from flaky_tracker.scope import COUNTED_PURPOSES
from harness.hunt.core.target import matrix_if_usable
from harness.hunt.repro import DEFAULT_ATTEMPTS
from nightowl_base.advice import repro_any_command, repro_check_command
from nightowl_base.errors import InputError
from nightowl_base.streams import tell


def recorded_attempt(home: Home, attempt_id: str | None, matrix: Path | None) -> Attempt:
    """Find that attempt, or else the latest failure that was no hunt's experiment."""
    from flaky_tracker.store import open_store

    if attempt_id is not None or home.bundles():
        with open_store(home) as store:
            for problem in store.problems:
                tell(f"warning: {problem}")
            if attempt_id is not None:
                return store.find(attempt_id)[0]
            for failure in store.attempts(outcomes=["failed"], newest_first=True):
                if failure.purpose in COUNTED_PURPOSES:
                    return failure
    raise InputError(
        f"no failure is recorded, so there is none to replay.\n{_what_can_run(matrix)}"
    )


def evaluated_attempt(home: Home, check: str, matrix: Path | None) -> Attempt | None:
    """A check that only `eval` has run is in no matrix, so its latest attempt stands for it."""

    if check in matrix_if_usable(matrix).checks or not home.bundles():
        return None
    from flaky_tracker.store import open_store

    with open_store(home) as store:
        latest_first = store.attempts(check=check, newest_first=True)
        return next((found for found in latest_first if found.purpose == "eval"), None)


def _what_can_run(path: Path | None) -> str:

    command = f"Repeat any command:\n  {repro_any_command(DEFAULT_ATTEMPTS)}"
    checks = {
        repro_check_command(name, DEFAULT_ATTEMPTS): ", ".join(check.lanes)
        for name, check in matrix_if_usable(path).checks.items()
    }
    if not checks:
        return command
    width = max(map(len, checks))
    lines = [f"  {call:<{width}}  # on {lanes}" for call, lanes in checks.items()]
    return "\n".join(["Repeat a check:", *lines, command])
