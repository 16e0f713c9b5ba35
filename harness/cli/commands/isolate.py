"""`nightowl isolate`"""

from typing import Annotated, Literal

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
            help="Your own switch: NAME=VALUE, a server's arguments, or both. Repeatable.",
        ),
    ] = None,
    vendor: Annotated[
        Literal["nvidia", "amd", "cpu"] | None,
        typer.Option(help="Whose debugging ladder to climb.", show_default="the lane's"),
    ] = None,
    ladder: Annotated[bool, typer.Option(help="Without it, only your own switches run.")] = True,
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
) -> None:
    """Find the switch that makes a fault vanish."""
    from harness.cli.hunt_call import hunt_options, target_options
    from harness.cli.hunt_view import conclude
    from harness.hunt import isolate as isolating
    from harness.hunt.core.target import find_target
    from harness.hunt.evidence import wanted_fault
    from harness.hunt.ladder import users_switch
    from harness.process.progress import Display

    own = [users_switch(text) for text in switches or ()]
    found = find_target(target_options(target, name, matrix, lane, engine, timeout))
    options = hunt_options(home, workers, max_runs, max_time, fresh)
    whose = (vendor or found.job.vendor) if ladder else None
    with Display() as display:
        answer = isolating.isolate(found, own, whose, wanted_fault(signature), options, display)
    conclude(answer, options.home, as_json=as_json)
