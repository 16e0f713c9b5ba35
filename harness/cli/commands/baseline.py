"""`nightowl baseline`: pin attempts as the reference for their check and lane."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from harness.cli.options import HISTORY_PANEL, HomeOption, JsonOption, MatrixOption
from harness.cli.output import print_json, say
from nightowl_base.errors import InputError, suggestion
from nightowl_base.streams import tell
from nightowl_base.wording import counted, short_path

if TYPE_CHECKING:
    from harness.baselines.files import Baseline


def register(app: typer.Typer) -> None:
    group = typer.Typer(
        no_args_is_help=True,
        help="Record healthy attempts as the baseline that later ones are compared with.\n\n"
        "Baselines live in baselines/, beside the matrix.\n\nExample: nightowl baseline "
        "list",
    )
    group.command()(accept)
    group.command("list")(list_baselines)
    group.command()(remove)
    app.add_typer(group, name="baseline", rich_help_panel=HISTORY_PANEL)


def accept(
    ids: Annotated[
        list[str],
        typer.Argument(
            metavar="ATTEMPT...",
            help="The ids of attempts of one check on one lane. The first few characters are "
            "enough.",
        ),
    ],
    allow_failed: Annotated[
        bool,
        typer.Option(
            "--allow-failed", help="Also accept attempts that failed on accuracy, drift or speed."
        ),
    ] = False,
    as_json: JsonOption = False,
    home: HomeOption = None,
    matrix: MatrixOption = None,
) -> None:
    """Make these attempts the baseline, in place of any earlier one.

    Example: nightowl baseline accept 3f9a1c 77be02 c41d98
    """
    from flaky_tracker.home import Home
    from flaky_tracker.store import open_store
    from harness.baselines.accept import cautions, make_baseline
    from harness.baselines.files import baseline_path, write_baseline
    from harness.baselines.measurements import read_measurement
    from harness.matrix import load_matrix_if_any

    with open_store(Home.locate(home)) as store:
        found = {attempt.id: (attempt, bundle) for attempt, bundle in map(store.find, ids)}
        for problem in store.problems:
            tell(f"warning: {problem}")
    attempts = [attempt for attempt, _ in found.values()]
    candidates = [(a, read_measurement(a, bundle)) for a, bundle in found.values()]
    baseline = make_baseline(candidates, allow_failed=allow_failed)
    loaded = load_matrix_if_any(matrix)
    # Beside the wrong matrix it would never be applied, and nobody would notice.
    if baseline.check not in loaded.checks and all(a.purpose != "eval" for a in attempts):
        cause = f'has no check "{baseline.check}"; name the matrix that has it with --matrix'
        raise InputError(cause, loaded.path)
    path = baseline_path(loaded.path, baseline.check, baseline.lane)
    is_replacement = path.exists()
    write_baseline(path, baseline)
    for caution in cautions(baseline, attempts):
        tell(f"warning: {caution}")
    if as_json:
        print_json(_summary(path, baseline) | {"replaced": is_replacement})
    else:
        _show(path, baseline)
        say("It replaces the earlier one. Commit it." if is_replacement else "Commit it.")


def list_baselines(
    as_json: JsonOption = False, home: HomeOption = None, matrix: MatrixOption = None
) -> None:
    """Show each baseline, and the attempts that it came from.

    Example: nightowl baseline list
    """
    from harness.baselines.files import baselines_folder, read_baseline
    from harness.matrix import matrix_path

    paths = sorted(baselines_folder(matrix_path(matrix)).glob("*/*.json"))
    baselines = {path: read_baseline(path) for path in paths}
    if as_json:
        print_json({"baselines": [_summary(*each) for each in baselines.items()]})
        return
    for path, baseline in baselines.items():
        _show(path, baseline)
    if not baselines:
        say("There are no baselines. Pin one: nightowl baseline accept ATTEMPT")


def remove(
    check: Annotated[str, typer.Argument(metavar="CHECK", help="The check.")],
    lane: Annotated[
        str | None, typer.Option(help="The lane, if the check has baselines on several.")
    ] = None,
    as_json: JsonOption = False,
    home: HomeOption = None,
    matrix: MatrixOption = None,
) -> None:
    """Delete a baseline. Its attempts stay in the history.

    The check is then judged by its fixed thresholds alone, and never stops early.

    Example: nightowl baseline remove gsm8k-smollm2 --lane cpu
    """
    from harness.baselines.files import baseline_path, baselines_folder
    from harness.matrix import matrix_path

    folder = baselines_folder(matrix_path(matrix))
    named = baseline_path(matrix_path(matrix), check, lane or "any")
    paths = sorted(folder.glob(f"{named.parent.name if lane else '*'}/{named.name}"))
    if not paths:
        hint = "" if lane else suggestion(check, (path.stem for path in folder.glob("*/*.json")))
        where = f' on "{lane}"' if lane else ""
        raise InputError(f'has no baseline for "{check}"{where}{hint}', short_path(folder))
    if len(paths) > 1:
        lanes = ", ".join(path.parent.name for path in paths)
        raise InputError(f'"{check}" has baselines on {lanes}; name one with --lane')
    paths[0].unlink()
    if as_json:
        print_json({"removed": paths[0]})
    else:
        say(f"Removed {short_path(paths[0])}.")


def _summary(path: Path, baseline: "Baseline") -> dict[str, Any]:
    from harness.baselines.accept import describe

    return {
        "path": path,
        "check": baseline.check,
        "lane": baseline.lane,
        "accepted_at": baseline.accepted_at,
        "attempts": baseline.attempts,
        "terms": baseline.reference.terms,
        "holds": describe(baseline.reference),
    }


def _show(path: Path, baseline: "Baseline") -> None:
    from harness.baselines.accept import describe

    commits = ", ".join(dict.fromkeys(source.commit[:12] for source in baseline.attempts))
    say(
        f"The baseline of {baseline.check} on {baseline.lane} is "
        f"{counted(len(baseline.attempts), 'attempt')} at {commits}, "
        f"accepted on {baseline.accepted_at:%Y-%m-%d}: {short_path(path)}"
    )
    for line in describe(baseline.reference):
        say(f"  {line}")
