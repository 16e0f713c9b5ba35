"""`nightowl shrink`"""

from typing import Annotated

import typer

from harness.cli import hunt_options as hunt
from harness.cli.options import (
    HUNT_PANEL,
    EngineOption,
    HomeOption,
    JsonOption,
    LaneOption,
    MatrixOption,
)
from nightowl_base.calls import ShrinkCall


def register(app: typer.Typer) -> None:
    example = "Example: nightowl shrink 3f9c1a7e --max-time 2h"
    app.command(rich_help_panel=HUNT_PANEL, epilog=example)(shrink)


def shrink(
    attempt: Annotated[
        str | None,
        typer.Argument(
            metavar="[ATTEMPT | TRACE]",
            help="A failed attempt's id, or a trace's path.",
            show_default="the latest failure",
        ),
    ] = None,
    signature: hunt.SignatureOption = None,
    switches: Annotated[
        list[str] | None,
        typer.Option(
            "--switch",
            metavar="SETTING",
            help="A setting that may make the failure more frequent: NAME=VALUE words, then any "
            "options for the server. Repeatable.",
        ),
    ] = None,
    url: hunt.UrlOption = None,
    server_args: hunt.ServerArgsOption = "",
    max_runs: hunt.MaxRunsOption = None,
    max_time: hunt.MaxTimeOption = None,
    workers: hunt.WorkersOption = 1,
    timeout: hunt.TimeoutOption = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Start over instead of resuming.")] = False,
    lane: LaneOption = None,
    engine: EngineOption = None,
    matrix: MatrixOption = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Cut a failure down to a few requests that nearly always cause it, and write them as a script.

    It starts from the attempt's trace, which is the record of the requests that it sent.
    """
    from harness.cli.hunt_view import hunt_and_conclude

    call = ShrinkCall(
        attempt,
        signature=signature,
        switch=switches or (),
        url=url,
        server_args=server_args,
        max_runs=max_runs,
        fresh=fresh,
        timeout=timeout,
        max_time=max_time,
        jobs=workers,
        lane=lane,
        engine=engine,
        matrix=matrix,
        home=home,
    )
    hunt_and_conclude(call, as_json=as_json)
