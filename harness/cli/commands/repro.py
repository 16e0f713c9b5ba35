"""`nightowl repro`"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from harness.cli.hunt_options import (
    MaxTimeOption,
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
from harness.cli.output import tell
from nightowl_base.advice import repro_any_command, repro_check_command
from nightowl_base.errors import InputError

if TYPE_CHECKING:
    from flaky_tracker.home import Home
    from flaky_tracker.records import Attempt


def register(app: typer.Typer) -> None:
    example = "Example: nightowl repro -n 30 -- pytest tests/test_moe.py"
    app.command(rich_help_panel=HUNT_PANEL, epilog=example)(repro)


def repro(
    target: TargetArgument = None,
    attempts: Annotated[
        int | None,
        typer.Option("-n", "--attempts", metavar="N", min=1, help="Attempts.", show_default="10"),
    ] = None,
    until_failure: Annotated[
        bool, typer.Option("--until-failure", help="Stop at the first failure.")
    ] = False,
    precision: Annotated[
        float | None,
        typer.Option(help="Stop once the rate is known to within this, such as 0.05."),
    ] = None,
    max_time: MaxTimeOption = None,
    attempt: Annotated[
        str | None,
        typer.Option(
            metavar="ID",
            help="Replay a recorded attempt's configuration.",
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
) -> None:
    """Run a check or a command again and again, and give its failure rate."""
    from flaky_tracker.home import Home
    from harness.cli.hunt_call import placed, seconds_in, target_options, this_call, with_place
    from harness.cli.hunt_view import conclude
    from harness.hunt import repro as hunt
    from harness.hunt.core.session import HuntOptions
    from harness.hunt.core.target import find_target
    from harness.hunt.replay import replay_target
    from harness.process.progress import Display

    if precision is not None and not 0 < precision < 0.5:
        raise InputError(f"--precision is {precision:g}; give a fraction below 0.5, such as 0.05")
    wanted = target_options(target, name, matrix, lane, engine, timeout)
    wanted = replace(wanted, commit=commit, warm=warm)
    located = Home.locate(home)
    if target and attempt is not None:
        raise InputError("--attempt brings its own target; leave the check or command out")
    if target:
        replayed = _evaluated(located, wanted.check, matrix) if wanted.check else None
    else:
        replayed = _recorded(located, attempt, matrix)
    which = ["--attempt", replayed.id] if replayed and attempt is None and not target else []
    options = HuntOptions(
        home=located,
        command=this_call(add=which),
        resume_command=this_call(add=[*which, "--resume"]),
        workers=workers or 1,
        max_seconds=seconds_in(max_time, "--max-time"),
        resume=resume,
    )
    wanted = placed(wanted, on, replayed.lane if replayed else None)
    found = replay_target(replayed, located, wanted) if replayed else find_target(wanted)
    options = with_place(options, found, wanted, workers)
    goal = hunt.Goal(attempts, 1 if until_failure else None, precision)
    with Display() as display:
        answer = hunt.repro(found, goal, options, display, replayed)
    conclude(answer, located, as_json=as_json)


def _recorded(home: "Home", attempt_id: str | None, matrix: Path | None) -> "Attempt":
    """That attempt, or the latest failure that was no hunt's experiment."""
    from flaky_tracker.scope import COUNTED_PURPOSES
    from flaky_tracker.store import open_store

    if attempt_id is not None or home.bundles():
        with open_store(home) as store:
            for problem in store.problems:
                tell(f"warning: {problem}")
            if attempt_id is not None:
                return store.find(attempt_id)[0]
            for failure in store.attempts(outcomes=["failed"], newest_first=True):
                if failure.purpose in COUNTED_PURPOSES:
                    return failure
    raise InputError(
        f"no failure is recorded, so there is none to replay.\n{_what_can_run(matrix)}"
    )


def _evaluated(home: "Home", check: str, matrix: Path | None) -> "Attempt | None":
    """A check that only `eval` has run is in no matrix, so its latest attempt stands for it."""
    from harness.hunt.core.target import matrix_if_usable

    if check in matrix_if_usable(matrix).checks or not home.bundles():
        return None
    from flaky_tracker.store import open_store

    with open_store(home) as store:
        latest_first = store.attempts(check=check, newest_first=True)
        return next((found for found in latest_first if found.purpose == "eval"), None)


def _what_can_run(path: Path | None) -> str:
    from harness.hunt.core.target import matrix_if_usable
    from harness.hunt.repro import DEFAULT_ATTEMPTS

    command = f"Repeat any command:\n  {repro_any_command(DEFAULT_ATTEMPTS)}"
    checks = {
        repro_check_command(name, DEFAULT_ATTEMPTS): ", ".join(check.lanes)
        for name, check in matrix_if_usable(path).checks.items()
    }
    if not checks:
        return command
    width = max(map(len, checks))
    lines = [f"  {call:<{width}}  # on {lanes}" for call, lanes in checks.items()]
    return "\n".join(["Repeat a check:", *lines, command])
