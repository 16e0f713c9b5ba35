"""How commands speak: results on standard output, progress and errors on standard error."""

import re
import sys
from enum import IntEnum
from typing import NoReturn

import typer

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Exit(IntEnum):
    PASSED = 0
    FAILED = 1
    BAD_INPUT = 2
    INCOMPLETE = 3
    INCONCLUSIVE = 4
    INTERRUPTED = 130


def printable(text: str) -> str:
    """Text from logs and users' files must not steer the terminal."""
    return _CONTROL.sub("\ufffd", text)


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def tell(text: str) -> None:
    """Progress, warnings and errors."""
    print(printable(text), file=sys.stderr, flush=True)


def print_json(result: object) -> None:
    """`result` may hold records, dataclasses, dates and paths."""
    import msgspec

    print(msgspec.json.format(msgspec.json.encode(result, enc_hook=str)).decode(), flush=True)


def finish(status: Exit) -> NoReturn:
    raise typer.Exit(int(status))
