"""A night's verdict: passed only if something was checked and nothing that was due is absent."""

from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from typing import Literal, get_args

import msgspec
import numpy as np

from flaky_tracker.records import UNKNOWN_COMMIT, Outcome
from flaky_tracker.report.due import Schedule, due_lanes, silent_slots
from flaky_tracker.report.nights import Night, Nights, Slot
from flaky_tracker.states.history import moment
from flaky_tracker.states.rows import STALE_DAYS
from flaky_tracker.states.rules import DAY
from flaky_tracker.verdicts import Word, judge_lane, judge_lanes
from nightowl_base.wording import counted, listed

# A day until the next night, and half a day for that night to queue and run.
OVERDUE_SECONDS = 1.5 * DAY

Standing = Literal["failed", "missing", "incomplete", "stale", "passed", "not due", "never ran"]


class LaneVerdict(msgspec.Struct, frozen=True, kw_only=True):
    lane: str
    standing: Standing
    outcomes: dict[str, int]  # `missing` includes the silent checks
    quarantined: int
    retried: int  # `infra` attempts whose retry is recorded
    silent_checks: list[str]  # due, and in no plan
    commits: list[str]
    last_report: datetime | None


class NightVerdict(msgspec.Struct, frozen=True, kw_only=True):
    word: Word
    headline: str
    evidence: str
    run_ids: list[str]
    started_at: datetime | None
    commits: list[str]
    outcomes: dict[str, int]
    lanes: list[LaneVerdict]  # worst first

    @property
    def sentence(self) -> str:
        return f"{self.headline} {self.evidence}".rstrip()


def judge_night(
    nights: Nights,
    schedule: Schedule,
    quarantined: Mapping[Slot, int],
    retried: Mapping[str, int],
    *,
    now: float,
    run_id: str | None,
    running: bool,
) -> NightVerdict:
    """`quarantined` counts tonight's failures that the quarantine covers; `retried` is by lane."""
    night, columns = nights.tonight, nights.columns
    lanes = _judge_lanes(nights, schedule, quarantined, retried, night.start if night else now)
    outcomes = {o: sum(lane.outcomes[o] for lane in lanes) for o in get_args(Outcome)}
    gaps = _gaps(lanes, outcomes) if night else []
    if running:
        gaps.insert(0, "it is still running")
    is_latest = run_id is None and nights.next_start is None
    if night and is_latest and now - night.end > OVERDUE_SECONDS:
        gaps.insert(0, f"nothing has reported for {(now - night.end) / DAY:.0f} days")
    # It would stay the latest night until then, and hide every real one.
    if night and is_latest and night.start - now > DAY:
        ahead = counted(round((night.start - now) / DAY), "day")
        gaps.insert(0, f"it is dated {ahead} ahead, so a clock or an imported date is wrong")
    if night is None and not running:
        gaps = [f'nothing reported under the run id "{run_id}"' if run_id else "none is recorded"]

    failures = _failures(nights, quarantined)
    word = judge_lanes([lane.standing for lane in lanes] + ["incomplete"] * bool(gaps))
    if failures:
        headline = f"The night failed in {'; '.join([failures, *gaps])}."
    elif gaps:
        headline = f"The night is incomplete: {'; '.join(gaps)}."
    else:
        passed = [lane.lane for lane in lanes if lane.standing == "passed"]
        # A check that was left out may have failed an hour ago.
        scope = ", in the selected checks only" if schedule.partial else ""
        headline = f"The night passed on {listed(passed, 'and', 5)}{scope}."
    runs = np.unique(columns.run[night.attempts]).tolist() if night else []
    return NightVerdict(
        word=word,
        headline=headline,
        evidence=_evidence(outcomes, sum(quarantined.values()), sum(retried.values())),
        run_ids=[name for run in runs if (name := columns.words.run[run])],
        started_at=moment(night.start) if night else None,
        commits=list(dict.fromkeys(commit for lane in lanes for commit in lane.commits)),
        outcomes=outcomes,
        lanes=lanes,
    )


def describe_outcomes(outcomes: Mapping[str, int]) -> str:
    return ", ".join(f"{outcomes[o]:,} {o}" for o in get_args(Outcome) if outcomes.get(o))


def _judge_lanes(
    nights: Nights,
    schedule: Schedule,
    quarantined: Mapping[Slot, int],
    retried: Mapping[str, int],
    at: float,
) -> list[LaneVerdict]:
    night, due = nights.tonight, due_lanes(nights, schedule, at)
    recorded, last_reports = nights.outcomes(night) if night else {}, nights.last_reports()
    silent = sorted(silent_slots(nights, schedule, due))
    lanes = []
    for lane in sorted({*recorded, *last_reports, *due, *schedule.checks}):
        silent_checks = [check for check, where in silent if where == lane]
        outcomes = dict.fromkeys(get_args(Outcome), 0) | recorded.get(lane, {})
        outcomes["missing"] += len(silent_checks)
        excused = sum(count for (_, where), count in quarantined.items() if where == lane)
        last = last_reports.get(lane)
        standing: Standing
        if lane in recorded or lane in due:
            standing = judge_lane(outcomes, excused, retried.get(lane, 0))
        elif last is None:
            standing = "never ran"
        else:
            standing = "stale" if at - last > STALE_DAYS * DAY else "not due"
        lanes.append(
            LaneVerdict(
                lane=lane,
                standing=standing,
                outcomes=outcomes,
                quarantined=excused,
                retried=retried.get(lane, 0),
                silent_checks=silent_checks,
                commits=_commits(nights, night, lane) if night and lane in recorded else [],
                last_report=None if last is None else moment(last),
            )
        )
    return sorted(lanes, key=lambda found: get_args(Standing).index(found.standing))


def _commits(nights: Nights, night: Night, lane: str) -> list[str]:
    own = night.attempts[nights.lane[night.attempts] == nights.lanes.index(lane)]
    names = (nights.columns.words.commit[code] for code in np.unique(nights.columns.commit[own]))
    return [name for name in names if name != UNKNOWN_COMMIT]


def _failures(nights: Nights, quarantined: Mapping[Slot, int]) -> str:
    counts = Counter(nights.slots[slot] for slot in nights.slot[nights.failures()].tolist())
    slots = sorted(counts - Counter(quarantined))
    if not slots:
        return ""
    checks, lanes = sorted({check for check, _ in slots}), sorted({lane for _, lane in slots})
    return f"{counted(len(checks), 'check')} on {listed(lanes, 'and')}"


def _gaps(lanes: list[LaneVerdict], outcomes: Mapping[str, int]) -> list[str]:
    gaps = []
    if absent := [lane.lane for lane in lanes if lane.standing == "missing"]:
        gaps.append(f"{listed(absent, 'and')} did not report")
    present = [lane for lane in lanes if lane.standing != "missing"]
    if missing := sum(lane.outcomes["missing"] for lane in present):
        gaps.append(f"{counted(missing, 'attempt')} never reported")
    if infra := outcomes["infra"] - sum(lane.retried for lane in lanes):
        gaps.append(f"{counted(infra, 'attempt')} could not run")
    skipped = [
        lane.lane
        for lane in present
        if 0 < lane.outcomes["skipped"] == sum(lane.outcomes.values()) - lane.retried
    ]
    if skipped:
        gaps.append(f"everything was skipped on {listed(skipped, 'and')}")
    return gaps


def _evidence(outcomes: Mapping[str, int], quarantined: int, retried: int) -> str:
    if not (total := sum(outcomes.values())):
        return ""
    excused = f" ({counted(quarantined, 'failure')} quarantined)" if quarantined else ""
    excused += f" ({retried:,} infra retried)" if retried else ""
    return f"Of {counted(total, 'attempt')}, {describe_outcomes(outcomes)}{excused}."
