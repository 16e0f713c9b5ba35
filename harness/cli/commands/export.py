"""`nightowl export`: the history as a table."""

import gzip
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Annotated, Literal, TextIO

import typer

from harness.cli.options import HISTORY_PANEL, HomeOption, JsonOption
from harness.cli.output import print_json, say
from nightowl_base.errors import InputError
from nightowl_base.streams import tell


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=HISTORY_PANEL)(export)


def export(
    out: Annotated[
        Path | None,
        typer.Option(
            "--out",
            "-o",
            metavar="FILE",
            help="The file to write. A name that ends in .gz is compressed.",
            show_default="standard output",
        ),
    ] = None,
    file_format: Annotated[
        Literal["csv", "jsonl"] | None,
        typer.Option("--format", help="The format.", show_default="by the file's name, or csv"),
    ] = None,
    check: Annotated[str | None, typer.Option(help="Only this check.")] = None,
    lane: Annotated[str | None, typer.Option(help="Only this lane.")] = None,
    as_json: JsonOption = False,
    home: HomeOption = None,
    matrix: Annotated[Path | None, typer.Option("--matrix", hidden=True)] = None,
) -> None:
    """Write every attempt as CSV or JSON Lines, which `nightowl import` reads back.

    Example: nightowl export --out history.csv
    """
    out = None if str(out) == "-" else out
    if as_json and out is None:
        raise InputError("--json needs --out FILE; for rows as JSON, pass --format jsonl")

    from flaky_tracker.export import export as write_rows
    from flaky_tracker.home import Home
    from flaky_tracker.renames import load_renames
    from flaky_tracker.store import open_store

    name = out.name.lower().removesuffix(".gz") if out else ""
    file_format = file_format or (
        "jsonl" if name.endswith((".jsonl", ".ndjson", ".json")) else "csv"
    )
    with open_store(Home.locate(home)) as store:
        renames = load_renames(store.home)
        names = renames.all_names(check) if check else [None]
        attempts = chain.from_iterable(store.attempts(check=each, lane=lane) for each in names)
        with _opened(out) as stream:
            count = write_rows(attempts, renames, stream, file_format)
        for problem in store.problems:
            tell(f"warning: {problem}")
    if as_json:
        print_json({"path": out, "format": file_format, "attempts": count})
    elif out:
        say(f"Wrote {count:,} attempt{'' if count == 1 else 's'} to {out}.")


@contextmanager
def _opened(out: Path | None) -> Iterator[TextIO]:
    """A file appears whole or not at all."""
    if out is None:
        with open(sys.stdout.fileno(), "w", encoding="utf-8", newline="", closefd=False) as stream:
            yield stream
        return
    if out.exists() and not out.is_file():  # a pipe or a device must not be replaced
        with out.open("w", encoding="utf-8", newline="") as stream:
            yield stream
        return
    out.parent.mkdir(parents=True, exist_ok=True)
    draft = out.with_name(f".{out.name}.{os.getpid()}")
    try:
        opener = gzip.open if out.suffix == ".gz" else open
        with opener(draft, "wt", encoding="utf-8", newline="") as stream:
            yield stream
        draft.replace(out)
    finally:
        draft.unlink(missing_ok=True)
