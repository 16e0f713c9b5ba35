"""What a check's page shows."""

import shlex
from dataclasses import dataclass

import numpy as np

from flaky_tracker.index.packing import FAILED
from flaky_tracker.records import Attempt
from flaky_tracker.report.charts import Chart
from flaky_tracker.report.comparisons import Departures, Divergence, Flip, departures
from flaky_tracker.report.findings import Findings
from flaky_tracker.report.logs import Logs
from flaky_tracker.report.metric_charts import MetricCharts, metric_charts
from flaky_tracker.report.rate_charts import rate_charts
from flaky_tracker.report.text import figure
from flaky_tracker.states.history import Cell
from flaky_tracker.states.results import Row
from flaky_tracker.states.sentences import verdict
from flaky_tracker.store import Store

# For each lane: the latest attempts, and the latest failures however long ago.
LISTED_ATTEMPTS = 5
# A quarter of nights for each metric, unless that would mean reading more records than this.
CHARTED_ATTEMPTS = 90
MOST_CHARTED_RECORDS = 100_000
_COMMAND_LABELS = ("Reproduce", "Bisect")


@dataclass(frozen=True)
class Explanation:
    """What `status` says of one lane, with its commands set apart for copying."""

    row: Row
    sentences: list[str]
    commands: list[tuple[str, str]]


@dataclass(frozen=True)
class CheckPage:
    check: str
    rows: list[Row]
    explanations: list[Explanation]
    rates: list[Chart]
    metrics: list[MetricCharts]
    latest: list[Attempt]  # one for each lane
    earlier: list[Attempt]  # newest first
    flips: list[Departures[Flip]]
    divergences: list[Departures[Divergence]]


def check_page(findings: Findings, store: Store, logs: Logs, check: str) -> CheckPage:
    rows = findings.rows_by_check[check]
    lanes = [(row, findings.cells[check, row.lane]) for row in rows]
    keys = findings.history.columns.key
    listed = {row.lane: list(store.records(_listed(findings, row, cell))) for row, cell in lanes}
    depth = min(CHARTED_ATTEMPTS, max(LISTED_ATTEMPTS, MOST_CHARTED_RECORDS // len(findings.cells)))
    measured = {
        cell.lane: list(store.records(keys[max(cell.start, cell.end - depth) : cell.end].tolist()))
        for _, cell in lanes
        if any(attempt.metrics for attempt in listed[cell.lane])
    }
    earlier = [attempt for attempts in listed.values() for attempt in attempts[1:]]
    latest = [attempt for attempts in listed.values() for attempt in attempts[:1]]
    return CheckPage(
        check=check,
        rows=rows,
        explanations=[
            explain(findings, row) for row in rows if row.state != "passing" or row.stale
        ],
        rates=rate_charts(findings.history, lanes),
        metrics=metric_charts(measured),
        latest=latest,
        flips=departures(latest, logs, "flipped", Flip),
        divergences=departures(latest, logs, "diverged", Divergence),
        earlier=sorted(earlier, key=lambda attempt: -attempt.started_at.timestamp()),
    )


def explain(findings: Findings, row: Row) -> Explanation:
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
    """The keys of the attempts to list, the newest first."""
    columns = findings.history.columns
    keys = columns.key[cell.start : cell.end]
    failures = keys[np.flatnonzero(columns.outcome[cell.start : cell.end] == FAILED)]
    chosen = [*keys[-LISTED_ATTEMPTS:].tolist(), *failures[-LISTED_ATTEMPTS:].tolist()]
    return list(dict.fromkeys([row.latest.key, *chosen]))
