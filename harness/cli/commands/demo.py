"""`nightowl demo`: the dashboard of a simulated month."""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli.history_options import HiddenMatrixOption
from harness.cli.options import SETUP_PANEL, JsonOption
from harness.cli.output import print_json, say
from nightowl_base.wording import short_path


def register(app: typer.Typer) -> None:
    example = "Example: nightowl demo --out demo"
    app.command(rich_help_panel=SETUP_PANEL, epilog=example)(demo)


def demo(
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where to write it.", show_default="demo, in the cache"),
    ] = None,
    as_json: JsonOption = False,
    home: Annotated[Path | None, typer.Option("--home", hidden=True)] = None,
    matrix: HiddenMatrixOption = None,
) -> None:
    """Write the dashboard of a simulated month. It needs no GPU, and leaves your history alone."""
    import shlex

    from flaky_tracker.demo import write_demo
    from harness.run.reporting import report_lines
    from nightowl_base.cache import cache_folder

    written, history = write_demo(out.expanduser().absolute() if out else cache_folder() / "demo")
    if as_json:
        print_json(written.as_json() | {"home": history.folder})
    else:
        say("\n".join(report_lines(written)))
        say(f"Its history: nightowl status --home {shlex.quote(short_path(history.folder))}")
