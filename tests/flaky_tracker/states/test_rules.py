import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import bench_states as simulations
from flaky_tracker.states.changes import find_changes, log_likelihood
from flaky_tracker.states.rules import DAY, judge
from flaky_tracker.states.signatures import lane_specificity
from nightowl_base.counts import Counts
from nightowl_base.intervals import attempts_to_see
from tests.support.histories import FIVE_OF_48

CLEAN = "." * 60
TENTH = "X........."


def judged(marks, seconds=60):
    failed = np.array([mark == "X" for mark in marks], np.bool_)
    return judge(failed, float(seconds) * np.arange(len(marks)))


@pytest.mark.parametrize(
    ("marks", "state"),
    [
        ("", "unknown"),
        (".", "passing"),
        ("X", "new"),
        ("XX", "new"),
        ("XXX", "failing"),
        ("." + "X" * 20, "failing"),
        ("X.X", "flaky"),
        (FIVE_OF_48, "flaky"),
        (TENTH * 20, "flaky"),
        (CLEAN + "X", "new"),
        (CLEAN * 50 + "X", "new"),
        (CLEAN + "XXX", "regressed"),
        (CLEAN * 3 + TENTH * 20, "regressed"),
        (TENTH * 10 + "X" * 8, "regressed"),
        (CLEAN + "XXX.", "regressed"),
        (CLEAN + "XXX" + CLEAN, "fixed"),
        ("X" * 20 + "." * 10, "fixed"),
        (TENTH * 20 + "." * 20, "flaky"),
        (TENTH * 20 + CLEAN * 3, "fixed"),
        ("X" * 20 + TENTH * 10, "flaky"),
        (CLEAN + "X" * 10 + CLEAN + "XXXX", "regressed"),
    ],
)
def test_states(marks, state):
    assert judged(marks).state == state


@pytest.mark.parametrize(
    ("marks", "state", "changes"),
    [
        (CLEAN + "X" * 30, "regressed", 1),
        (CLEAN + "X" * 34, "failing", 1),
        (CLEAN + "XX." * 15, "flaky", 1),
        ("X" * 20 + "." * 14, "fixed", 1),
        ("X" * 20 + "." * 19, "passing", 1),
        (CLEAN + "X" + "." * 14, "new", 0),
        (CLEAN + "X" + "." * 15, "passing", 0),
    ],
)
def test_with_one_attempt_a_day_news_ages_and_keeps_its_range(marks, state, changes):
    found = judged(marks, DAY)
    assert (found.state, len(found.cuts)) == (state, changes)


def test_a_slow_regression_is_news_from_when_it_became_evident():
    states = [judged((CLEAN * 3 + TENTH * 20)[:n], DAY).state for n in range(180, 380)]
    assert states.count("regressed") >= 20
    assert states[-1] == "flaky"


def test_a_change_is_likelier_between_commits():
    failed = np.array([mark == "X" for mark in CLEAN + ".XXX.XXXXX"])
    assert find_changes(failed)[0].at == 61
    assert find_changes(failed, np.arange(70) % 10 == 0)[0].at == 60


def test_attempts_to_see():
    assert [attempts_to_see(rate) for rate in (1, 0.2, 0.1, 0.05)] == [1, 14, 29, 59]


@given(st.integers(1, 12))
def test_the_likelihoods_of_all_sequences_sum_to_one(length):
    failures = np.array([n.bit_count() for n in range(2**length)])
    total = np.exp(log_likelihood(failures, np.full_like(failures, length))).sum()
    assert total == pytest.approx(1)


@given(st.lists(st.tuples(st.sampled_from([".", "X", "X.", TENTH]), st.integers(1, 40))))
def test_cuts_are_in_order_and_inside_their_ranges(stretches):
    marks = "".join(text * times for text, times in stretches)
    cuts = judged(marks).cuts
    assert [cut.at for cut in cuts] == sorted({cut.at for cut in cuts})
    for cut in cuts:
        assert 0 < cut.earliest <= cut.at <= cut.latest < len(marks)
        assert cut.at <= cut.evident < len(marks)


def test_simulated_steps_are_found_and_placed():
    random = np.random.default_rng(1)
    found, holds, width = simulations.step(random, 0.3, 200, 400)
    assert found >= 0.99
    assert holds >= 0.95
    assert width <= 15
    assert simulations.step(random, 0.1, 400, 400)[0] >= 0.95


@pytest.mark.slow
def test_simulated_steady_histories_rarely_raise_an_alarm():
    random = np.random.default_rng(1)
    # At the 2% allowed, more than 3 of 45 would happen once in 80 seeds.
    assert sum(simulations.false_alarm(random, rate) for rate in (0.05, 0.1, 0.3) * 15) <= 3


def test_simulated_hosts():
    random = np.random.default_rng(1)
    assert simulations.share(20, lambda: simulations.flagged_hosts(random, 0.1, 0.1, 30)) <= 0.05
    assert simulations.flagged_hosts(random, 0.05, 0.6, 30) == {0}


def test_simulated_equal_lanes_are_rarely_called_specific():
    random = np.random.default_rng(0)
    assert simulations.share(400, lambda: simulations.ever_lane_specific(random, 0.1, 4)) <= 0.05


def test_a_lane_with_few_attempts_is_no_evidence_either_way():
    lanes = {"l4": Counts(48, 5), "a100": Counts(48, 0)}
    alone, with_few = lane_specificity([lanes]), lane_specificity([lanes | {"cpu": Counts(3, 0)}])
    assert (with_few.specific, with_few.chance) == (True, alone.chance)


@pytest.mark.parametrize(
    ("marks", "state"),
    [
        ("X" * 18 + "...X." + "X" * 25, "failing"),
        (TENTH * 10 + "XXX", "failing"),
        ("X." * 20 + "XXX", "flaky"),
        ("X." * 20 + "XXXXX", "failing"),
    ],
)
def test_a_flake_that_no_longer_passes_is_failing(marks, state):
    assert judged(marks, DAY).state == state


def nights(*failures):
    failed = np.concatenate([np.arange(20) * count % 20 < count for count in failures])
    return simulations.look_at_nights(failed)


def test_a_bad_night_is_judged_by_how_much_the_nights_differ():
    assert nights(*[0, 1, 7, 0, 0, 3] * 5, 13) == "flaky"
    assert nights(*[2, 1, 3, 2, 2, 2] * 5, 13, 13) == "regressed"
    assert nights(*[0] * 10, 20) == "regressed"


def test_a_host_that_breaks_during_a_night_is_a_change():
    failed, new_night = np.arange(200) >= 190, np.arange(200) % 40 == 0
    assert [cut.at for cut in find_changes(failed, new_night, new_night)] == [190]


def test_simulated_alike_repeats_rarely_look_like_a_regression():
    random = np.random.default_rng(1)
    histories = (simulations.alike_nights(random, np.full(30, 0.1), 0.2) for _ in range(100))
    assert sum(simulations.look_at_nights(failed) == "regressed" for failed in histories) <= 2


@pytest.mark.parametrize("lengths", [(15, 10, 20, 8), (12, 9, 14, 9, 13, 8, 11)])
def test_a_check_that_breaks_again_and_again_has_each_of_its_changes(lengths):
    failed = np.repeat(np.arange(len(lengths)) % 2 == 1, lengths)
    assert [cut.at for cut in find_changes(failed)] == np.cumsum(lengths)[:-1].tolist()
