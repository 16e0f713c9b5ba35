import numpy as np
import pytest

from evals.gates.speed import allowed_slowdown, estimate, ratio_between


def starts(count, trials=1500, noise=0.08):
    return np.random.default_rng(count).lognormal(3, noise, (trials, count)).tolist()


@pytest.mark.parametrize("accepted", [1, 3, 6])
def test_a_healthy_start_seldom_passes_the_limit(accepted):
    slow = [
        new / np.exp(np.log(pinned).mean()) - 1 > allowed_slowdown(pinned, tolerance=0)
        for new, *pinned in starts(accepted + 1)
    ]
    assert 3 * np.mean(slow) <= 0.018  # three speeds, at 1% together, and the simulation's error


def test_the_limit_follows_the_noise_down_to_the_tolerance():
    assert allowed_slowdown([100, 100.1, 99.9, 100, 100], 0.05) == 0.05
    assert 0.05 < allowed_slowdown([100, 102, 98, 101, 99], 0.05) < 0.12
    assert allowed_slowdown([100, 100], 0.05) > 0.3, "two starts do not show the noise"


def test_the_intervals_cover_what_they_claim():
    ratios = [ratio_between(each[:2], each[2:]) for each in starts(4)]
    means = [estimate(each) for each in starts(3)]
    assert np.mean([r.low <= 1 <= r.high for r in ratios]) == pytest.approx(0.99, abs=0.007)
    assert np.mean([m.low <= np.exp(3) <= m.high for m in means]) == pytest.approx(0.95, abs=0.015)
    assert ratio_between([1.0], [2.0, 2.0]) is None
