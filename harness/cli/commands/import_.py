"""`nightowl import`: bring in history from files, bundles or Buildkite."""

import os
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from harness.cli.history_options import queue_lanes
from harness.cli.options import HISTORY_PANEL, HomeOption, JsonOption
from harness.cli.output import finish, print_json, say
from nightowl_base.errors import InfraError, InputError
from nightowl_base.exits import Exit
from nightowl_base.streams import tell
from nightowl_base.wording import counted

if TYPE_CHECKING:
    from flaky_tracker.importers.intake import Tally

_DEFAULT_DAYS = 30  # for this long a rise in the failure rate is `regressed`


def _buildkite_option(name: str, metavar: str | None, text: str, **more: Any) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel="Buildkite", **more)


def register(app: typer.Typer) -> None:
    app.command("import", rich_help_panel=HISTORY_PANEL)(import_)


def import_(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="PATH",
            readable=False,
            help="JUnit XML, test logs, the recorder's files, CSV or JSON Lines, the JSON of "
            "lm-eval or `vllm bench`, results of another Nightowl, or folders of these. - "
            "is standard input.",
        ),
    ] = None,
    lane: Annotated[str | None, typer.Option(help="The lane, where a file names none.")] = None,
    commit: Annotated[
        str | None, typer.Option(metavar="SHA", help="The commit, where a file names none.")
    ] = None,
    run_id: Annotated[
        str | None,
        typer.Option(
            metavar="ID",
            help="A name for this run, so that another run with equal results and times is not "
            "taken for a duplicate.",
        ),
    ] = None,
    branch: Annotated[
        str | None,
        typer.Option(
            help="The branch, where a file names none. With --buildkite, fetch only this branch."
        ),
    ] = None,
    date_order: Annotated[
        Literal["dmy", "mdy"] | None,
        typer.Option(help="Whether 01/02/2026 has the day or the month first."),
    ] = None,
    pipeline: Annotated[
        str | None,
        _buildkite_option(
            "--buildkite",
            "ORG/PIPELINE",
            "Import this Buildkite pipeline's jobs. Needs $BUILDKITE_API_TOKEN.",
        ),
    ] = None,
    since: Annotated[
        str,
        _buildkite_option(
            "--since", "WHEN", "Fetch builds from this date on, or from this many days ago."
        ),
    ] = f"{_DEFAULT_DAYS}d",
    queues: Annotated[
        list[str] | None,
        _buildkite_option(
            "--queue",
            "QUEUE=LANE",
            "The lane of a Buildkite queue. Repeatable. Other queues get --lane, or else "
            "their own name without _queue; vLLM's gpu_N_queue and l4-k8s are l4, and "
            "amd_mi300_N is mi300.",
        ),
    ] = None,
    no_logs: Annotated[
        bool,
        _buildkite_option(
            "--no-logs",
            None,
            "Fetch no logs. That is quicker, but these failures stay undiagnosed, even "
            "after a later import.",
        ),
    ] = False,
    api_url: Annotated[
        str | None,
        _buildkite_option(
            "--api-url",
            "URL",
            "Another root for Buildkite's API, on HTTPS or loopback.",
            envvar="NIGHTOWL_BUILDKITE_URL",
        ),
    ] = None,
    as_json: JsonOption = False,
    home: HomeOption = None,
    matrix: Annotated[Path | None, typer.Option("--matrix", hidden=True)] = None,
    columns: Annotated[
        list[str] | None,
        typer.Option(
            "--column",
            metavar="COLUMN=HEADING",
            help="The heading under which a table has one of Nightowl's columns, as commit=sha. "
            "Repeatable.",
        ),
    ] = None,
    metrics: Annotated[
        list[str] | None,
        typer.Option(
            "--metric",
            metavar="[NAME=]HEADING",
            help="Record a table's column of numbers as a metric. Repeatable.",
        ),
    ] = None,
    check: Annotated[
        str | None, typer.Option(metavar="NAME", help="The check, where a table names none.")
    ] = None,
) -> None:
    """Bring in results from another CI or host. What is imported twice counts once.

    Example: nightowl import reports/*.xml --lane l4 --commit 3f2a9c1
    """
    from flaky_tracker.diagnosis import check_user_rules
    from flaky_tracker.home import Home
    from flaky_tracker.importers.executions import Labels, digest
    from flaky_tracker.importers.intake import Tally, open_intake
    from flaky_tracker.importers.layout import Layout
    from flaky_tracker.importers.names import commit_name
    from flaky_tracker.importers.paths import PathImporter
    from flaky_tracker.store import open_store
    from harness.matrix.load import declare_matrix_secrets

    if not paths and not pipeline:
        raise InputError("name a file or folder to import, or pass --buildkite ORG/PIPELINE")
    check_user_rules()
    declare_matrix_secrets(matrix)
    commit, layout = _given(commit), Layout.asked(columns or (), metrics or (), _given(check))
    labels = Labels(_given(lane), commit and commit_name(commit), _given(run_id), _given(branch))
    if pipeline:
        from flaky_tracker.importers.buildkite import Selection, import_pipeline
        from flaky_tracker.importers.buildkite_api import DEFAULT_URL, TOKEN_VARIABLE, BuildkiteApi

        token = os.environ.get(TOKEN_VARIABLE, "").strip()
        api = BuildkiteApi(pipeline, token, api_url or DEFAULT_URL, progress=tell)
        selection = Selection(_since(since), labels, queue_lanes(queues or []), not no_logs)

    tally, outage = Tally(), None
    with open_store(Home.locate(home)) as store:
        if paths:
            with open_intake(store, tally) as intake:
                PathImporter(intake, labels, date_order, layout).import_paths(paths)
        if pipeline:
            with open_intake(store, tally, digest(api.pipeline)) as intake:
                try:
                    import_pipeline(api, selection, intake, tell)
                except InputError as error:
                    tally.errors.append(error)
                except InfraError as error:
                    outage = f"{error}; finished builds are saved, so run again to resume"
        store.sync()
        tally.warnings += dict.fromkeys(map(str, store.problems))
    _show(tally, outage, as_json)
    finish(Exit.BAD_INPUT if tally.errors else Exit.INCOMPLETE if outage else Exit.PASSED)


def _given(text: str | None) -> str | None:
    return (text or "").strip().encode(errors="replace").decode() or None


def _since(text: str) -> datetime:
    from flaky_tracker.importers.times import parse_time
    from flaky_tracker.records import now

    if (days := text.lower().removesuffix("d")).isdecimal() and len(days) < 5:
        return now() - timedelta(days=int(days))
    try:
        return parse_time(text)
    except ValueError:
        raise InputError(
            f'--since "{text}" is neither days, as 14d, nor a date, as 2026-01-31'
        ) from None


def _show(tally: "Tally", outage: str | None, as_json: bool) -> None:
    from flaky_tracker.importers.intake import ADVICE

    warnings = tally.warnings + [ADVICE[label] for label in sorted(tally.absent_labels)]
    errors = [*map(str, tally.errors), *filter(None, [outage])]
    for warning in warnings:
        tell(f"warning: {warning}")
    for error in errors:
        tell(f"error: {error}")
    if as_json:
        counts = {"attempts_added": tally.attempts_added, "duplicates": tally.duplicates}
        added = {"outcomes": dict(tally.outcomes), "bundles": tally.bundles}
        problems = {"warnings": warnings, "errors": errors}
        print_json(counts | added | {"history_files": tally.history_files} | problems)
        return
    outcomes = ", ".join(f"{count:,} {name}" for name, count in sorted(tally.outcomes.items()))
    sentence = f"Added {counted(tally.attempts_added, 'attempt')}"
    sentence += f" ({outcomes})" if outcomes else ""
    if tally.history_files:
        sentence += f" and {counted(tally.history_files, 'file')} of hunts or renames"
    if tally.duplicates:
        sentence += f"; left out {counted(tally.duplicates, 'duplicate')}"
    say(f"{sentence}.")
    if any(error.path for error in tally.errors):
        say("Nothing was taken from a file with an error. Mend it, and run the same command again.")
    elif tally.attempts_added:
        say("Next: nightowl status")
