"""`nightowl pipeline`: the generators, and the steps that the generated files call."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from harness.cli.options import SETUP_PANEL, JsonOption, MatrixOption
from harness.cli.output import finish
from harness.cli.pipeline_files import HuntFlag, NoHome, answer_with, generator, warn
from nightowl_base.errors import InputError
from nightowl_base.exits import Exit
from nightowl_base.streams import tell
from nightowl_base.wording import counted

if TYPE_CHECKING:
    from harness.fleet.build_plan import BuildPlan
    from harness.fleet.files import ServiceName
    from harness.fleet.services import Service
    from harness.matrix import Matrix

_SERVICES: dict["ServiceName", str] = {"buildkite": "Buildkite", "github": "GitHub Actions"}
_EXAMPLES = {"lane": " --lane l4 --shard 0", "upload": " ci/pipelines/buildkite-nightly.yml"}

_Revision = Annotated[
    str | None,
    typer.Option(
        "--commit",
        metavar="REV",
        envvar=["NIGHTOWL_RESOLVED_COMMIT", "NIGHTOWL_COMMIT"],
        show_envvar=False,
        help="A hash, branch or tag of the engine.",
        show_default="$NIGHTOWL_COMMIT, or the branch's newest",
    ),
]


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="Generate CI pipelines from the matrix.", no_args_is_help=True)
    for service, title in _SERVICES.items():
        group.command(
            service,
            help=f"Print the nightly for {title}, or write all of its files.",
            rich_help_panel="Generate",
            epilog=f"Example: nightowl pipeline {service} --write",
        )(generator(service))
    for step in (commit, upload, plan, lane, wait, report, cancel):
        options = _EXAMPLES.get(step.__name__, "")
        example = f"Example: nightowl pipeline {step.__name__}{options}"
        group.command(rich_help_panel="Steps of a pipeline", epilog=example)(step)
    app.add_typer(group, name="pipeline", rich_help_panel=SETUP_PANEL)


def commit(
    revision: _Revision = None,
    matrix: MatrixOption = None,
    home: NoHome = None,
    as_json: JsonOption = False,
) -> None:
    """Print the full hash of the engine's commit that a night would test."""
    from harness.fleet.commits import engine_repository, resolve
    from harness.matrix import load_matrix

    loaded = load_matrix(matrix)
    resolved = resolve(loaded, engine_repository(loaded.settings.ci), (revision or "").strip())
    answer_with(resolved, resolved.commit, as_json)


def upload(
    file: Annotated[Path, typer.Argument(help="The generated nightly pipeline.")],
    revision: _Revision = None,
    matrix: MatrixOption = None,
    home: NoHome = None,
    as_json: JsonOption = False,
) -> None:
    """Upload the nightly to Buildkite for tonight's commit, without any lane that it refuses."""
    from harness.fleet.buildkite_upload import upload_night
    from harness.matrix import load_matrix

    chosen, refused = upload_night(load_matrix(matrix), file, (revision or "").strip(), warn)
    answer_with(
        {"commit": chosen, "refused": refused}, f"Uploaded the night for {chosen}.", as_json
    )


def plan(
    hunt: HuntFlag = False,
    revision: _Revision = None,
    matrix: MatrixOption = None,
    home: NoHome = None,
    as_json: JsonOption = False,
) -> None:
    """Choose the commit, set the deadline and split the work; write that to nightowl-ci/plan."""
    import json

    from harness.fleet.build_plan import slug
    from harness.fleet.buildkite import hunt_steps
    from harness.fleet.buildkite_upload import upload_steps
    from harness.fleet.planning import plan_hunt, plan_night
    from harness.fleet.services import Buildkite, current_service
    from harness.matrix import load_matrix

    loaded, service = load_matrix(matrix), current_service()
    if hunt:
        made = plan_hunt(loaded, os.environ, service.run_id())
        if isinstance(service, Buildkite):
            upload_steps(loaded, hunt_steps(loaded, made.shards), made.commit, made.branch, warn)
    else:
        made = plan_night(loaded, (revision or "").strip(), service.run_id(), warn)
    lanes = json.dumps([slug(name) for name in made.shards])
    merged = json.dumps(made.is_merged)
    service.tell_later_steps({"commit": made.commit, "lanes": lanes, "merged": merged})
    for warning in (*made.warnings, *(f"{k}: {gap}" for k, gap in made.unpublished.items())):
        warn(warning)
    lines = [f"{made.run_id} is at {made.commit}, and ends at {made.deadline:%F %H:%M} UTC."]
    for name, shards in made.shards.items():
        work = f"{counted(sum(map(len, shards)), 'attempt')} in {counted(len(shards), 'shard')}"
        lines.append(f"  {name}: {made.hunt.kind if made.hunt else work}")
    answer_with(made, "\n".join(lines), as_json)


def lane(
    name: Annotated[str, typer.Option("--lane", help="The lane to run.")],
    shard: Annotated[
        int, typer.Option(min=0, help="Which share of the lane's attempts to run, counted from 0.")
    ] = 0,
    matrix: MatrixOption = None,
    home: NoHome = None,
    as_json: JsonOption = False,
) -> None:
    """Run a lane's part of the plan. It exits 3 only when a retry could help."""
    from harness.fleet.absences import noting_cause
    from harness.fleet.commits import trust_checkout

    with noting_cause(name):
        trust_checkout()
        _run_lane(name, shard, matrix, as_json)


def _run_lane(name: str, shard: int, matrix: Path | None, as_json: bool) -> None:
    from harness.cli.verdicts import announce
    from harness.fleet.hunts import run_hunt
    from harness.fleet.lane import run_shard
    from harness.fleet.lane_hunts import ShardHunts
    from harness.run.sealed import run_under_pytest
    from harness.run.session import carry_out

    loaded, planned, service = _join_build(matrix)
    if planned.hunt:
        answer = run_hunt(loaded, planned, planned.hunt, name, tell)
        answer_with(answer, answer.text.rstrip(), as_json)
        raise typer.Exit(answer.status)
    hunts = ShardHunts(loaded, planned, name, shard) if loaded.settings.hunt else None
    verdict, status = run_shard(
        loaded,
        planned,
        name,
        shard,
        service,
        lambda order: carry_out(
            order, lambda run: run_under_pytest(run, loaded.lanes[name].ci.jobs)
        ),
    )
    announce(verdict, as_json=as_json, junit=None, hunt=hunts.run if hunts else None)
    finish(Exit(status))


def wait(
    matrix: MatrixOption = None,
    home: NoHome = None,
    as_json: JsonOption = False,
    minutes: Annotated[
        float | None, typer.Option(min=0, help="Exit 4 if it is still waiting after so long.")
    ] = None,
) -> None:
    """Wait until the lanes have finished or the deadline has passed."""
    from harness.fleet.gathering import StillWaitingError, wait_for_lanes

    try:
        late = wait_for_lanes(*_join_build(matrix), tell, minutes)
    except StillWaitingError as waiting:
        answer_with({"unfinished": waiting.lanes}, str(waiting), as_json)
        finish(Exit.INCONCLUSIVE)
    text = f"Not finished by the deadline: {', '.join(late)}." if late else "No lane is running."
    answer_with({"unfinished": late}, text, as_json)


def report(matrix: MatrixOption = None, home: NoHome = None, as_json: JsonOption = False) -> None:
    """Merge the lanes' results with the history, store it, annotate the build and publish."""
    from harness.fleet.gathering import gather

    loaded, planned, service = _join_build(matrix)
    gathered = gather(loaded, planned, service)
    for problem in (*gathered.problems, *gathered.absences):
        warn(problem)
    if as_json or planned.hunt:  # `nightowl report` has told a night's verdict
        answer_with(gathered, gathered.summary, as_json)
    finish(Exit(gathered.status))


def cancel(matrix: MatrixOption = None, home: NoHome = None, as_json: JsonOption = False) -> None:
    """Cancel this run of GitHub Actions, so that a job without a runner does not keep it open."""
    from harness.fleet.services import current_service

    current_service().cancel_build()
    answer_with({"cancelled": True}, "The run is cancelled.", as_json)


def _join_build(matrix: Path | None) -> tuple["Matrix", "BuildPlan", "Service"]:
    from harness.fleet.build_plan import load_plan
    from harness.fleet.services import current_service
    from harness.matrix import load_matrix

    loaded, service = load_matrix(matrix), current_service()
    service.fetch_plan()
    planned = load_plan()
    if unknown := planned.shards.keys() - loaded.lanes.keys():
        raise InputError(f'has no lane "{min(unknown)}", so the plan is not its own', loaded.path)
    return loaded, planned, service
