"""The list of faults, and the one command that is most worth running next."""

from dataclasses import dataclass

from flaky_tracker.culprits import Culprit
from flaky_tracker.quarantine import Entry
from flaky_tracker.report.findings import Findings
from flaky_tracker.report.news import TROUBLED
from flaky_tracker.report.silence import catch_up_command
from flaky_tracker.states.results import WORST_FIRST, Row, Signature, State
from flaky_tracker.states.rules import DAY, LATELY_DAYS
from nightowl_base.intervals import wilson_interval
from nightowl_base.wording import short


@dataclass(frozen=True)
class FaultSummary:
    """A signature, or the failures of one check on one lane that came without a diagnosis."""

    signature: Signature | None
    title: str
    state: State | None  # None if it is only infra
    failures: int
    attempts: int
    checks: list[str]
    lanes: list[str]
    first_commit: str
    row: Row | None  # where it is best reproduced
    quarantine: list[Entry]
    current: bool
    culprit: Culprit | None = None

    @property
    def origin(self) -> str:
        """Name the commit that brought it; where it was first seen is seldom that one."""
        blamed = self.culprit and self.culprit.blamed
        return f"culprit {blamed}" if blamed else f"first seen at {short(self.first_commit)}"

    @property
    def interval(self) -> tuple[float, float]:
        return wilson_interval(self.failures, self.attempts)

    @property
    def command(self) -> str | None:
        return self.row.offered("Reproduce") if self.row else None


@dataclass(frozen=True)
class NextStep:
    lane: str
    command: str


def list_faults(findings: Findings) -> list[FaultSummary]:
    """Worst first."""
    faults = [_of_signature(findings, found) for found in findings.survey.signatures]
    faults += [
        FaultSummary(
            signature=None,
            title="Failures without a diagnosis",
            state=row.state,
            failures=found.count,
            attempts=row.attempts,
            checks=[row.check],
            lanes=[row.lane],
            first_commit=found.first_seen.commit,
            row=row,
            quarantine=[],
            current=row.state != "passing",
        )
        for row in findings.rows_by_signature.get("", [])
        for found in row.signatures
        if found.signature is None
    ]
    order = (*TROUBLED, None, *WORST_FIRST[len(TROUBLED) :])
    return sorted(faults, key=lambda f: (not f.current, order.index(f.state), -f.failures))


def next_step(findings: Findings) -> NextStep | None:
    """Pursue the worst of tonight's failures that no quarantine covers, or else a silent lane."""
    failed = {
        (findings.renames.current(attempt.check), attempt.lane)
        for attempt in findings.tonight
        if attempt.outcome == "failed" and not findings.is_quarantined(attempt)
    }
    incidents = {slot: found for found in findings.survey.incidents for slot in found.checks}
    for row in (row for row in findings.survey.rows if (row.check, row.lane) in failed):
        incident = incidents.get((row.check, row.lane))
        if incident and incident.command and not incident.blamed:
            return NextStep(incident.lane, incident.command)
        if command := row.offered("Reproduce"):
            return NextStep(row.lane, command)
    verdict, workplace = findings.verdict, findings.options.workplace
    for lane in (lane.lane for lane in verdict.lanes if lane.standing == "missing"):
        if not findings.nights.next_start and (
            command := catch_up_command(lane, verdict, workplace)
        ):
            return NextStep(lane, command)
    return None


def _of_signature(findings: Findings, found: Signature) -> FaultSummary:
    def rank(row: Row) -> tuple[bool, float]:
        count = next(own.count for own in row.signatures if own.signature == found.signature)
        return row.state in TROUBLED, wilson_interval(count, row.attempts)[0]

    age = (findings.survey.as_of - found.last_seen.started_at).total_seconds()
    return FaultSummary(
        signature=found,
        title=found.title,
        state=found.state,
        failures=found.failures,
        attempts=found.attempts,
        checks=list(found.checks),
        lanes=list(found.lanes),
        first_commit=found.first_seen.commit,
        row=max(findings.rows_by_signature.get(found.signature, []), key=rank, default=None),
        quarantine=[
            e
            for e in findings.options.quarantine.entries
            if e.signature == found.signature
            or (found.signature, e.signature) in findings.history.columns.words.succession
        ],
        current=found.state != "passing" if found.state else age <= LATELY_DAYS * DAY,
        culprit=max(
            (c for c in findings.survey.culprits if c.signature == found.signature),
            key=lambda culprit: bool(culprit.commits),
            default=None,
        ),
    )
