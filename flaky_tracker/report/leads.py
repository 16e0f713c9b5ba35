"""What leads a night's page: what broke, who broke it, and what to run."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from flaky_tracker.culprits import Culprit
from flaky_tracker.hunts import Hunt
from flaky_tracker.markup import day, figure
from flaky_tracker.records import UNKNOWN_COMMIT, Attempt, BrokenRule
from flaky_tracker.report.findings import Findings
from flaky_tracker.report.lead_sentences import (
    describe_failures,
    describe_range,
    describe_suspicion,
)
from flaky_tracker.report.nights import Slot
from flaky_tracker.report.silence import catch_up_command, describe_silence, silence_advice
from flaky_tracker.report.verdict import LaneVerdict
from flaky_tracker.states.results import WORST_FIRST, Incident, MetricShift, Offer, Row
from flaky_tracker.states.sentences import NO_COMMAND
from nightowl_base.wording import counted, listed, short

# Of each sort. The sections below the leads have the rest.
MOST_FAULTS, MOST_OF_OTHERS = 4, 2
_NOT_RED = "It did not turn this night red."


@dataclass(frozen=True)
class NightLead:
    word: str
    title: str
    detail: str = ""
    signature: str | None = None
    slots: Sequence[Slot] = ()
    violation: tuple[Attempt, BrokenRule] | None = None
    # Who broke it: a culprit, else a commit that a hunt for a number blames, else a suspicion.
    culprit: Culprit | None = None
    blamed_by: Hunt | None = None
    suspicion: str = ""
    # What to run: a script, else the commands. A hunt may be under way already.
    script: Culprit | None = None
    offers: list[Offer] = field(default_factory=list)
    advice: str = ""
    unfinished: Hunt | None = None

    @property
    def checks(self) -> list[str]:
        return sorted({check for check, _ in self.slots})

    @property
    def lanes(self) -> list[str]:
        return sorted({lane for _, lane in self.slots})


@dataclass(frozen=True)
class Leads:
    shown: list[NightLead]
    left_out: int
    other_shifts: list[MetricShift]


def find_leads(findings: Findings) -> Leads:
    """The night's own trouble comes first, and then what is still open from other nights."""
    survey, rows = findings.survey, {(r.check, r.lane): r for r in findings.survey.rows}
    told = {slot for incident in survey.incidents for slot in incident.checks}
    red = {_slot(findings, a) for group in _groups(findings, "failed", set()) for a in group}
    incidents = [found for found in survey.incidents if red.intersection(found.checks)]
    leads = [_of_incident(findings, incident, rows) for incident in incidents[:MOST_FAULTS]]
    failures = _groups(findings, "failed", told)
    failures.sort(key=lambda group: (_badness(_worst_row(findings, group, rows)), -len(group)))
    room = MOST_FAULTS - len(leads)
    leads += [_of_failures(findings, group, rows) for group in failures[:room]]
    lanes = [lane for lane in findings.verdict.lanes if lane.standing == "missing"]
    leads += [_of_silence(findings, lane) for lane in lanes[:MOST_FAULTS]]
    unmet = {x.lane for x in findings.verdict.lanes if x.outcomes["infra"] > x.retried}
    infra = [g for g in _groups(findings, "infra", set()) if any(a.lane in unmet for a in g)]
    leads += [_of_infra(findings, group) for group in infra[:MOST_OF_OTHERS]]
    steps = _steps(survey.shifts)[:MOST_OF_OTHERS]
    leads += [_of_step(findings, shifts) for shifts in steps]
    # An incident stays open after its checks pass again, until there is enough evidence of a fix.
    quiet = [i for i in survey.incidents if i not in incidents and not rows[i.checks[0]].stale]
    for incident in quiet[:MOST_OF_OTHERS]:
        lead = _of_incident(findings, incident, rows)
        leads.append(replace(lead, word="open", detail=f"{lead.detail} {_NOT_RED}".lstrip()))
    others = [c for c in survey.culprits if (c.check, c.lane) not in told | red]
    leads += [_of_culprit(findings, culprit, rows) for culprit in others[:MOST_OF_OTHERS]]
    left_out = len(incidents[MOST_FAULTS:]) + len(failures[room:]) + len(lanes[MOST_FAULTS:])
    return Leads(leads, left_out, [s for s in survey.shifts if not any(s in own for own in steps)])


def _slot(findings: Findings, attempt: Attempt) -> Slot:
    return findings.renames.current(attempt.check), attempt.lane


def _groups(findings: Findings, outcome: str, told: set[Slot]) -> list[list[Attempt]]:
    """Group the night's attempts by their fault. Without a diagnosis, each check is its own."""
    groups = defaultdict(list)
    for attempt in findings.tonight:
        is_open = attempt.outcome == outcome and not findings.is_quarantined(attempt)
        if is_open and _slot(findings, attempt) not in told:
            fault = attempt.diagnosis
            groups[fault.signature if fault else (attempt.check,)].append(attempt)
    return list(groups.values())


def _steps(shifts: list[MetricShift]) -> list[list[MetricShift]]:
    """Group the steps for the worse that one number took on several lanes, a blamed one first."""
    groups = defaultdict(list)
    for shift in sorted(shifts, key=lambda shift: not shift.blamed):
        if shift.is_worse and shift.shape == "step":
            groups[shift.check, shift.metric, shift.started_at.date()].append(shift)
    return list(groups.values())


def _badness(row: Row | None) -> int:
    return WORST_FIRST.index(row.state) if row else len(WORST_FIRST)


def _worst_row(findings: Findings, group: list[Attempt], rows: dict[Slot, Row]) -> Row | None:
    return min((rows.get(_slot(findings, attempt)) for attempt in group), key=_badness)


def _of_incident(findings: Findings, incident: Incident, rows: dict[Slot, Row]) -> NightLead:
    count = len({check for check, _ in incident.checks})
    which = f"{count:,} checks" if count > 1 else f"{len(incident.checks):,} lanes"
    own = [rows[slot] for slot in incident.checks]
    faults = [max(row.signatures, key=lambda s: s.last_seen.started_at) for row in own]
    titles = list(dict.fromkeys(f'"{fault.title}"' for fault in faults if fault.signature))
    suspicion = f"They all fail on the host {incident.host}." if incident.host else ""
    if incident.commit and incident.commit != UNKNOWN_COMMIT:
        suspicion = f"They first failed at {short(incident.commit)}."
    place = f"another host of {incident.lane}" if incident.host else incident.lane
    verb = "Bisect" if " bisect " in (incident.command or "") else "Reproduce"
    lead = NightLead(
        word="incident",
        title=f"{which} began to fail together on {day(incident.started_at)}",
        detail=f"With {listed(titles, 'and', 2)}." if titles else "",
        slots=incident.checks,
        suspicion=suspicion,
        offers=[Offer(f"{verb} on {place}", incident.command)] if incident.command else [],
        advice="" if incident.command else NO_COMMAND,
    )
    slots = set(incident.checks)
    failures = [a for a in findings.tonight if a.violations and _slot(findings, a) in slots]
    lead = _with_hunts(findings, replace(lead, violation=next(_violations(failures), None)))
    again = next((row for row in own if row.offers), None)
    return replace(lead, offers=_offers(again, lead)) if lead.culprit else lead


def _of_failures(findings: Findings, group: list[Attempt], rows: dict[Slot, Row]) -> NightLead:
    first, row = group[0], _worst_row(findings, group, rows)
    fault = first.diagnosis
    lead = NightLead(
        word=row.state if row and row.state in WORST_FIRST[:4] else "failed",
        title=fault.title if fault else first.message or "A failure without a diagnosis",
        detail=describe_failures(row, name_lane=len({a.lane for a in group}) > 1) if row else "",
        signature=fault.signature if fault else None,
        slots=list(dict.fromkeys(_slot(findings, attempt) for attempt in group)),
        violation=next(_violations(group), None),
        suspicion=describe_suspicion(row, first),
        advice=NO_COMMAND if row and not row.offers else "",
    )
    lead = _with_hunts(findings, lead)
    return replace(lead, offers=_offers(row, lead))


def _violations(failures: list[Attempt]) -> Iterator[tuple[Attempt, BrokenRule]]:
    """Give those that are their attempt's fault. A crash leaves innocent requests unanswered."""
    pairs = ((attempt, broken) for attempt in failures for broken in attempt.violations)
    return ((a, b) for a, b in pairs if a.diagnosis and a.diagnosis.answers_to(b.signature))


def _with_hunts(findings: Findings, lead: NightLead) -> NightLead:
    """Add what hunts have found out about the lead's fault, and one that is not over."""
    slots = set(lead.slots)

    def is_own(found: Culprit | Hunt) -> bool:
        is_same = None in (lead.signature, found.signature) or lead.signature == found.signature
        return is_same and (findings.renames.current(found.check), found.lane) in slots

    culprits = list(filter(is_own, findings.survey.culprits))
    latest = next((hunt for hunt in findings.hunts if is_own(hunt) and not hunt.metric), None)
    return replace(
        lead,
        culprit=next((culprit for culprit in culprits if culprit.commits), None),
        script=next(filter(findings.script_page, culprits), None),
        unfinished=latest if latest and latest.status != "finished" else None,
    )


def _offers(row: Row | None, lead: NightLead) -> list[Offer]:
    """A script is a quicker way to see the fault, and a culprit needs no bisection."""
    done = ["Reproduce"] * bool(lead.script) + ["Bisect"] * bool(lead.culprit)
    offers = (offer for offer in (row.offers if row else ()) if offer.label not in done)
    return [Offer(f"{offer.label} on {row and row.lane}", offer.command) for offer in offers]


def _of_silence(findings: Findings, lane: LaneVerdict) -> NightLead:
    command = catch_up_command(lane.lane, findings.verdict, findings.options.workplace)
    is_open = command and not findings.nights.next_start
    return NightLead(
        word="missing",
        title=f"{lane.lane} did not report",
        detail=describe_silence(lane, findings.nights),
        advice=silence_advice(lane),
        offers=[Offer(f"Then catch up, on {lane.lane}", command or "")] if is_open else [],
    )


def _of_infra(findings: Findings, group: list[Attempt]) -> NightLead:
    fault, hosts = group[0].diagnosis, sorted({a.host for a in group if a.host})
    return NightLead(
        word="infra",
        title=fault.title if fault else group[0].message or "A check could not run",
        detail=f"{counted(len(group), 'attempt')} could not run.",
        signature=fault.signature if fault else None,
        slots=list(dict.fromkeys(_slot(findings, attempt) for attempt in group)),
        suspicion=f"The surroundings of {listed(hosts, 'and') or 'its lane'}.",
        advice="Mend them, and run the checks again.",
    )


def _of_step(findings: Findings, shifts: list[MetricShift]) -> NightLead:
    shift, where = shifts[0], f" on {shifts[0].lane}" * (len(shifts) > 1)
    way = "rose" if shift.after > shift.before else "fell"
    share = f" by {abs(shift.after / shift.before - 1):.1%}" if shift.before > 0 else ""
    ends = shift.step_range
    return NightLead(
        word="worse",
        title=f"{shift.metric} {way}{share}",
        detail=(
            f"From {figure(shift.before)} to {figure(shift.after)}{where}, "
            f"in one step on {day(shift.started_at)}."
        ),
        slots=[(each.check, each.lane) for each in shifts],
        blamed_by=next((hunt for hunt in findings.hunts if hunt.id == shift.hunt), None),
        suspicion=describe_range(ends) if ends else "",
        offers=[Offer(f"Bisect on {shift.lane}", shift.command)] if shift.command else [],
        advice=f"Revert or mend {shift.blamed}." if shift.blamed else "",
    )


def _of_culprit(findings: Findings, culprit: Culprit, rows: dict[Slot, Row]) -> NightLead:
    slot = (culprit.check, culprit.lane)
    row = rows.get(slot)
    lead = NightLead(
        word=row.state if row else "failed",
        title=culprit.title,
        detail=f"{describe_failures(row) if row else ''} {_NOT_RED}".lstrip(),
        signature=culprit.signature,
        slots=[slot],
    )
    lead = _with_hunts(findings, lead)
    return replace(lead, offers=_offers(row, lead))
