"""`nightowl status`: the state of each check on each lane."""

from datetime import UTC, datetime, time
from typing import TYPE_CHECKING, Annotated

import typer

from harness.cli.history_options import BranchOption, HiddenMatrixOption, OrderRepoOption
from harness.cli.options import HISTORY_PANEL, HomeOption, JsonOption
from harness.cli.output import print_json, say, tell
from nightowl_base.errors import InputError, suggestion

if TYPE_CHECKING:
    from flaky_tracker.states.results import Survey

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
        bool, typer.Option("--all", help="Print every row, however many there are.")
    ] = False,
    as_of: Annotated[
        str | None,
        typer.Option("--as-of", metavar="TIME", help="As things stood then (ISO 8601; UTC)."),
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
    from flaky_tracker.records import SIMULATED_RUN
    from flaky_tracker.states.survey import survey
    from flaky_tracker.store import open_store
    from harness.cli.status_view import status_lines

    until = _parse_time(as_of) if as_of else None
    with open_store(Home.locate(home)) as store:
        recent = 0 if as_json else RECENT_ATTEMPTS
        found = survey(store, as_of=until, branch=branch, repo=repo, recent=recent)
    for warning in found.warnings:
        tell(f"warning: {warning}")
    if any((row.latest.run_id or "").startswith(SIMULATED_RUN) for row in found.rows):
        tell("warning: this history holds the simulated nights of `nightowl demo`")
    if checks or lane:
        found = _narrow(found, checks or ["*"], lane)
    if as_json:
        print_json(found)
    else:
        say("\n".join(status_lines(found, everything=everything, explain_all=bool(checks))))


def _parse_time(text: str) -> datetime:
    try:
        parsed = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(
            f'--as-of "{text}" should read like 2026-03-01 or 2026-03-01T06:00'
        ) from None
    if len(text) <= len("2026-03-01"):
        parsed = datetime.combine(parsed, time.max)  # a day includes its own attempts
    return parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)


def _narrow(found: "Survey", patterns: list[str], lane: str | None) -> "Survey":
    from fnmatch import fnmatchcase

    from msgspec.structs import replace

    lanes = {row.lane for row in found.rows}
    if lane and lane not in lanes:
        raise InputError(f'no attempt counts on the lane "{lane}"{suggestion(lane, lanes)}')
    on_lane, chosen = [row for row in found.rows if lane in (None, row.lane)], set()
    for pattern in patterns:
        glob = pattern.replace("[", "[[]")  # brackets belong to the names of parametrised tests
        matches = {
            row.check
            for row in on_lane
            if any(fnmatchcase(name, glob) for name in (row.check, *row.former_names))
        }
        if not matches:
            hint = suggestion(pattern, {row.check for row in on_lane})
            raise InputError(f'no attempt counts for the check "{pattern}"{hint}')
        chosen |= matches
    shown = {row.lane for row in on_lane if row.check in chosen}
    return replace(
        found,
        rows=[row for row in on_lane if row.check in chosen],
        signatures=[s for s in found.signatures if chosen & set(s.checks) and shown & set(s.lanes)],
        hosts=[host for host in found.hosts if host.lane in shown],
        suspects=[suspect for suspect in found.suspects if suspect.lane in shown],
    )
