"""Everything that a report says, gathered once for the site, the summaries and the webhook."""

import hashlib
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from flaky_tracker.culprits import Culprit, culprits_among, script_text
from flaky_tracker.hunts import Hunt, load_hunts
from flaky_tracker.quarantine import Excuse, Quarantine, excuse
from flaky_tracker.records import SIMULATED_RUN, Attempt, now
from flaky_tracker.renames import Renames
from flaky_tracker.report.due import Schedule, not_yet_run
from flaky_tracker.report.news import News, changes, lane_news, turns, worst_first
from flaky_tracker.report.night_records import night_records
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
    night: str | None = None  # the date of the night to judge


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
    has_states: bool = True  # False: its survey was too costly, and holds only culprits
    not_yet_run: list[str] = field(default_factory=list)  # today's checks, on an earlier night

    def script_page(self, culprit: Culprit) -> str | None:
        """Give the path within the site at which the culprit's script is published."""
        digest = hashlib.sha256((culprit.script or "").encode()).hexdigest()[:10]
        return f"scripts/repro-{digest}.py" if culprit.script in self.scripts else None

    def is_quarantined(self, attempt: Attempt) -> bool:
        return attempt.id in self.excuses and self.excuses[attempt.id].excused

    @property
    def has_guessed_excuse(self) -> bool:
        """Say whether an earlier night is excused by an entry that may have been made after it."""
        undated = (given.excused and not given.entry.added for given in self.excuses.values())
        return self.nights.next_start is not None and any(undated)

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
    return Gatherer(store, options).chosen()


class Gatherer:
    """Reads a home once, and then gives the findings of any of its nights."""

    def __init__(self, store: Store, options: ReportOptions) -> None:
        self._store, self._options, self._written_at = store, options, now()
        self._surveyor = Surveyor(store, options.branch, options.repo, options.workplace)
        self._hunts, self._problems = load_hunts(store.home)
        # A night's eve is the end of the night before, which is the next to be asked for.
        self._examine = lru_cache(maxsize=1)(self._surveyor.examine)

    def chosen(self) -> Findings:
        """Give the findings of the night that the options name, or else of the latest."""
        surveyor, options = self._surveyor, self._options
        nights = Nights(
            surveyor.columns, surveyor.renames, surveyor.branches, options.run_id, options.night
        )
        found, history = surveyor.examine(nights.known_until)
        news = changes(surveyor.before(nights.eve, found), found) if nights.tonight else []
        tonight = night_records(self._store, nights, MOST_NIGHT_RECORDS)
        findings = self._of(nights, options, found, history, tonight, news)
        warnings = [*options.warnings, *found.warnings, *map(str, self._problems)]
        return replace(findings, warnings=warnings)

    def earlier(
        self, nights: Nights, options: ReportOptions, latest: Findings, *, with_states: bool
    ) -> Findings:
        """Give the findings for an earlier night's page, which needs few of its records."""
        tonight = night_records(self._store, nights, MOST_NIGHT_RECORDS, is_brief=True)
        if not with_states:
            return self._of(nights, options, None, latest.history, tonight, turns(nights))
        found, history = self._examine(nights.known_until)
        news = changes(self._examine(nights.eve)[0], found)
        return self._of(nights, options, found, history, tonight, news)

    def _of(
        self,
        nights: Nights,
        options: ReportOptions,
        survey: Survey | None,
        history: History,
        tonight: list[Attempt],
        news: list[News],
    ) -> Findings:
        store, renames, until = self._store, self._surveyor.renames, nights.known_until
        options, hunts = _as_then(options, nights), self._hunts
        if next_start := nights.next_start and moment(nights.next_start):
            hunts = [hunt for hunt in hunts if hunt.updated_at < next_start]
        excuses = {
            attempt.id: given
            for attempt in tonight
            if (given := excuse(options.quarantine, attempt, store, options.branch, until))
        }
        verdict = self._judge(nights, options, tonight, excuses)
        if survey is None:
            found = self._without_states(nights, tonight, hunts)
        else:
            found = with_culprits(survey, hunts, self._written_at)
        texts = ((culprit.script, script_text(store.home, culprit)) for culprit in found.culprits)
        return Findings(
            options=options,
            written_at=self._written_at,
            simulated=self._is_simulated,
            survey=found,
            history=history,
            renames=renames,
            nights=nights,
            verdict=verdict,
            news=worst_first([*news, *lane_news(nights, verdict)]),
            tonight=tonight,
            excuses=excuses,
            hunts=hunts[::-1],
            warnings=[],
            scripts={script or "": text for script, text in texts if text},
            has_states=survey is not None,
            not_yet_run=not_yet_run(nights, self._options.schedule),
        )

    def _judge(
        self,
        nights: Nights,
        options: ReportOptions,
        tonight: list[Attempt],
        excuses: dict[str, Excuse],
    ) -> NightVerdict:
        quarantined = Counter(
            (self._surveyor.renames.current(attempt.check), attempt.lane)
            for attempt in tonight
            if attempt.id in excuses and excuses[attempt.id].excused
        )
        settled = retried(tonight, self._store.known_ids)
        run_ids = {options.run_id, *(attempt.run_id for attempt in tonight)} - {None}
        return judge_night(
            nights,
            options.schedule,
            quarantined,
            Counter(attempt.lane for attempt in tonight if attempt.id in settled),
            now=self._written_at.timestamp(),
            run_id=options.run_id,
            running=not run_ids.isdisjoint(self._running),
        )

    def _without_states(self, nights: Nights, tonight: list[Attempt], hunts: list[Hunt]) -> Survey:
        """Make a survey that holds only the culprits of the night's own failures."""
        faults = {(a.check, a.lane, a.diagnosis.signature) for a in tonight if a.diagnosis}
        culprits = [c for c in culprits_among(hunts) if (c.check, c.lane, c.signature) in faults]
        return Survey(
            as_of=nights.known_until or self._written_at,
            branches=self._surveyor.branches,
            commit_order="time",
            rows=[],
            signatures=[],
            hosts=[],
            suspects=[],
            left_out={},
            warnings=[],
            culprits=culprits,
        )

    @cached_property
    def _is_simulated(self) -> bool:
        columns = self._surveyor.columns
        runs = (columns.words.run[code] for code in np.unique(columns.run).tolist())
        return any(run and run.startswith(SIMULATED_RUN) for run in runs)

    @cached_property
    def _running(self) -> set[str | None]:
        """What a running bundle still owes is not yet `missing`, and must not pass for done."""
        run_ids = set()
        for bundle in self._store.home.bundles()[-_NEWEST_BUNDLES:]:
            with suppress(OSError, InputError):  # the store has warned of it
                if bundle.is_running():
                    run_ids.add(bundle.plan().run_id)
        return run_ids


def _as_then(options: ReportOptions, nights: Nights) -> ReportOptions:
    """Keep from an earlier night the checks and the quarantine entries that came after it."""
    if (until := nights.known_until) is None:
        return options
    checks = {
        lane: [check for check in names if nights.had_run((check, lane))]
        for lane, names in options.schedule.checks.items()
    }
    entries = tuple(entry for entry in options.quarantine.entries if entry.made_on < until.date())
    return replace(
        options,
        schedule=replace(options.schedule, checks=checks),
        quarantine=replace(options.quarantine, entries=entries),
    )
