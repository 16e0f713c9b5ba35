import pytest
from hypothesis import given
from hypothesis import strategies as st

from nightowl_base.intervals import Z_95, describe_rate, percent, wilson_interval


@given(st.integers(1, 10**6).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n))))
def test_the_ends_are_where_the_score_test_turns(counts):
    count, total = counts
    low, high = wilson_interval(count, total)
    assert 0 <= low <= count / total <= high <= 1
    for end in {low, high} - {0, 1}:
        score = abs(count / total - end) / (end * (1 - end) / total) ** 0.5
        assert score == pytest.approx(Z_95, rel=1e-6)


def test_wording():
    assert describe_rate(5, 48) == "10%, 95% interval 5-22%"
    assert [percent(rate) for rate in (0, 0.0004, 0.997, 1)] == ["0%", "0.04%", "99.7%", "100%"]
