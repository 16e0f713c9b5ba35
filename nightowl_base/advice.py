"""The command to suggest next, in a form that works where the user stands."""

import re
import shlex
from pathlib import Path

_CHECKOUT = Path(__file__).resolve().parents[1]
_PLAIN_WORD = re.compile(r"\w[\w.+-]*")  # make would expand a `$`


def repro_check_command(check: str, attempts: int) -> str:
    if "::" in check:  # a test, known from an import, which no matrix can run by that name
        return f"nightowl repro -n {attempts} --name {shlex.quote(check)} -- COMMAND"
    if _has_make_targets() and _PLAIN_WORD.fullmatch(check):
        return f"make repro CHECK={check} N={attempts}"
    return f"nightowl repro -n {attempts} {shlex.quote(check)}"


def repro_attempt_command(attempt_id: str) -> str:
    if _has_make_targets() and _PLAIN_WORD.fullmatch(attempt_id):
        return f"make repro ATTEMPT={attempt_id}"
    return f"nightowl repro --attempt {shlex.quote(attempt_id)}"


def repro_any_command(attempts: int) -> str:
    """Make takes no command, and does not put the program on PATH."""
    program = ".venv/bin/nightowl" if _has_make_targets() else "nightowl"
    return f"{program} repro -n {attempts} -- pytest tests/test_it.py"


def _has_make_targets() -> bool:
    """Only Nightowl's own checkout has them; another project's Makefile may call it too."""
    return Path.cwd() == _CHECKOUT and (_CHECKOUT / "Makefile").is_file()
