"""Read a time however it is spelled, and never guess between day and month."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Literal

from dateutil import parser, tz

DateOrder = Literal["dmy", "mdy"]

_NUMBER = re.compile(r"\d+(?:\.\d*)?(?:[eE]\+?\d+)?")
_YEAR_LAST = re.compile(r"(?:[^\W\d]+,? )?(\d\d?)([/.-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d),?(.*)")
_YEAR_FIRST = re.compile(r"(\d{4})\s*[/.年-]\s*(\d\d?)\s*[/.月-]\s*(\d\d?)(?!\d)[日.]?(.*)")
_NAMED_OFFSET = re.compile(r"(?:UTC|GMT) ?(?=[+-]\d)|(?<=[+-]\d{4}) \(?[A-Z]{3,5}\)?$")
_MONTH_IS_PLAIN = re.compile(r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|^\d{8}", re.I)
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_SPREADSHEET_DAYS = (32_874, 73_051)  # 1990 to 2100
_UNIX_SECONDS = (631_152_000, 4_102_444_800)  # likewise
_LONGEST = 80


class AmbiguousDateError(ValueError):
    pass


def parse_time(text: str, order: Callable[[], DateOrder | None] = lambda: None) -> datetime:
    """In UTC, which a time without a zone is taken to be in. `order` is asked only if needed."""
    try:
        moment = _parse(text, order)
        if moment.tzinfo is not UTC:
            moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except AmbiguousDateError:
        raise
    except (ValueError, ArithmeticError):
        raise ValueError("is not a time; write it like 2026-01-31T22:15:00Z") from None
    if not 1970 <= moment.year < 2200:
        raise ValueError(f"is in the year {moment.year}; write it like 2026-01-31T22:15:00Z")
    return moment


def date_order_shown_by(texts: Iterable[str]) -> DateOrder | None:
    """The order that dates such as 31/01/2026 prove; None if none does, or if they disagree."""
    orders: set[DateOrder] = set()
    for text in texts:
        if match := _YEAR_LAST.fullmatch(text):
            if int(match[1]) > 12:
                orders.add("dmy")
            if int(match[3]) > 12:
                orders.add("mdy")
    return orders.pop() if len(orders) == 1 else None


def _parse(text: str, order: Callable[[], DateOrder | None]) -> datetime:
    if text[4:5] == "-":
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            pass
    if len(text) > _LONGEST:
        raise ValueError(text)
    if _NUMBER.fullmatch(text):
        return _from_number(text)
    text = " ".join(text.split())
    if match := _YEAR_LAST.fullmatch(text):
        month, day = _month_and_day(int(match[1]), int(match[3]), order)
        year = int(match[4]) + (2000 if len(match[4]) == 2 else 0)
        text = f"{year:04}-{month:02}-{day:02}{match[5]}"
    elif match := _YEAR_FIRST.fullmatch(text):
        text = f"{match[1]}-{match[2]:0>2}-{match[3]:0>2}{match[4]}"
    elif not _MONTH_IS_PLAIN.search(text):
        raise ValueError(text)
    if match:
        datetime.fromisoformat(text[:10])  # dateutil would swap the fields of an impossible date
        if re.fullmatch(r"[\d: -]+", text) and len(text) in (16, 19):
            return datetime.fromisoformat(text)
    # dateutil reads GMT+2 as POSIX does, two hours behind, and fills gaps from its default.
    text = _NAMED_OFFSET.sub(" ", text)
    first, second = (
        parser.parse(text, default=datetime(2000 + n, n, n, tzinfo=UTC), tzinfos=_zone)
        for n in (4, 8)
    )
    if first != second:
        raise ValueError(text)
    return first


def _month_and_day(
    first: int, second: int, order: Callable[[], DateOrder | None]
) -> tuple[int, int]:
    if first > 12 or second > 12 or first == second:
        return min(first, second), max(first, second)
    if (known := order()) is None:
        raise AmbiguousDateError(
            "could have the day or the month first; pass --date-order dmy or --date-order mdy"
        )
    return (second, first) if known == "dmy" else (first, second)


def _from_number(text: str) -> datetime:
    number = float(text)
    if text.isdigit() and len(text) in (8, 14):
        return datetime.fromisoformat(f"{text[:8]}T{text[8:] or '00'}")
    if _SPREADSHEET_DAYS[0] <= number < _SPREADSHEET_DAYS[1]:
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86_400))
    for per_second in (1, 1e3, 1e6, 1e9):
        if _UNIX_SECONDS[0] <= number / per_second < _UNIX_SECONDS[1]:
            return datetime.fromtimestamp(number / per_second, UTC)
    raise ValueError(text)


def _zone(name: str | None, offset: int | None) -> tzinfo:
    if name and offset is None:
        raise AmbiguousDateError(f"has the zone {name}; write it as an offset, such as -08:00")
    return tz.tzoffset(None, offset or 0)


def time_of_stamp(stamp: str | None) -> datetime | None:
    """The time that a CI system put before a line of its log, if that is a time."""
    try:
        return parse_time(stamp) if stamp else None
    except ValueError:
        return None
