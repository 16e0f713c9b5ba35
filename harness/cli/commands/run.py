"""`nightowl run`"""

from typing import Annotated

import typer

from harness.cli.options import (
    RUN_PANEL,
    CommitOption,
    EngineOption,
    HomeOption,
    JobsOption,
    JsonOption,
    JunitOption,
    LaneOption,
    MatrixOption,
    OnOption,
    Place,
)
from harness.cli.output import finish
from nightowl_base.calls import RunCall


def register(app: typer.Typer) -> None:
    example = "Example: nightowl run gsm8k-smollm2 --junit results.xml"
    app.command(rich_help_panel=RUN_PANEL, epilog=example)(run)


def run(
    checks: Annotated[
        list[str] | None,
        typer.Argument(metavar="[CHECK]...", help="Checks to run.", show_default="the lane's"),
    ] = None,
    lane: LaneOption = None,
    tags: Annotated[
        list[str] | None, typer.Option("--tag", help="Run the checks with this tag. Repeatable.")
    ] = None,
    workers: JobsOption = None,
    on: OnOption = Place.LOCAL,
    engine: EngineOption = None,
    commit: CommitOption = None,
    verify_commit: Annotated[
        bool,
        typer.Option(
            "--verify-commit",
            help="Run only if the engine really is a build of --commit. Without an engine of "
            "your own, vLLM's wheel of that commit is installed.",
        ),
    ] = False,
    branch: Annotated[
        str | None, typer.Option(help="The branch to record.", show_default="the CI job's")
    ] = None,
    run_id: Annotated[
        str | None,
        typer.Option(
            metavar="ID", help="An id for this run. Give all lanes of one night the same one."
        ),
    ] = None,
    nightly: Annotated[
        bool, typer.Option("--nightly", help="Record it as the nightly, and write the report.")
    ] = False,
    hunt: Annotated[
        bool | None,
        typer.Option(
            help="Confirm, shrink and bisect each new failure.",
            show_default="with --nightly, if the matrix has `hunt:`",
        ),
    ] = None,
    junit: JunitOption = None,
    matrix: MatrixOption = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run the matrix's checks for this host, record every attempt, and give the verdict."""
    from harness.cli.verdicts import announce
    from harness.fleet.runs import run_checks

    call = RunCall(
        checks or (),
        tag=tags or (),
        jobs=workers,
        on=on,
        commit=commit,
        verify_commit=verify_commit,
        branch=branch,
        run_id=run_id,
        nightly=nightly,
        hunt=hunt,
        lane=lane,
        engine=engine,
        matrix=matrix,
        home=home,
    )
    done = run_checks(call)
    report, hunts = done.write_report if nightly else None, done.hunts.run if done.hunts else None
    announce(done.verdict, as_json=as_json, junit=junit, report=report, hunt=hunts)
    finish(done.exit_status)
