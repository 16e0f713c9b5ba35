"""`nightowl status`: the state of each check on each lane."""

from typing import Annotated

import typer

from harness.cli.history_options import BranchOption, HiddenMatrixOption, OrderRepoOption
from harness.cli.options import HISTORY_PANEL, HomeOption, JsonOption
from harness.cli.output import print_json, say

RECENT_ATTEMPTS = 20


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=HISTORY_PANEL)(status)


def status(
    checks: Annotated[
        list[str] | None,
        typer.Argument(metavar="[CHECK]...", help="Only these checks; * stands for any text."),
    ] = None,
    lane: Annotated[str | None, typer.Option("--lane", help="Only this lane.")] = None,
    everything: Annotated[
        bool,
        typer.Option(
            "--all",
            help="Print everything, and not only the worst 40 rows, 10 verdicts and 10 faults.",
        ),
    ] = False,
    as_of: Annotated[
        str | None,
        typer.Option(
            "--as-of",
            metavar="TIME",
            help="Judge the history as it stood then: ISO 8601, in UTC unless it names a zone. A "
            "date means the end of that day.",
        ),
    ] = None,
    branch: BranchOption = None,
    repo: OrderRepoOption = None,
    as_json: JsonOption = False,
    home: HomeOption = None,
    matrix: HiddenMatrixOption = None,
) -> None:
    """Say which checks are regressed, failing, flaky or fixed, since when, and where.

    Example: nightowl status 'gsm8k-*' --lane l4 --repo ~/vllm
    """
    from flaky_tracker.home import Home
    from flaky_tracker.states.selection import selected_states
    from harness.cli.status_view import status_lines
    from harness.matrix.workplace import workplace_at

    place, recent = Home.locate(home), 0 if as_json else RECENT_ATTEMPTS
    found = selected_states(
        place,
        checks or (),
        lane,
        as_of=as_of,
        branch=branch,
        repo=repo,
        recent=recent,
        workplace=workplace_at(matrix, place.folder),
    )
    if as_json:
        print_json(found)
    else:
        lines = status_lines(found, everything=everything, explain_all=bool(checks), home=place)
        say("\n".join(lines))
