"""How commands speak: results on standard output, progress and errors on standard error."""

import sys
from enum import IntEnum
from typing import NoReturn

import typer

from nightowl_base.wording import printable


class Exit(IntEnum):
    PASSED = 0
    FAILED = 1
    BAD_INPUT = 2
    INCOMPLETE = 3
    INCONCLUSIVE = 4
    INTERRUPTED = 130


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def tell(text: str) -> None:
    """Progress, warnings and errors."""
    print(printable(text), file=sys.stderr, flush=True)


def print_json(result: object) -> None:
    """`result` may hold records, dataclasses, dates and paths."""
    import msgspec

    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(result, enc_hook=str)) + b"\n")
    sys.stdout.flush()


def finish(status: Exit) -> NoReturn:
    raise typer.Exit(int(status))
