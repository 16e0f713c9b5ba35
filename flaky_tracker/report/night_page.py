"""What the first page shows beside the verdict."""

from collections.abc import Mapping
from dataclasses import dataclass

from markupsafe import Markup

from flaky_tracker.records import Attempt
from flaky_tracker.report.caveats import caveats
from flaky_tracker.report.findings import Findings
from flaky_tracker.report.strips import strip_of

_WORST_OUTCOMES = ("failed", "missing", "infra", "passed", "skipped")


@dataclass(frozen=True)
class Tonight:
    troubled: list[Attempt]
    weakened: list[list[Attempt]]  # passes of one check with the same caveats
    others: list[Attempt]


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


def lane_strips(findings: Findings) -> dict[str, Markup]:
    """Each night's worst outcome. A night that a lane sat out, after its first, is missing."""
    earlier = [findings.nights.outcomes(night) for night in findings.nights.earlier]
    strips = {}
    for lane in findings.verdict.lanes:
        marks: list[str | None] = []
        for night in earlier:
            marks.append(_worst(night.get(lane.lane, {})) or ("missing" if any(marks) else None))
        marks.append("missing" if lane.standing == "missing" else _worst(lane.outcomes))
        strips[lane.lane] = strip_of(marks) if any(marks) else Markup()
    return strips


def _worst(outcomes: Mapping[str, int]) -> str | None:
    return next((outcome for outcome in _WORST_OUTCOMES if outcomes.get(outcome)), None)
