"""`nightowl recorder`: hand out the one-file pytest plugin."""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli.options import SETUP_PANEL, JsonOption
from harness.cli.output import print_json, say
from nightowl_base.errors import InputError
from nightowl_base.textfile import write_atomically

RECORDER = Path(__file__).parents[2] / "in_engine" / "nightowl_recorder.py"


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=SETUP_PANEL)(recorder)


def recorder(
    out: Annotated[
        Path | None,
        typer.Option(
            "--out",
            "-o",
            metavar="PATH",
            help="The folder, or the .py file, to write it to.",
            show_default="standard output",
        ),
    ] = None,
    as_json: JsonOption = False,
    home: Annotated[Path | None, typer.Option("--home", hidden=True)] = None,
    matrix: Annotated[Path | None, typer.Option("--matrix", hidden=True)] = None,
) -> None:
    """Write a one-file pytest plugin that records any suite's results for `nightowl import`.

    Example: nightowl recorder --out tests/
    """
    source = RECORDER.read_text(encoding="utf-8")
    if out is None:
        if as_json:
            print_json({"path": RECORDER, "source": source})
        else:
            say(source.removesuffix("\n"))
        return
    path = out if out.suffix == ".py" else out / RECORDER.name
    if path.exists() and not path.read_bytes().startswith(source.partition("\n")[0].encode()):
        raise InputError("exists and is not the recorder; choose another place", path)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, source)
    if as_json:
        print_json({"path": path})
        return
    say(f"Wrote {path}.")
    say(f"Record: PYTHONPATH={path.parent} pytest -p {path.stem}")
    say("Import: nightowl import nightowl-recording.jsonl --lane LANE")
