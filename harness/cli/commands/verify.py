"""`nightowl verify`"""

from typing import Annotated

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
from nightowl_base.calls import VerifyCall


def register(app: typer.Typer) -> None:
    example = "Example: nightowl verify --before main --after my-fix -- ./check.sh"
    app.command(rich_help_panel=HUNT_PANEL, epilog=example)(verify)


def verify(
    before: Annotated[str, typer.Option(metavar="REV", help="A commit that has the fault.")],
    after: Annotated[
        str, typer.Option(metavar="REV", help="The commit that should be free of it.")
    ],
    target: hunt.TargetArgument = None,
    repo: hunt.RepoOption = None,
    build: hunt.BuildOption = None,
    build_from: hunt.BuildFromOption = None,
    signature: hunt.SignatureOption = None,
    max_runs: hunt.MaxRunsOption = None,
    max_time: hunt.MaxTimeOption = None,
    workers: JobsOption = None,
    on: OnOption = Place.LOCAL,
    timeout: hunt.TimeoutOption = None,
    fresh: hunt.FreshOption = False,
    name: hunt.NameOption = None,
    lane: LaneOption = None,
    engine: EngineOption = None,
    matrix: MatrixOption = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
    metric: hunt.MetricOption = None,
    good: Annotated[
        str | None,
        typer.Option(
            metavar="REV",
            help="With --metric: a healthy commit, whose level the number should return to.",
        ),
    ] = None,
) -> None:
    """Tell a fix from luck, by running the commits before and after it in turn.

    It exits 0 for fixed, 1 for not_fixed and 4 for inconclusive.
    """
    from harness.cli.hunt_view import hunt_and_conclude

    call = VerifyCall(
        target_of(target),
        before=before,
        after=after,
        repo=repo,
        build=build,
        build_from=build_from,
        signature=signature,
        max_runs=max_runs,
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
        good=good,
    )
    hunt_and_conclude(call, as_json=as_json)
