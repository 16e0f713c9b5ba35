import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.hunt.decide.repro import (
    attempts_for_precision,
    precision,
    rate_ruled_out,
)
from nightowl_base.counts import Counts
from nightowl_base.intervals import attempts_to_see


@pytest.mark.parametrize(("rate", "attempts"), [(1, 1), (0.2, 14), (0.1, 29), (0.05, 59)])
def test_attempts_to_rule_out_a_rate(rate, attempts):
    assert attempts_to_see(rate) == attempts


@given(st.floats(1e-6, 0.999))
def test_so_many_attempts_rule_the_rate_out_and_one_fewer_does_not(rate):
    attempts = attempts_to_see(rate)
    assert (
        rate_ruled_out(attempts) * (1 - 1e-9) <= rate <= rate_ruled_out(attempts - 1) * (1 + 1e-9)
    )


@pytest.mark.parametrize(
    ("wanted", "so_far", "attempts"),
    [(0.05, None, 381), (0.05, Counts(10, 0), 35), (0.05, Counts(10, 10), 35), (2, None, 1)],
)
def test_attempts_for_precision(wanted, so_far, attempts):
    assert attempts_for_precision(wanted, so_far) == attempts


@given(st.floats(0.001, 0.4), st.integers(0, 20))
def test_the_attempts_reach_the_precision_if_the_rate_holds(wanted, failures):
    attempts = attempts_for_precision(wanted, Counts(20, failures))
    assert precision(Counts(attempts, round(attempts * failures / 20))) <= wanted


@pytest.mark.parametrize("value", [0, -0.1, float("nan")])
def test_an_unreachable_goal_is_refused(value):
    with pytest.raises(ValueError, match="above 0"):
        attempts_for_precision(value)


def test_counts_add_up_and_refuse_the_impossible():
    assert Counts(3, 1).plus(True) + Counts(2, 0) == Counts(6, 2)
    with pytest.raises(ValueError, match="impossible"):
        Counts(1, 2)
