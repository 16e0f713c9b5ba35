"""Survey a home, and keep the checks and the lane that were asked for."""

from collections.abc import Sequence
from datetime import UTC, datetime, time
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec.structs import replace

from flaky_tracker.home import Home
from flaky_tracker.hunts import load_hunts
from flaky_tracker.records import SIMULATED_RUN
from flaky_tracker.states.blame import with_culprits
from flaky_tracker.states.offers import Workplace
from flaky_tracker.states.results import Survey
from flaky_tracker.states.survey import survey
from flaky_tracker.store import open_store
from nightowl_base.errors import InputError, suggestion
from nightowl_base.streams import tell


def selected_states(
    home: Home,
    checks: Sequence[str],
    lane: str | None,
    *,
    as_of: str | None,
    branch: str | None,
    repo: Path | None,
    recent: int = 0,
    workplace: Workplace | None = None,
) -> Survey:
    until = _parse_time(as_of) if as_of else None
    with open_store(home) as store:
        found = survey(
            store, as_of=until, branch=branch, repo=repo, recent=recent, workplace=workplace
        )
    found = with_culprits(found, load_hunts(home)[0])
    for warning in found.warnings:
        tell(f"warning: {warning}")
    if any((row.latest.run_id or "").startswith(SIMULATED_RUN) for row in found.rows):
        tell("warning: this history holds the simulated nights of `nightowl demo`")
    return _narrow(found, list(checks) or ["*"], lane) if checks or lane else found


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


def _narrow(found: Survey, patterns: list[str], lane: str | None) -> Survey:
    lanes = {row.lane for row in found.rows}
    if lane and lane not in lanes:
        raise InputError(f'no state is known on a lane "{lane}"{suggestion(lane, lanes)}')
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
            raise InputError(f'no state is known for a check "{pattern}"{hint}')
        chosen |= matches
    shown = {row.lane for row in on_lane if row.check in chosen}
    return replace(
        found,
        rows=[row for row in on_lane if row.check in chosen],
        signatures=[s for s in found.signatures if chosen & set(s.checks) and shown & set(s.lanes)],
        culprits=[c for c in found.culprits if c.check in chosen and c.lane in shown],
        incidents=[
            incident
            for incident in found.incidents
            if any(check in chosen and lane in shown for check, lane in incident.checks)
        ],
        shifts=[s for s in found.shifts if s.check in chosen and s.lane in shown],
        hosts=[host for host in found.hosts if host.lane in shown],
        suspects=[suspect for suspect in found.suspects if suspect.lane in shown],
    )
