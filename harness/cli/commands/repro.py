"""`nightowl repro`"""

from typing import Annotated

import typer

from harness.cli.hunt_call import target_of
from harness.cli.hunt_options import (
    MaxTimeOption,
    MetricOption,
    NameOption,
    TargetArgument,
    TimeoutOption,
    WarmOption,
)
from harness.cli.options import (
    HUNT_PANEL,
    CommitOption,
    EngineOption,
    HomeOption,
    JobsOption,
    JsonOption,
    LaneOption,
    MatrixOption,
    OnOption,
    Place,
)
from nightowl_base.calls import ReproCall


def register(app: typer.Typer) -> None:
    example = "Example: nightowl repro -n 30 -- pytest tests/test_moe.py"
    app.command(rich_help_panel=HUNT_PANEL, epilog=example)(repro)


def repro(
    target: TargetArgument = None,
    attempts: Annotated[
        int | None,
        typer.Option(
            "-n",
            "--attempts",
            metavar="N",
            min=1,
            help="How many attempts to make.",
            show_default="10",
        ),
    ] = None,
    until_failure: Annotated[
        bool,
        typer.Option("--until-failure", help="Stop at the first failure, or after 1,000 attempts."),
    ] = False,
    precision: Annotated[
        float | None,
        typer.Option(
            help="Stop once the rate's 95% interval reaches no further than this each way. 0.05 "
            "takes at most 381 attempts."
        ),
    ] = None,
    max_time: MaxTimeOption = None,
    attempt: Annotated[
        str | None,
        typer.Option(
            metavar="ID",
            help="Run a recorded attempt's configuration again, and list what differs on this "
            "host.",
            show_default="with no target, the latest failure",
        ),
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Continue the same repro, if it was cut short.")
    ] = False,
    workers: JobsOption = None,
    on: OnOption = Place.LOCAL,
    warm: WarmOption = False,
    timeout: TimeoutOption = None,
    name: NameOption = None,
    lane: LaneOption = None,
    engine: EngineOption = None,
    commit: CommitOption = None,
    matrix: MatrixOption = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
    metric: MetricOption = None,
) -> None:
    """Measure how often a check or a command fails, by running it again and again.

    It stops at the first of -n, --until-failure, --precision and --max-time.
    """
    from harness.cli.hunt_view import hunt_and_conclude

    call = ReproCall(
        target_of(target),
        attempts=attempts,
        until_failure=until_failure,
        precision=precision,
        attempt=attempt,
        resume=resume,
        warm=warm,
        commit=commit,
        on=on,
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
