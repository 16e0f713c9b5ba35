"""`nightowl verify`"""

from typing import Annotated

import typer

from harness.cli import hunt_options as hunt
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
) -> None:
    """Tell a fix from luck, by running the commits before and after it in turn."""
    from harness.cli.hunt_call import (
        hunt_options,
        placed,
        repository_and_recipe,
        target_options,
        with_place,
    )
    from harness.cli.hunt_view import conclude
    from harness.hunt import verify as verifying
    from harness.hunt.builds.recipe import Recipe
    from harness.hunt.core.target import find_target
    from harness.hunt.decide.verify import DEFAULT_BUDGET
    from harness.hunt.evidence import wanted_fault
    from harness.process.progress import Display

    asked = target_options(target, name, matrix, lane, engine, timeout)
    asked = placed(asked, on)
    found = find_target(asked, in_checkout=True)
    repository, recipe = repository_and_recipe(repo, Recipe(build, build_from, fresh), asked)
    ends = repository.resolve(before, "--before"), repository.resolve(after, "--after")
    pinned = {"--before": ends[0], "--after": ends[1]}
    options = hunt_options(home, workers, max_runs or DEFAULT_BUDGET, max_time, fresh, pinned)
    options = with_place(options, found, asked, workers)
    with Display() as display:
        answer = verifying.verify(
            found, repository, ends, recipe, wanted_fault(signature), options, display
        )
    conclude(answer, options.home, as_json=as_json)
