"""Whether a command can start at all, found out without spending a run on it."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from harness.checks.command import ENGINE_PYTHON

_INTERPRETERS = re.compile(r"python[\d.]*|(?:ba|da|z)?sh|node|perl|ruby|\{python\}")
# Options that may stand before a script. After any other, the next word need not be one.
_PLAIN_OPTIONS = re.compile(r"-[BEIOSsuex]+")
_ELF = b"\x7fELF"


def script_position(command: Sequence[str]) -> int | None:
    """Which word names the file that holds the code: `./check` or, in `sh check.sh`, `check.sh`."""
    if _INTERPRETERS.fullmatch(Path(command[0]).name):
        for position, word in enumerate(command[1:], 1):
            if not word.startswith("-"):
                return position
            if not _PLAIN_OPTIONS.fullmatch(word):
                break
    return 0 if "/" in command[0] else None


def obstacle_to(command: Sequence[str], folder: Path, search_path: str | None) -> str | None:
    """Why the command cannot start in `folder`; None if it can."""
    program = command[0]
    if "/" in program:
        if cause := _obstacle_to_program(folder / program):
            return f'"{program}" {cause}'
    elif program != ENGINE_PYTHON:
        entries = (os.defpath if search_path is None else search_path).split(os.pathsep)
        if not shutil.which(program, path=os.pathsep.join(str(folder / e) for e in entries)):
            here = f'; did you mean "./{program}"?' if (folder / program).is_file() else ""
            as_one = (
                "; pass each word as its own argument, or use `sh -c`" if " " in program else ""
            )
            return f'"{program}" is not on PATH{here or as_one}'
    position = script_position(command)
    if position and not (folder / command[position]).exists():
        return f'"{command[position]}" does not exist'
    return None


def is_compiled(path: Path) -> bool:
    return _first_line(path).startswith(_ELF)


def _obstacle_to_program(path: Path) -> str | None:
    if not path.is_file():
        return "is not a file" if path.exists() else "does not exist"
    if not os.access(path, os.X_OK):
        return "is not executable"
    line = _first_line(path)
    if line.startswith(b"#!"):
        interpreter = os.fsdecode(re.split(rb"[ \t\n]", line[2:].lstrip(b" \t"))[0])
        if not (path.parent / interpreter).is_file():
            return f"names the interpreter {interpreter!r}, which does not exist"
    elif line and not line.startswith(_ELF):
        return "has no #! line"
    return None


def _first_line(path: Path) -> bytes:
    try:
        with path.open("rb") as stream:
            return stream.readline(512)
    except PermissionError:  # a program may be run without being readable
        return b""
