"""`nightowl compare`"""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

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
from harness.cli.output import Exit, finish, print_json, say, tell

if TYPE_CHECKING:
    from flaky_tracker.hunts import ComparisonRow, Hunt, LaneCheck
    from harness.hunt.core.target import TargetOptions
    from harness.matrix import Matrix

# With four starts a side, the 99% interval of a speed is 2.6 times the spread between starts.
DEFAULT_ROUNDS = 4
_STATUSES = {"worse": Exit.FAILED, "incomplete": Exit.INCOMPLETE, "inconclusive": Exit.INCONCLUSIVE}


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
        int, typer.Option(min=2, max=100, help="Engine starts at each commit, for a speed.")
    ] = DEFAULT_ROUNDS,
    merge: Annotated[
        bool, typer.Option("--merge", help="Run nothing: judge every lane's imported results.")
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
    """Run two commits in turn, and print one Markdown table of accuracy, drift and speed."""
    from harness.cli.hunt_call import hunt_options, repository_and_recipe, seconds_in
    from harness.hunt.builds.recipe import Recipe
    from harness.hunt.comparing import turns
    from harness.hunt.comparing.selection import due_on_every_lane, jobs_on
    from harness.hunt.core.target import Target, TargetOptions, lane_for
    from harness.matrix import load_matrix
    from harness.process.progress import Display

    if merge:
        _merge_only((before, after), checks or [], tags or [], repo, matrix, home, as_json)
    loaded = load_matrix(matrix)
    for warning in loaded.warnings:
        tell(f"warning: {warning}")
    due = due_on_every_lane(loaded, checks or (), tags or ())
    asked = TargetOptions(
        check=next(iter(loaded.checks)),
        matrix=matrix,
        lane=lane,
        engine=engine,
        timeout_seconds=seconds_in(timeout, "--timeout"),
    )
    repository, recipe = repository_and_recipe(repo, Recipe(build, build_from, fresh), asked)
    ends = repository.resolve(before, "--before"), repository.resolve(after, "--after")
    if on is Place.SLURM:
        _on_slurm(loaded, asked, due, ends, rounds, home, as_json)
    chosen = lane_for(loaded, asked)
    jobs = jobs_on(loaded, chosen.name, due, asked)
    options = hunt_options(
        home, 1, max_runs, max_time, fresh, {"--before": ends[0], "--after": ends[1]}
    )
    target = Target(jobs[0], chosen, notes=[chosen.note] if chosen.note else [])
    with Display() as display:
        request = turns.CompareRequest(jobs, due, ends, rounds)
        ended = turns.compare(request, target, repository, recipe, options, display)
    _conclude(ends, _merged_rows(home, ends, due), ended, as_json)


def _on_slurm(
    matrix: "Matrix",
    asked: "TargetOptions",
    due: list["LaneCheck"],
    ends: tuple[str, str],
    rounds: int,
    home: Path | None,
    as_json: bool,
) -> NoReturn:
    """The verdict covers every lane that was submitted. The table shows the others too."""
    from flaky_tracker.home import Home
    from harness.fleet.slurm.compare import compare_on_slurm, lanes_to_compare, with_options
    from harness.hunt.comparing.selection import jobs_on
    from harness.hunt.comparing.table import markdown, sentence_of, verdict_of

    lanes = lanes_to_compare(matrix, asked.lane, due)
    jobs = {lane: jobs_on(matrix, lane, due, asked) for lane in lanes}
    call = with_options(sys.argv[1:], f"--before={ends[0]}", f"--after={ends[1]}")
    compared = compare_on_slurm(call, jobs, rounds, matrix, Home.locate(home))
    verdict = verdict_of(compared.rows)
    verdict = "inconclusive" if compared.is_cut_short and verdict != "worse" else verdict
    sentence = sentence_of(verdict, compared.rows, *ends)
    rows = compared.rows + _merged_rows(home, ends, [d for d in due if d[0] not in lanes])
    if as_json:
        result = {"verdict": verdict, "summary": sentence, "before": ends[0], "after": ends[1]}
        print_json({**result, "lanes": lanes, "rows": rows, "markdown": markdown(sentence, rows)})
    else:
        say(markdown(sentence, rows))
    finish(Exit.INTERRUPTED if compared.interrupted else _STATUSES.get(verdict, Exit.PASSED))


def _merge_only(
    revisions: tuple[str, str],
    checks: list[str],
    tags: list[str],
    repo: Path | None,
    matrix: Path | None,
    home: Path | None,
    as_json: bool,
) -> NoReturn:
    from harness.cli.hunt_call import repository_and_recipe
    from harness.hunt.builds.recipe import Recipe
    from harness.hunt.comparing.selection import due_on_every_lane
    from harness.hunt.core.target import TargetOptions
    from harness.matrix import load_matrix, load_matrix_if_any

    loaded = load_matrix(matrix) if checks or tags else load_matrix_if_any(matrix)

    def commit_of(revision: str, option: str) -> str:
        """A hash needs no repository, which the job that merges may not have."""
        if re.fullmatch(r"[0-9a-fA-F]{7,64}", revision):
            return revision.lower()
        asked = TargetOptions(check=next(iter(loaded.checks), None), matrix=matrix)
        return repository_and_recipe(repo, Recipe(), asked)[0].resolve(revision, option)

    ends = commit_of(revisions[0], "--before"), commit_of(revisions[1], "--after")
    due = due_on_every_lane(loaded, checks, tags)
    _conclude(ends, _merged_rows(home, ends, due, is_guess=not checks and not tags), None, as_json)


def _merged_rows(
    home: Path | None, ends: tuple[str, str], due: list["LaneCheck"], *, is_guess: bool = False
) -> list["ComparisonRow"]:
    """`due` may be a guess, for want of what the lanes themselves were asked."""
    from flaky_tracker.home import Home
    from flaky_tracker.hunts import load_hunts
    from harness.hunt.comparing.merging import comparisons_of, merge

    hunts, problems = load_hunts(Home.locate(home), "compare")
    for problem in problems:
        tell(f"warning: {problem}")
    comparisons = comparisons_of(hunts, *ends)
    asked = [each for comparison in comparisons for each in comparison.due]
    return merge(comparisons, asked if is_guess and asked else due)


def _conclude(
    ends: tuple[str, str], rows: list["ComparisonRow"], ended: "Hunt | None", as_json: bool
) -> NoReturn:
    """After a run, the verdict is this lane's, so that each lane's job can pass by itself."""
    from harness.hunt.comparing.table import markdown, sentence_of, verdict_of

    verdict = (ended and ended.verdict) or verdict_of(rows)
    sentence = ended.sentence if ended else sentence_of(verdict, rows, *ends)
    if as_json:
        result = {"verdict": verdict, "summary": sentence, "before": ends[0], "after": ends[1]}
        if ended:
            result |= {"hunt": ended.id, "lane": ended.lane}
        print_json({**result, "rows": rows, "markdown": markdown(sentence, rows)})
    else:
        say(markdown(sentence, rows))
    if ended and ended.resume:
        tell(f"Resume: {ended.resume}")
    interrupted = ended is not None and ended.status == "interrupted"
    finish(Exit.INTERRUPTED if interrupted else _STATUSES.get(verdict, Exit.PASSED))
