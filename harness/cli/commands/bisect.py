"""`nightowl bisect`"""

from typing import Annotated, Literal

import typer

from harness.cli import hunt_options as hunt
from harness.cli.hunt_call import target_of
from harness.cli.options import (
    HUNT_PANEL,
    EngineOption,
    HomeOption,
    JobsOption,
    JsonOption,
    LaneOption,
    MatrixOption,
    OnOption,
    Place,
)
from nightowl_base.calls import BisectCall


def register(app: typer.Typer) -> None:
    example = "Example: nightowl bisect --good v1.2 --bad main --build make -- ./check.sh"
    app.command(rich_help_panel=HUNT_PANEL, epilog=example)(bisect)


def bisect(
    good: Annotated[str, typer.Option(metavar="REV", help="A commit without the fault.")],
    bad: Annotated[str, typer.Option(metavar="REV", help="A commit that has the fault.")],
    target: hunt.TargetArgument = None,
    repo: hunt.RepoOption = None,
    build: hunt.BuildOption = None,
    build_from: hunt.BuildFromOption = None,
    build_cost: Annotated[
        float | None,
        typer.Option(
            metavar="RUNS",
            help="How many runs take as long as one build. With --warm, the engine's start "
            "counts as part of the build.",
            show_default="measured",
        ),
    ] = None,
    suspects: Annotated[
        list[str] | None,
        typer.Option(
            "--suspect",
            metavar="GLOB",
            help="Make commits that touch these paths ten times as likely at the outset. No "
            "commit is excluded. Repeatable.",
        ),
    ] = None,
    signature: hunt.SignatureOption = None,
    max_runs: hunt.MaxRunsOption = None,
    max_time: hunt.MaxTimeOption = None,
    workers: JobsOption = None,
    on: OnOption = Place.LOCAL,
    warm: hunt.WarmOption = False,
    timeout: hunt.TimeoutOption = None,
    fresh: hunt.FreshOption = False,
    name: hunt.NameOption = None,
    lane: LaneOption = None,
    engine: EngineOption = None,
    matrix: MatrixOption = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
    metric: hunt.MetricOption = None,
    find: Annotated[
        Literal["regression", "fix"],
        typer.Option(
            help="With `fix`, find the commit that ended the failure; --bad is then the older "
            "commit."
        ),
    ] = "regression",
) -> None:
    """Find the commit that brought in a failure, even a rare one, or that moved a number.

    It runs the target at the commits that tell the most, each in a checkout of its own, until one
    commit stands out. The same call resumes an interrupted search.
    """
    from harness.cli.hunt_view import hunt_and_conclude

    call = BisectCall(
        target_of(target),
        good=good,
        bad=bad,
        repo=repo,
        build=build,
        build_from=build_from,
        build_cost=build_cost,
        suspect=suspects or (),
        signature=signature,
        max_runs=max_runs,
        warm=warm,
        fresh=fresh,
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
        find=find,
    )
    hunt_and_conclude(call, as_json=as_json)
