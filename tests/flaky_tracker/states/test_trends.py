import numpy as np
import pytest

from benchmarks.bench_trends import first_alarm, nights
from flaky_tracker.states.trends import latest_trend

NIGHT = np.arange(120)


def test_steady_nights_raise_no_alarm_even_after_one_bad_night():
    assert not any(first_alarm(nights(seed, 60) - 30 * (NIGHT[:60] == 40)) for seed in range(5))
    assert latest_trend(np.zeros(50)) is None


def test_a_step_is_placed_and_measured():
    trend = latest_trend(nights(0, 120) - 3 * (NIGHT >= 100))
    assert trend.shape == "step"
    assert 98 <= trend.earliest <= 100 <= trend.latest <= 102
    assert (trend.before, trend.after, trend.noise) == pytest.approx((100, 97, 1), abs=0.6)


def test_the_latest_of_two_steps_is_the_one_named():
    trend = latest_trend(nights(1, 120) - 20 * (NIGHT >= 40) + 5 * (NIGHT >= 90))
    assert (trend.first, round(trend.before), round(trend.after)) == (90, 80, 85)


def test_a_number_that_repeats_exactly_shows_its_step_on_the_third_night():
    values = 1.7016 + 0.001 * (NIGHT >= 20)
    nights_on, trend = first_alarm(values, 20)
    assert (nights_on, trend.earliest, trend.latest) == (3, 20, 20)


def test_a_slow_drift_is_not_taken_for_a_step():
    trend = latest_trend(nights(2, 120) + np.maximum(NIGHT - 40, 0) / 12)
    assert (trend.shape, round(trend.before), round(trend.after)) == ("drift", 100, 107)
