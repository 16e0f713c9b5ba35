"""`nightowl compare`"""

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
    OnOption,
    Place,
)
from harness.cli.output import finish, print_json, say
from nightowl_base.calls import DEFAULT_ROUNDS, CompareCall
from nightowl_base.streams import tell


def register(app: typer.Typer) -> None:
    example = (
        "Example: nightowl compare --repo ~/vllm --before main --after my-fix mrope > table.md"
    )
    app.command(rich_help_panel=HUNT_PANEL, epilog=example)(compare)


def compare(
    before: Annotated[str, typer.Option(metavar="REV", help="The commit to compare against.")],
    after: Annotated[str, typer.Option(metavar="REV", help="The commit with the change.")],
    checks: Annotated[
        list[str] | None,
        typer.Argument(metavar="[CHECK]...", help="Checks to run.", show_default="the lane's"),
    ] = None,
    tags: Annotated[
        list[str] | None, typer.Option("--tag", help="Run the checks with this tag. Repeatable.")
    ] = None,
    rounds: Annotated[
        int,
        typer.Option(
            min=2,
            max=100,
            help="How often to start the engine at each commit, when measuring speed.",
        ),
    ] = DEFAULT_ROUNDS,
    merge: Annotated[
        bool,
        typer.Option(
            "--merge", help="Run nothing, and put the imported results of all lanes into one table."
        ),
    ] = False,
    repo: hunt.RepoOption = None,
    build: hunt.BuildOption = None,
    build_from: hunt.BuildFromOption = None,
    max_runs: hunt.MaxRunsOption = None,
    max_time: hunt.MaxTimeOption = None,
    timeout: hunt.TimeoutOption = None,
    fresh: hunt.FreshOption = False,
    on: OnOption = Place.LOCAL,
    lane: LaneOption = None,
    engine: EngineOption = None,
    matrix: MatrixOption = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compare the accuracy, log-probabilities and speed of two commits, in a Markdown table."""
    from harness.fleet.calls import answer_comparison

    call = CompareCall(
        checks or (),
        before=before,
        after=after,
        tag=tags or (),
        rounds=rounds,
        merge=merge,
        repo=repo,
        build=build,
        build_from=build_from,
        max_runs=max_runs,
        max_time=max_time,
        timeout=timeout,
        fresh=fresh,
        on=on,
        lane=lane,
        engine=engine,
        matrix=matrix,
        home=home,
    )
    compared = answer_comparison(call)
    if as_json:
        print_json(compared.as_json())
    else:
        say(compared.markdown)
    if compared.resume:
        tell(f"Resume: {compared.resume}")
    finish(compared.exit_status)
