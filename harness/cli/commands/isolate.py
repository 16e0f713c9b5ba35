"""`nightowl isolate`"""

from typing import Annotated, Literal

import typer

from harness.cli import hunt_options as hunt
from harness.cli.hunt_call import target_of
from harness.cli.options import (
    HUNT_PANEL,
    EngineOption,
    HomeOption,
    JsonOption,
    LaneOption,
    MatrixOption,
)
from nightowl_base.calls import IsolateCall


def register(app: typer.Typer) -> None:
    example = "Example: nightowl isolate gsm8k-smollm2 --switch VLLM_USE_DEEP_GEMM=0"
    app.command(rich_help_panel=HUNT_PANEL, epilog=example)(isolate)


def isolate(
    target: hunt.TargetArgument = None,
    switches: Annotated[
        list[str] | None,
        typer.Option(
            "--switch",
            metavar="SETTING",
            help="A setting of your own to try: NAME=VALUE words, then any options for the "
            "server. Repeatable.",
        ),
    ] = None,
    vendor: Annotated[
        Literal["nvidia", "amd", "cpu"] | None,
        typer.Option(
            help="The GPU vendor whose debugging switches are tried.", show_default="the lane's"
        ),
    ] = None,
    ladder: Annotated[
        bool, typer.Option(help="Try the built-in switches as well as your own.")
    ] = True,
    signature: hunt.SignatureOption = None,
    max_runs: hunt.MaxRunsOption = None,
    max_time: hunt.MaxTimeOption = None,
    workers: hunt.WorkersOption = 1,
    timeout: hunt.TimeoutOption = None,
    fresh: hunt.FreshOption = False,
    name: hunt.NameOption = None,
    lane: LaneOption = None,
    engine: EngineOption = None,
    matrix: MatrixOption = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
    metric: hunt.MetricOption = None,
) -> None:
    """Find the setting that makes a failure vanish.

    It tries a ladder of built-in switches, such as eager mode and no prefix caching, and your own.
    Each takes turns with the unchanged check.
    """
    from harness.cli.hunt_view import hunt_and_conclude

    call = IsolateCall(
        target_of(target),
        switch=switches or (),
        vendor=vendor,
        ladder=ladder,
        signature=signature,
        max_runs=max_runs,
        fresh=fresh,
        timeout=timeout,
        max_time=max_time,
        name=name,
        jobs=workers,
        lane=lane,
        engine=engine,
        matrix=matrix,
        home=home,
        metric=metric,
    )
    hunt_and_conclude(call, as_json=as_json)
