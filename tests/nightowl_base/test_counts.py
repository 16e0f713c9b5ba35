from flaky_tracker.states.results import Rate
from nightowl_base.counts import Counts


def test_the_released_rate_takes_its_failures_first():
    rate = Rate(1, 5)
    assert (rate.failures, rate.attempts) == (1, 5)
    assert Counts(5, 1) == rate != Counts(5, 2)
    assert hash(rate) == hash(Counts(5, 1))
