"""The one rule for green: every lane checked something, and nothing failed or is absent."""

from collections.abc import Collection, Mapping
from typing import Literal

Word = Literal["passed", "failed", "incomplete"]
LaneWord = Word | Literal["missing"]


def judge_lane(outcomes: Mapping[str, int], excused: int = 0, retried: int = 0) -> LaneWord:
    """Judge a lane by its attempts' outcomes, less quarantined failures and retried `infra`."""
    if outcomes["failed"] > excused:
        return "failed"
    if sum(outcomes.values()) == outcomes["missing"]:
        return "missing"
    unfinished = outcomes["infra"] > retried or outcomes["missing"]
    return "incomplete" if unfinished or not outcomes["passed"] + outcomes["failed"] else "passed"


def judge_lanes(lanes: Collection[str]) -> Word:
    """Judge a run or a night by its lanes' words. One lane's passes make up for no other's."""
    if "failed" in lanes:
        return "failed"
    return (
        "incomplete" if {"missing", "incomplete"} & {*lanes} or "passed" not in lanes else "passed"
    )
