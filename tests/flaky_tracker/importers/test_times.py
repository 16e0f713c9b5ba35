from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flaky_tracker.importers.times import date_order_shown_by, parse_time


@pytest.mark.parametrize(
    "text",
    [
        "2026-01-31T22:15:00Z",
        "2026-01-31 22:15",
        "2026-02-01T00:15:00+02:00",
        "2026-01-31 22:15:00 UTC",
        "2026/1/31 10:15 PM",
        "31.01.2026 22:15",
        "1/31/26 10:15 pm",
        "Sat, 31 Jan 2026 22:15:00 GMT",
        "February 1, 2026 00:15 GMT+2",
        "2026年1月31日 22:15",
        "20260131T221500Z",
        "20260131221500",
        "1769897700",
        "1769897700000",
        "46053.92708333",
    ],
)
def test_spellings_of_one_time(text):
    assert parse_time(text) == datetime(2026, 1, 31, 22, 15, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("01/02/2026", "--date-order"),
        ("1.2.26 10:00", "--date-order"),
        ("Mon 01/02/2026", "--date-order"),
        ("10:00 UTC 01/02/2026", "not a time"),
        ("2026-01-31 10:00 CST", "offset"),
        ("2026-31-01 10:00 UTC", "not a time"),
        ("January 2026", "not a time"),
        ("22:15", "not a time"),
        ("7", "not a time"),
        ("0001-01-01", "year 1"),
    ],
)
def test_nothing_is_guessed(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_time(text)


def test_other_dates_settle_the_order_only_if_they_agree():
    assert date_order_shown_by(["01/02/2026", "13/02/2026"]) == "dmy"
    assert date_order_shown_by(["02/13/2026", "13/02/2026"]) is None


@given(st.text("0123456789-/:. TZ+eJanPM", max_size=30))
def test_any_text_is_a_time_in_utc_or_a_value_error(text):
    try:
        moment = parse_time(text)
    except ValueError:
        return
    assert moment.tzinfo is UTC
