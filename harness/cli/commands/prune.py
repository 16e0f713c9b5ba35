"""`nightowl prune`"""

from typing import Annotated

import typer

from harness.cli.options import HISTORY_PANEL, HomeOption, JsonOption, MatrixOption
from harness.cli.output import print_json, say
from nightowl_base.wording import counted


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=HISTORY_PANEL, epilog="Example: nightowl prune --days 90")(prune)


def prune(
    days: Annotated[
        int, typer.Option(min=0, max=36_500, help="Keep the logs and builds of this many days.")
    ] = 30,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would be deleted, and delete nothing.")
    ] = False,
    matrix: MatrixOption = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Delete old logs and unused builds. Attempts stay, with their diagnoses and excerpts."""
    from datetime import timedelta

    from flaky_tracker.home import Home
    from flaky_tracker.records import now
    from harness.hunt.pruning import prune_builds, prune_logs

    before = now() - timedelta(days=days)
    logs = prune_logs(Home.locate(home), before, dry_run=dry_run)
    builds = prune_builds(before, dry_run=dry_run)
    size = sum(pruned.size for pruned in logs + builds)
    if as_json:
        print_json({"dry_run": dry_run, "bytes": size, "pruned": logs + builds})
    else:
        did = "Would delete" if dry_run else "Deleted"
        say(
            f"{did} the logs of {counted(len(logs), 'bundle')} "
            f"and {counted(len(builds), 'build')}, older than {counted(days, 'day')}: "
            f"{size / 1024**2:,.1f} MiB."
        )
