"""The command to suggest next, in a form that works where the user stands."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from nightowl_base.wording import short_path

_CHECKOUT = Path(__file__).resolve().parents[1]
_PLAIN_WORD = re.compile(r"\w[\w.+-]*")  # make would expand a `$`


def command_line(words: Sequence[str], folder: Path | None = None) -> str:
    """Write a call of the program, to be run here or else in `folder`."""
    if folder is None or folder.absolute() == Path.cwd():
        # Make does not put the program on PATH.
        return shlex.join([".venv/bin/nightowl" if _has_make_targets() else "nightowl", *words])
    program = str(_CHECKOUT / ".venv/bin/nightowl") if _has_make_targets() else "nightowl"
    return f"cd {shlex.quote(str(folder))} && {shlex.join([program, *words])}"


def default_home() -> Path:
    return Path(os.environ.get("NIGHTOWL_HOME") or ".nightowl").expanduser().absolute()


def home_option(home: Path) -> list[str]:
    return [] if home.absolute() == default_home() else ["--home", short_path(home.absolute())]


def repro_check_command(check: str, attempts: int, options: Sequence[str] = ()) -> str:
    """Write the command that repeats a check of the matrix."""
    if "::" in check:  # a test, known from an import, which no matrix can run by that name
        return f"nightowl repro -n {attempts} --name {shlex.quote(check)} -- COMMAND"
    if _has_make_targets() and _PLAIN_WORD.fullmatch(check) and not options:
        return f"make repro CHECK={check} N={attempts}"
    return command_line(["repro", "-n", str(attempts), *options, check])


def repro_attempt_command(attempt_id: str, options: Sequence[str] = ()) -> str:
    if _has_make_targets() and _PLAIN_WORD.fullmatch(attempt_id) and not options:
        return f"make repro ATTEMPT={attempt_id}"
    return command_line(["repro", "--attempt", attempt_id, *options])


def repro_any_command(attempts: int) -> str:
    return command_line(["repro", "-n", str(attempts), "--", "pytest", "tests/test_it.py"])


def _has_make_targets() -> bool:
    """Only Nightowl's own checkout has them; another project's Makefile may call it too."""
    return Path.cwd() == _CHECKOUT and (_CHECKOUT / "Makefile").is_file()
