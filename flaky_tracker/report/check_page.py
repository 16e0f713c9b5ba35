"""What a check's page shows."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

import numpy as np

from flaky_tracker.culprits import Culprit
from flaky_tracker.index.packing import FAILED, INFRA
from flaky_tracker.markup import figure
from flaky_tracker.records import Attempt
from flaky_tracker.report.charts import Chart
from flaky_tracker.report.departures import Departures, StoredDivergence, StoredFlip, departures
from flaky_tracker.report.findings import Findings
from flaky_tracker.report.logs import Logs
from flaky_tracker.report.metric_charts import MetricCharts, metric_charts
from flaky_tracker.report.nights import Slot
from flaky_tracker.report.rate_charts import rate_charts
from flaky_tracker.report.violations import is_traffic
from flaky_tracker.states.history import Cell
from flaky_tracker.states.results import Incident, MetricShift, Row
from flaky_tracker.states.sentences import verdict
from flaky_tracker.store import Store

# For each lane: the latest attempts, and the latest failures however long ago.
LISTED_ATTEMPTS = 5
# A quarter of nights for each metric, unless that would mean reading more records than this.
CHARTED_ATTEMPTS = 90
MOST_CHARTED_RECORDS = 100_000
_COMMAND_LABELS = ("Reproduce", "Bisect")
_CHECKS_AT_ONCE = 100  # a query for each check would cost more than its page

_Records = dict[Slot, list[Attempt]]


@dataclass(frozen=True)
class Explanation:
    """What `status` says of one lane, with its commands set apart for copying."""

    row: Row
    sentences: list[str]
    commands: list[tuple[str, str]]

    @property
    def headline(self) -> str:
        """The first sentence without the check's name, which stands above it and may be long."""
        subject = f"{self.row.check} on {self.row.lane} "
        return self.sentences[0].replace(subject, f"On {self.row.lane} it ", 1)


@dataclass(frozen=True)
class CheckPage:
    check: str
    rows: list[Row]
    explanations: list[Explanation]
    rates: list[Chart]
    metrics: list[MetricCharts]
    latest: list[Attempt]  # one for each lane
    earlier: list[Attempt]  # newest first
    flips: list[Departures[StoredFlip]]
    divergences: list[Departures[StoredDivergence]]
    shifts: list[MetricShift] = field(default_factory=list)
    culprits: list[Culprit] = field(default_factory=list)
    incidents: list[Incident] = field(default_factory=list)

    @property
    def traffic(self) -> list[Attempt]:
        return list(filter(is_traffic, self.latest))

    @property
    def failures(self) -> list[Attempt]:
        """Each lane's latest attempts that failed or ended in infra, newest first."""
        listed = (a for a in (*self.latest, *self.earlier) if a.outcome in ("failed", "infra"))
        return sorted(listed, key=_age)


def check_pages(
    findings: Findings, store: Store, logs: Logs, checks: Sequence[str]
) -> Iterator[CheckPage]:
    keys = findings.history.columns.key
    depth = max(LISTED_ATTEMPTS, MOST_CHARTED_RECORDS // max(1, len(findings.cells)))
    depth = min(depth, CHARTED_ATTEMPTS)
    incidents = defaultdict(list)
    for incident in findings.survey.incidents:
        for check in {check for check, _ in incident.checks}:
            incidents[check].append(incident)
    for start in range(0, len(checks), _CHECKS_AT_ONCE):
        batch = checks[start : start + _CHECKS_AT_ONCE]
        rows = [row for check in batch for row in findings.rows_by_check[check]]
        cells = [findings.cells[row.check, row.lane] for row in rows]
        listed = _read(findings, store, map(partial(_listed, findings), rows, cells))
        charted = (
            keys[max(cell.start, cell.end - depth) : cell.end].tolist()
            for cell in cells
            if any(attempt.metrics for attempt in listed[cell.check, cell.lane])
        )
        measured = _read(findings, store, charted)
        for check in batch:
            yield _page(findings, logs, check, listed, measured, incidents[check])


def _read(findings: Findings, store: Store, keys: Iterable[list[int]]) -> _Records:
    found: _Records = defaultdict(list)
    for attempt in store.records(sorted(chain.from_iterable(keys))):
        found[findings.renames.current(attempt.check), attempt.lane].append(attempt)
    return found


def _page(
    findings: Findings,
    logs: Logs,
    check: str,
    listed: _Records,
    measured: _Records,
    incidents: list[Incident],
) -> CheckPage:
    rows = findings.rows_by_check[check]
    lanes = [sorted(listed[check, row.lane], key=_age) for row in rows]
    latest = [attempt for attempts in lanes for attempt in attempts[:1]]
    shifts = [shift for shift in findings.survey.shifts if shift.check == check]
    current = findings.renames.current
    return CheckPage(
        check=check,
        rows=rows,
        explanations=[_explain(findings, r) for r in rows if r.state != "passing" or r.stale],
        rates=rate_charts(findings.history, [(r, findings.cells[check, r.lane]) for r in rows]),
        metrics=metric_charts({row.lane: measured[check, row.lane] for row in rows}, shifts),
        latest=latest,
        earlier=sorted((attempt for attempts in lanes for attempt in attempts[1:]), key=_age),
        flips=departures(latest, logs, "flipped", StoredFlip),
        divergences=departures(latest, logs, "diverged", StoredDivergence),
        shifts=shifts,
        culprits=[found for found in findings.survey.culprits if current(found.check) == check],
        incidents=incidents,
    )


def _age(attempt: Attempt) -> float:
    return -attempt.started_at.timestamp()


def _explain(findings: Findings, row: Row) -> Explanation:
    sentences, commands = [], []
    for number, line in enumerate(verdict(row, findings.signatures)):
        label, _, command = line.partition(": ")
        if number and label in _COMMAND_LABELS:
            commands.append((label, command))
        else:
            sentences.append(line)
    return Explanation(row, sentences, commands)


def facts(attempt: Attempt) -> list[tuple[str, str]]:
    """What ran, on what, and everything that it measured."""
    engine = attempt.engine
    found = [
        ("attempt", attempt.id),
        ("engine", engine and " ".join(filter(None, (engine.kind, engine.version)))),
        *(
            (name, identity and " at ".join(filter(None, (identity.name, identity.revision))))
            for name, identity in (("model", attempt.model), ("dataset", attempt.dataset))
        ),
        ("command", shlex.join(attempt.command)),
        ("devices", ", ".join(attempt.devices)),
        *attempt.facts.items(),
        *((name, figure(value)) for name, value in attempt.metrics.items()),
        *((f"${name}", value) for name, value in attempt.environment.items()),
    ]
    return [(name, value) for name, value in found if value]


def _listed(findings: Findings, row: Row, cell: Cell) -> list[int]:
    """The keys of the attempts to list."""
    columns = findings.history.columns
    keys = columns.key[cell.start : cell.end]
    outcomes = columns.outcome[cell.start : cell.end]
    failures = keys[np.flatnonzero((outcomes == FAILED) | (outcomes == INFRA))]
    chosen = [*keys[-LISTED_ATTEMPTS:].tolist(), *failures[-LISTED_ATTEMPTS:].tolist()]
    return list(dict.fromkeys([row.latest.key, *chosen]))
