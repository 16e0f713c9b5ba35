"""How commands speak: results on standard output, progress and errors on standard error."""

import sys
from typing import NoReturn

import typer

from nightowl_base.exits import Exit
from nightowl_base.streams import reader_may_leave, write_line


def say(text: str = "") -> None:
    write_line(sys.stdout, text)


def print_json(result: object) -> None:
    """`result` may hold records, dataclasses, dates and paths."""
    import msgspec

    content = msgspec.json.format(msgspec.json.encode(result, enc_hook=str))
    with reader_may_leave(sys.stdout):
        sys.stdout.buffer.write(content + b"\n")


def finish(status: Exit) -> NoReturn:
    raise typer.Exit(int(status))
