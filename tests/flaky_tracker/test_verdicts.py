from collections import Counter

import pytest

from flaky_tracker.verdicts import judge_lane, judge_lanes


@pytest.mark.parametrize(
    ("lanes", "word"),
    [
        (["passed", "passed skipped"], "passed"),
        (["passed", "skipped"], "incomplete"),
        (["passed", "missing"], "incomplete"),
        (["passed", "passed infra"], "incomplete"),
        (["failed", "missing"], "failed"),
        ([], "incomplete"),
    ],
)
def test_no_lane_makes_up_for_another(lanes, word):
    assert judge_lanes([judge_lane(Counter(lane.split())) for lane in lanes]) == word
