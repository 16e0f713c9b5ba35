"""What to say of a lane that did not report, and what to do about it."""

from flaky_tracker.markup import day_and_time
from flaky_tracker.report.nights import Nights
from flaky_tracker.report.verdict import LaneVerdict, NightVerdict
from flaky_tracker.states.offers import Workplace
from nightowl_base.advice import command_line


def describe_silence(lane: LaneVerdict, nights: Nights) -> str:
    if lane.last_report is None:
        return "It has never reported."
    host = last_host(lane.lane, nights)
    return f"It last reported on {day_and_time(lane.last_report)}{f', from {host}' * bool(host)}."


def last_host(lane: str, nights: Nights) -> str | None:
    for night in reversed(nights.earlier):
        if lane in nights.outcomes(night):
            own = night.attempts[nights.lane[night.attempts] == nights.lanes.index(lane)]
            place = int(nights.columns.place[own[nights.columns.started_at[own].argmax()]])
            return nights.columns.words.place[place].host
    return None


def silence_advice(lane: LaneVerdict) -> str:
    if lane.outcomes["missing"] > len(lane.silent_checks):
        return "Its run began, and recorded nothing. See what ended it."
    return "See that its host is up, that its job started, and that its results were handed in."


def catch_up_command(lane: str, verdict: NightVerdict, workplace: Workplace) -> str | None:
    """Give the command that runs a lane late, as a part of this night."""
    if not (workplace.checks and workplace.checks.get(lane)):
        return None
    joining = ["--run-id", *verdict.run_ids] if len(verdict.run_ids) == 1 else []
    return command_line(["run", "--nightly", "--lane", lane, *joining, *workplace.options])
