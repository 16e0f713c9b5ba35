"""`nightowl replay`"""

from pathlib import Path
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
from nightowl_base.calls import ReplayCall


def register(app: typer.Typer) -> None:
    example = "Example: nightowl replay trace.json --url http://127.0.0.1:8000"
    app.command(rich_help_panel=HUNT_PANEL, epilog=example)(replay)


def replay(
    trace: Annotated[
        Path, typer.Argument(metavar="TRACE", help="An attempt's trace.json, or a shrunk one.")
    ],
    attempts: Annotated[
        int,
        typer.Option("-n", "--attempts", metavar="N", min=1, help="How many times to replay it."),
    ] = 1,
    url: hunt.UrlOption = None,
    server_args: hunt.ServerArgsOption = "",
    max_time: hunt.MaxTimeOption = None,
    timeout: hunt.TimeoutOption = None,
    lane: LaneOption = None,
    engine: EngineOption = None,
    matrix: MatrixOption = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Send a failure's saved requests (its trace) again, and say whether it fails again."""
    from harness.cli.hunt_view import hunt_and_conclude

    call = ReplayCall(
        trace,
        attempts=attempts,
        url=url,
        server_args=server_args,
        timeout=timeout,
        max_time=max_time,
        lane=lane,
        engine=engine,
        matrix=matrix,
        home=home,
    )
    hunt_and_conclude(call, as_json=as_json)
