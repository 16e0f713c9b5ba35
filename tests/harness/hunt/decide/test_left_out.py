import math
from collections import Counter
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.hunt.decide.contrast import chance_of_excess
from harness.hunt.decide.left_out import ArmRuns, weigh_both_ways
from harness.hunt.decide.rounds import Pairing, _log_odds
from nightowl_base.counts import Counts


def arm(attempts, failures=0, infra=0, segfault=0):
    return ArmRuns(Counts(attempts, failures), +Counter(infra=infra), +Counter(segfault=segfault))


@pytest.mark.parametrize(
    ("after", "before", "weight"),
    [
        (arm(94), arm(40, 4), "harmless"),
        (arm(94, infra=10), arm(40, 4, infra=4), "harmless"),
        (arm(10, infra=1), arm(4, 4), "harmless"),
        (arm(94, infra=3), arm(40, 4), "open"),
        (arm(94, infra=40), arm(40, 4, infra=1), "clustered"),
        (arm(94), arm(40, 4, infra=20), "clustered"),
        (arm(28, segfault=56), arm(12, 4), "clustered"),
        (arm(14, segfault=126), arm(60, 60), "clustered"),
    ],
)
def test_the_weight_of_runs_that_were_left_out(after, before, weight):
    assert weigh_both_ways(after, before) == weight


def test_fishers_test_gives_the_tea_tasters_figures():
    assert chance_of_excess(Counts(4, 4), Counts(4, 0)) == pytest.approx(1 / 70)
    assert chance_of_excess(Counts(4, 3), Counts(4, 1)) == pytest.approx(17 / 70)
    assert chance_of_excess(Counts(), Counts()) == 1


@given(st.lists(st.booleans(), min_size=3, max_size=3))
def test_whatever_the_host_does_a_round_is_a_fair_bet(failed):
    orders = [list(zip(order, failed, strict=True)) for order in permutations("spp")]
    assert sum(math.exp(_log_odds("s", "p", order)) for order in orders) == pytest.approx(6)


def test_a_merge_must_be_worse_than_each_parent():
    rounds = [[("merge", True), ("clean", False), ("faulty", True)]] * 50
    assert Pairing("merge", ("clean",)).is_confirmed(rounds)
    assert not Pairing("merge", ("clean", "faulty")).is_confirmed(rounds)
