"""Everything that a report says, gathered once for the site, the summaries and the webhook."""

import hashlib
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path

import numpy as np

from flaky_tracker.culprits import Culprit, script_text
from flaky_tracker.hunts import Hunt, load_hunts
from flaky_tracker.index.packing import PASSED
from flaky_tracker.quarantine import Excuse, Quarantine, excuse
from flaky_tracker.records import SIMULATED_RUN, Attempt, now
from flaky_tracker.renames import Renames
from flaky_tracker.report.due import Schedule
from flaky_tracker.report.news import News, changes
from flaky_tracker.report.nights import Nights, Slot
from flaky_tracker.report.verdict import NightVerdict, judge_night
from flaky_tracker.retries import retried
from flaky_tracker.states.blame import with_culprits
from flaky_tracker.states.history import Cell, History, moment
from flaky_tracker.states.offers import Workplace
from flaky_tracker.states.results import Row, Signature, Survey
from flaky_tracker.states.survey import Surveyor
from flaky_tracker.store import Store
from nightowl_base.errors import InputError

# Of one night, this many whole records are read, those that did not pass first. All are counted.
MOST_NIGHT_RECORDS = 20_000
# A run that is still going is among the newest bundles.
_NEWEST_BUNDLES = 200
_INSTANT = 0.001  # seconds; more than a timestamp loses to rounding


@dataclass(frozen=True)
class ReportOptions:
    quarantine: Quarantine
    schedule: Schedule = field(default_factory=Schedule)
    run_id: str | None = None
    branch: str | None = None
    repo: Path | None = None
    title: str = "Nightowl"
    site_url: str | None = None  # where the site will be served
    warnings: tuple[str, ...] = ()
    workplace: Workplace = field(default_factory=Workplace)


@dataclass(frozen=True)
class Findings:
    options: ReportOptions
    written_at: datetime
    simulated: bool
    survey: Survey
    history: History
    renames: Renames
    nights: Nights
    verdict: NightVerdict
    news: list[News]
    tonight: list[Attempt]  # failures first
    excuses: dict[str, Excuse]  # by attempt id
    hunts: list[Hunt]  # newest first
    warnings: list[str]
    scripts: dict[str, str] = field(default_factory=dict)  # by their culprit's `script`

    def script_page(self, culprit: Culprit) -> str | None:
        """Give the path within the site at which the culprit's script is published."""
        digest = hashlib.sha256((culprit.script or "").encode()).hexdigest()[:10]
        return f"scripts/repro-{digest}.py" if culprit.script in self.scripts else None

    def is_quarantined(self, attempt: Attempt) -> bool:
        return attempt.id in self.excuses and self.excuses[attempt.id].excused

    @cached_property
    def lone_news(self) -> list[News]:
        """The news, less that of checks which an incident tells of."""
        told = {key for incident in self.survey.incidents for key in incident.checks}
        return [n for n in self.news if n.about != "check" or (n.name, n.lane) not in told]

    @cached_property
    def cells(self) -> dict[Slot, Cell]:
        return {(cell.check, cell.lane): cell for cell in self.history.cells}

    @cached_property
    def signatures(self) -> dict[str, Signature]:
        return {found.signature: found for found in self.survey.signatures}

    @cached_property
    def rows_by_check(self) -> dict[str, list[Row]]:
        """The worst check first, and each check's worst lane first."""
        rows = defaultdict(list)
        for row in self.survey.rows:
            rows[row.check].append(row)
        return dict(rows)

    @cached_property
    def rows_by_signature(self) -> dict[str, list[Row]]:
        rows = defaultdict(list)
        for row in self.survey.rows:
            for found in row.signatures:
                rows[found.signature or ""].append(row)
        return dict(rows)


def gather(store: Store, options: ReportOptions) -> Findings:
    written_at, branch, repo = now(), options.branch, options.repo
    surveyor = Surveyor(store, branch, repo, options.workplace)
    (found, history), renames = surveyor.examine(), surveyor.renames
    nights = Nights(surveyor.columns, renames, surveyor.branches, options.run_id)
    tonight, news = _records(store, nights), []
    if nights.tonight:
        # What a run by hand changed during the day is news too.
        ends = [night.end + _INSTANT for night in nights.earlier[-1:]]
        eve = moment(min([*ends, nights.tonight.start - _INSTANT]))
        news = changes(surveyor.examine(eve)[0], found)
    excuses = {a.id: e for a in tonight if (e := excuse(options.quarantine, a, store, branch))}
    quarantined = Counter(
        (renames.current(attempt.check), attempt.lane)
        for attempt in tonight
        if attempt.id in excuses and excuses[attempt.id].excused
    )
    settled = retried(tonight)
    verdict = judge_night(
        nights,
        options.schedule,
        quarantined,
        Counter(attempt.lane for attempt in tonight if attempt.id in settled),
        now=written_at.timestamp(),
        run_id=options.run_id,
        running=_is_running(store, {options.run_id, *(a.run_id for a in tonight)} - {None}),
    )
    runs = (nights.columns.words.run[code] for code in np.unique(nights.columns.run).tolist())
    simulated = any(run and run.startswith(SIMULATED_RUN) for run in runs)
    hunts, problems = load_hunts(store.home)
    found = with_culprits(found, hunts)
    scripts = {c.script or "": text for c in found.culprits if (text := script_text(store.home, c))}
    return Findings(
        options,
        written_at,
        simulated,
        found,
        history,
        renames,
        nights,
        verdict,
        news,
        tonight,
        excuses,
        hunts[::-1],
        [*options.warnings, *found.warnings, *map(str, problems)],
        scripts,
    )


def _records(store: Store, nights: Nights) -> list[Attempt]:
    if nights.tonight is None:
        return []
    columns, attempts = nights.columns, nights.tonight.attempts
    outcome = columns.outcome[attempts]
    order = np.lexsort((nights.slot[attempts], outcome, outcome == PASSED))
    return list(store.records(columns.key[attempts[order[:MOST_NIGHT_RECORDS]]].tolist()))


def _is_running(store: Store, run_ids: set[str | None]) -> bool:
    """What a running bundle still owes is not yet `missing`, and must not pass for done."""
    for bundle in store.home.bundles()[-_NEWEST_BUNDLES:]:
        with suppress(OSError, InputError):  # the store has warned of it
            if bundle.is_running() and bundle.plan().run_id in run_ids:
                return True
    return False
