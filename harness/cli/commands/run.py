"""`nightowl run`"""

from pathlib import Path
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
from harness.cli.output import Exit, finish, tell
from nightowl_base.errors import InputError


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
            "--verify-commit", help="Run only on a build of --commit: yours, or the makers' wheel."
        ),
    ] = False,
    branch: Annotated[
        str | None, typer.Option(help="The branch to record.", show_default="the CI job's")
    ] = None,
    run_id: Annotated[
        str | None, typer.Option(metavar="ID", help="An id that one night's lanes share.")
    ] = None,
    nightly: Annotated[
        bool, typer.Option("--nightly", help="Record it as the nightly, and write the report.")
    ] = False,
    hunt: Annotated[
        bool | None,
        typer.Option(
            help="Confirm and bisect each new failure.",
            show_default="with --nightly, if the matrix has `hunt:`",
        ),
    ] = None,
    junit: JunitOption = None,
    matrix: MatrixOption = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run this lane's checks, record every attempt, and give the verdict."""
    from harness.cli.verdicts import announce, carry_out
    from harness.matrix import load_matrix
    from harness.run.order import RunOptions, order_matrix
    from harness.run.sealed import run_under_pytest

    options = RunOptions(
        home, lane, engine, commit, branch, run_id, "nightly" if nightly else "run", verify_commit
    )
    loaded = load_matrix(matrix)
    hunts, wants_hunts = None, hunt or (hunt is None and nightly and loaded.settings.hunt)
    if on is Place.SLURM:
        from harness.fleet.slurm.run import order_lanes, run_on_slurm

        unhunted = "failures are not hunted by `run --on slurm`; use `nightowl bisect --on slurm`"
        if hunt:
            raise InputError(unhunted)
        if wants_hunts:
            tell(f"warning: {unhunted}")
        order = order_lanes(loaded, options, checks or (), tags or ())
        order, verdict = run_on_slurm(order, loaded, workers)
    else:
        order = order_matrix(loaded, options, checks or (), tags or ())
        if wants_hunts:
            from harness.cli.night_hunts import NightHunts

            hunts = NightHunts(loaded, order, workers or 1, was_asked=bool(hunt))
        verdict = carry_out(order, lambda run: run_under_pytest(run, workers or 1))

    def write_report() -> Path | None:
        from harness.cli.reporting import write_after_nightly

        return write_after_nightly(order, loaded, partial=bool(checks or tags))

    report = write_report if nightly else None
    announce(
        verdict, as_json=as_json, junit=junit, report=report, hunt=hunts.run if hunts else None
    )
    finish(Exit.INTERRUPTED if hunts and hunts.interrupted else Exit(verdict.exit_status))
