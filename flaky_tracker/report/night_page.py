"""What a night's page shows beside the verdict."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from markupsafe import Markup

from flaky_tracker.markup import day, day_and_time
from flaky_tracker.records import Attempt
from flaky_tracker.report.caveats import caveats
from flaky_tracker.report.faults import FaultSummary
from flaky_tracker.report.findings import Findings
from flaky_tracker.report.leads import Leads, find_leads
from flaky_tracker.report.nights import MOST_NIGHTS, Night, Nights
from flaky_tracker.report.strips import NightMark, linked_strip
from flaky_tracker.report.verdict import NightVerdict, describe_outcomes
from flaky_tracker.states.history import moment
from nightowl_base.advice import command_line

_WORST_OUTCOMES = ("failed", "missing", "infra", "passed", "skipped")
_MOST_LANES = 50  # as the page lists


@dataclass(frozen=True)
class Tonight:
    troubled: list[Attempt]
    weakened: list[list[Attempt]]  # passes of one check with the same caveats
    others: list[Attempt]


@dataclass(frozen=True)
class NightLink:
    path: str
    day: str


@dataclass(frozen=True)
class NightPage:
    tonight: Tonight
    leads: Leads
    faults: list[FaultSummary]
    strips: dict[str, Markup]
    previous: NightLink | None
    next: NightLink | None
    whole_command: str  # writes a whole report of this night


@dataclass(frozen=True)
class ListedNight:
    """A row of the list of all nights."""

    path: str
    verdict: NightVerdict
    chief: str  # what led its page, if it failed


def sort_tonight(findings: Findings) -> Tonight:
    troubled, others = [], []
    weakened: dict[tuple[str, ...], list[Attempt]] = {}
    for attempt in findings.tonight:
        if attempt.outcome not in ("passed", "skipped"):
            troubled.append(attempt)
        elif found := caveats(attempt):
            weakened.setdefault((attempt.check, *found), []).append(attempt)
        else:
            others.append(attempt)
    troubled.sort(key=findings.is_quarantined)
    return Tonight(troubled, list(weakened.values()), others)


def night_path(nights: Nights, night: Night) -> str:
    return f"nights/{nights.names[night]}.html"


def night_page(
    findings: Findings, faults: list[FaultSummary], following: Night | None
) -> NightPage:
    """`following` is the next night that has a page."""
    nights, options = findings.nights, findings.options

    def link(night: Night | None) -> NightLink | None:
        if night is None:
            return None
        began = moment(night.start)
        is_same_day = (
            nights.tonight is not None and began.date() == moment(nights.tonight.start).date()
        )
        return NightLink(night_path(nights, night), day(began) + f", {began:%H:%M}" * is_same_day)

    name = nights.names[nights.tonight] if nights.tonight else ""
    asked = [*options.workplace.options, *(["--branch", options.branch] if options.branch else [])]
    asked += ["--repo", str(options.repo)] if options.repo else []
    return NightPage(
        tonight=sort_tonight(findings),
        leads=find_leads(findings),
        faults=faults,
        strips=lane_strips(findings),
        previous=link(nights.before[-1] if nights.before else None),
        next=link(following),
        whole_command=command_line(["report", "--night", name, "--out", f"night-{name}", *asked]),
    )


def lane_strips(findings: Findings) -> dict[str, Markup]:
    """Each night's worst outcome. A night that a lane sat out, after its first, is missing."""
    nights, strips = findings.nights, {}
    cards = [
        (nights.outcomes(night), _title(night.start), night_path(nights, night))
        for night in nights.earlier
    ]
    for lane in findings.verdict.lanes[:_MOST_LANES]:
        marks: list[NightMark | None] = []
        for outcomes, title, path in cards:
            own = outcomes.get(lane.lane)
            marks.append(_mark(own or {}, title, path) if own or any(marks) else None)
        title = _title(nights.tonight.start) if nights.tonight else "This night"
        is_due = lane.standing == "missing" or any(lane.outcomes.values())
        marks.append(_mark(lane.outcomes, title, None) if is_due else None)
        strips[lane.lane] = linked_strip(marks) if any(marks) else Markup()
    return strips


@lru_cache(maxsize=MOST_NIGHTS)
def _title(start: float) -> str:
    return f"Night of {day_and_time(moment(start))}"


def _mark(outcomes: Mapping[str, int], title: str, path: str | None) -> NightMark:
    worst = next((outcome for outcome in _WORST_OUTCOMES if outcomes.get(outcome)), "missing")
    return NightMark(worst, title, describe_outcomes(outcomes) or "It did not report.", path)
