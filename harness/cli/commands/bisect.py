"""`nightowl bisect`"""

import math
from dataclasses import replace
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
from nightowl_base.errors import InputError


def register(app: typer.Typer) -> None:
    example = "Example: nightowl bisect --good v1.2 --bad main --build make -- ./check.sh"
    app.command(rich_help_panel=HUNT_PANEL, epilog=example)(bisect)


def bisect(
    good: Annotated[str, typer.Option(metavar="REV", help="A commit from before the rise.")],
    bad: Annotated[str, typer.Option(metavar="REV", help="A commit that has the fault.")],
    target: hunt.TargetArgument = None,
    repo: hunt.RepoOption = None,
    build: hunt.BuildOption = None,
    build_from: hunt.BuildFromOption = None,
    build_cost: Annotated[
        float | None,
        typer.Option(metavar="RUNS", help="What a build costs, in runs.", show_default="measured"),
    ] = None,
    suspects: Annotated[
        list[str] | None,
        typer.Option(
            "--suspect", metavar="GLOB", help="Commits that touch it are tried first. Repeatable."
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
) -> None:
    """Find the commit at which a failure rate rose, however rare the failure."""
    from harness.cli.hunt_call import (
        hunt_options,
        placed,
        repository_and_recipe,
        target_options,
        with_place,
    )
    from harness.cli.hunt_view import conclude
    from harness.hunt import bisect as bisecting
    from harness.hunt.builds.recipe import Recipe
    from harness.hunt.core.target import find_target
    from harness.hunt.decide.bisect import DEFAULT_BUDGET
    from harness.hunt.evidence import wanted_fault
    from harness.process.progress import Display

    if build_cost is not None and not 0 <= build_cost < math.inf:
        raise InputError(f"--build-cost is {build_cost:g}; give 0 or more runs")
    if warm and on is Place.SLURM:
        raise InputError("--warm cannot keep an engine between Slurm jobs; leave one of them out")
    asked = replace(target_options(target, name, matrix, lane, engine, timeout), warm=warm)
    asked = placed(asked, on)
    found = find_target(asked, in_checkout=True)
    repository, recipe = repository_and_recipe(repo, Recipe(build, build_from, fresh), asked)
    ends = repository.resolve(good, "--good"), repository.resolve(bad, "--bad")
    request = bisecting.BisectRequest(
        *ends, recipe, wanted_fault(signature), suspects or (), build_cost
    )
    pinned = {"--good": ends[0], "--bad": ends[1]}
    options = hunt_options(home, workers, max_runs or DEFAULT_BUDGET, max_time, fresh, pinned)
    options = with_place(options, found, asked, workers)
    with Display() as display:
        answer = bisecting.bisect(found, repository, request, options, display)
    conclude(answer, options.home, as_json=as_json)
