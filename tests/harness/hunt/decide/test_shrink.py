import statistics

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.simulated_shrink import nightowl_trial
from harness.hunt.decide.shrink import Shrinker, shrink_list
from nightowl_base.counts import Counts

ALWAYS = Counts(3, 3)


def drive(search, fails):
    """The search's result, and its batches."""
    batches = []
    try:
        batches.append(next(search))
        while True:
            batches.append(search.send([fails(each) for each in batches[-1]]))
    except StopIteration as end:
        return end.value, batches


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.sets(st.integers(0, 29), max_size=8), st.integers(1, 4))
def test_a_sure_failure_is_shrunk_to_exactly_its_cause(cause, width):
    search = Shrinker(ALWAYS, width).needed(range(30), list)
    kept, batches = drive(search, cause.issubset)
    assert kept == sorted(cause)
    assert all(len(batch) == width for batch in batches)


def test_any_few_of_many_will_do():
    def fails(items):
        return 7 in items and sum(item % 2 == 0 for item in items) >= 3

    kept = shrink_list(range(200), fails, ALWAYS)
    assert len(kept) == 4
    assert fails(kept)


def test_suspects_are_found_in_fewer_runs_and_a_wrong_suspicion_loses_nothing():
    suspicion = [1] * 492 + [200] * 8

    def shrunk(cause, weights):
        kept, batches = drive(Shrinker(ALWAYS).needed(range(500), list, weights), cause.issubset)
        assert kept == sorted(cause)
        return len(batches)

    assert shrunk({494, 498}, suspicion) < 0.7 * shrunk({494, 498}, None)
    shrunk({3, 498}, suspicion)


@pytest.mark.parametrize("last", range(6))
def test_a_chain_is_followed_to_its_last_failing_step(last):
    assert drive(Shrinker(ALWAYS).furthest([1] * 6, int), lambda step: step <= last)[0] == last


def test_luck_neither_loses_the_cause_nor_keeps_much_else():
    trials = [nightowl_trial(2, 0.2, seed) for seed in range(12)]
    assert all(trial.holds_cause for trial in trials)
    assert statistics.mean(trial.further for trial in trials) < 1
    assert statistics.mean(trial.runs for trial in trials) < 300


def test_dear_failures_are_traded_for_passes():
    def failures(cost):
        search = Shrinker(ALWAYS, failure_cost=lambda: cost).needed(range(500), list)
        kept, batches = drive(search, {100, 400}.issubset)
        assert kept == [100, 400]
        return sum({100, 400}.issubset(batch[0]) for batch in batches)

    assert failures(8) < 0.8 * failures(1)


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("cause", [{5}, {5, 14}, {5, 41}, {0, 33, 63}])
def test_halves_lose_nothing_of_the_cause(cause, width):
    assert drive(Shrinker(ALWAYS, width).fewest(range(64), list), cause.issubset)[0] == [
        *sorted(cause)
    ]


def test_neighbours_are_found_without_playing_more_than_half_the_list():
    _, batches = drive(Shrinker(ALWAYS).fewest(range(64), list), {5, 6}.issubset)
    assert max(len(batch[0]) for batch in batches) == 32


def test_what_lies_within_a_half_that_passed_is_not_tried_again():
    def runs_within_the_later_half(passed):
        search = Shrinker(ALWAYS).needed(range(64), list, passed=passed)
        return sum(min(run, default=0) >= 32 for (run,) in drive(search, {30}.issubset)[1])

    assert runs_within_the_later_half([set(range(32, 64))]) < runs_within_the_later_half([])


def test_passes_are_not_put_down_to_luck_while_the_fault_still_shows_every_time():
    for first in range(33):
        cause = set(range(first, first + 4))
        _, batches = drive(Shrinker(ALWAYS).fewest(range(36), list), cause.issubset)
        assert len(batches) < 40
