"""What a row of CSV or JSON Lines means: its columns and their values."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, get_args

import msgspec

from flaky_tracker.importers.executions import Labels, ReportedExecution
from flaky_tracker.importers.names import as_typed, commit_name
from flaky_tracker.importers.times import DateOrder, parse_time
from flaky_tracker.records import FAILURE_KINDS, Diagnosis, Outcome, Purpose
from nightowl_base.errors import suggestion

REQUIRED_COLUMNS = ("check", "lane", "commit", "outcome", "started_at")
# What states and reports rest on, beyond the columns of the command contract.
DETAIL_COLUMNS = (
    *("kind", "signature", "title", "symptom", "purpose", "run_id", "branch", "pull_request"),
    *("modified", "config_hash", "duration_seconds", "url", "devices", "facts", "metrics"),
)
COLUMNS = ("id", *REQUIRED_COLUMNS, "host", "message", *DETAIL_COLUMNS)
MAX_NAME_CHARACTERS = 2000
MAX_DETAIL_CHARACTERS = 100_000

_COLUMN_BY_LETTERS = {column.replace("_", ""): column for column in COLUMNS}
_OUTCOMES: dict[str, Outcome] = {outcome: outcome for outcome in get_args(Outcome)}
_OUTCOMES |= dict.fromkeys(("pass", "ok", "success"), "passed")
_OUTCOMES |= dict.fromkeys(("fail", "failure", "error"), "failed")
_OUTCOMES |= {"skip": "skipped"}
_SWITCHES = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_STRUCTURED: dict[str, Any] = {
    "devices": list[str],
    "facts": dict[str, str],
    "metrics": dict[str, int | float | None],
}
_NO_VALUE = frozenset(("null", "NULL", "None", "NaN", "nan", "N/A", "n/a", "NA", "#N/A", "-"))
# How a spreadsheet saves a long number, or a hash such as 123e456, once it has rounded it.
_ROUNDED = re.compile(r"\d(?:[.,]\d+)?E\+\d+")
_DETAILS = frozenset(DETAIL_COLUMNS)

Row = Mapping[str, str]


@lru_cache(maxsize=1024)
def column_named(heading: str) -> str | None:
    """`Started At`, `startedAt` and `started_at` are one column."""
    return _COLUMN_BY_LETTERS.get(letters_of(heading))


def letters_of(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading).lower()


def absent_columns(columns: Iterable[str | None], labels: Labels) -> list[str]:
    given = {*columns, labels.lane and "lane", labels.commit and "commit"}
    return [column for column in REQUIRED_COLUMNS if column not in given]


def describe_absent(absent: list[str]) -> str:
    options = " and ".join(f"--{name}" for name in absent if name in ("lane", "commit"))
    return ", ".join(absent) + (f"; add what is absent, or pass {options}" if options else "")


class RowReader:
    """Turns rows, which hold only their filled cells, into executions. Raises ValueError."""

    def __init__(self, labels: Labels, date_order: Callable[[], DateOrder | None]) -> None:
        self._labels = labels
        self._date_order = date_order
        self._required = frozenset(absent_columns((), labels))
        self._name = lru_cache(maxsize=65_536)(_name)
        self._commit = lru_cache(maxsize=65_536)(lambda text: commit_name(_hash("commit", text)))

    def execution(self, row: Row) -> ReportedExecution:
        if not row.keys() >= self._required:
            raise ValueError(f"has no {describe_absent(absent_columns(row, self._labels))}")
        outcome = _OUTCOMES.get(row["outcome"].lower())
        if outcome is None:
            hint = suggestion(row["outcome"][:40], get_args(Outcome))
            raise ValueError(f'outcome "{row["outcome"][:40]}" is not known{hint}')
        try:
            started_at = parse_time(row["started_at"], self._date_order)
        except ValueError as error:
            raise ValueError(f'started_at "{row["started_at"][:40]}" {error}') from None
        given_id, host, message = row.get("id"), row.get("host"), row.get("message", "")
        execution = ReportedExecution(
            id=_hash("id", given_id) if given_id and given_id not in _NO_VALUE else None,
            check=self._name(row["check"]),
            lane=self._name(row["lane"]) if "lane" in row else None,
            commit=self._commit(row["commit"]) if "commit" in row else None,
            outcome=outcome,
            started_at=started_at,
            host=self._name(host) if host and host not in _NO_VALUE else None,
            message="" if message in _NO_VALUE else message and as_typed(message),
        )
        if not _DETAILS.isdisjoint(row):
            _add_details(execution, row)
        return execution


def _name(text: str) -> str:
    if len(text) > MAX_NAME_CHARACTERS:
        raise ValueError(f'"{text[:40]}..." is longer than {MAX_NAME_CHARACTERS} characters')
    if "\0" in text:
        raise ValueError("holds a NUL character; the file is damaged, or is not text")
    return as_typed(text)


def _hash(column: str, text: str) -> str:
    if "+" in text and _ROUNDED.fullmatch(text):
        raise ValueError(
            f'{column} "{text[:40]}" was rounded by a spreadsheet; '
            "import the original file, or open it with that column as text"
        )
    return _name(text)


def _add_details(execution: ReportedExecution, row: Row) -> None:
    """A table from elsewhere may use `kind` or `purpose` in its own sense; that is passed over."""
    cells = {name: row[name] for name in _DETAILS.intersection(row) if row[name] not in _NO_VALUE}
    details = execution.details
    for name, value in cells.items():
        if len(value) > MAX_DETAIL_CHARACTERS:
            raise ValueError(f"{name} is longer than {MAX_DETAIL_CHARACTERS:,} characters")
        if name in ("run_id", "branch", "pull_request", "config_hash", "url"):
            details[name] = _name(value)
        elif name in _STRUCTURED:
            details[name] = _structured(name, value)
    if (purpose := cells.get("purpose", "").lower()) in get_args(Purpose):
        details["purpose"] = purpose
    if "modified" in cells:
        details["modified"] = _switch("modified", cells["modified"])
    if "duration_seconds" in cells:
        execution.duration_seconds = _seconds(cells["duration_seconds"])
    if (kind := cells.get("kind", "").lower()) in FAILURE_KINDS and "signature" in cells:
        details["diagnosis"] = Diagnosis(
            kind=kind,
            signature=_hash("signature", cells["signature"]),
            title=cells.get("title", kind),
            symptom=_switch("symptom", cells.get("symptom", "false")),
        )


def _structured(name: str, text: str) -> Any:
    try:
        value = msgspec.json.decode(text, type=_STRUCTURED[name])
    except msgspec.DecodeError as error:
        raise ValueError(f"{name} is not JSON as `nightowl export` writes it: {error}") from None
    return {k: v for k, v in value.items() if v is not None} if name == "metrics" else value


def _switch(name: str, text: str) -> bool:
    if text.lower() not in _SWITCHES:
        raise ValueError(f'{name} "{text[:40]}" is neither true nor false')
    return _SWITCHES[text.lower()]


def _seconds(text: str) -> float:
    if 0 <= (seconds := number_in("duration_seconds", text)) < math.inf:
        return seconds
    raise ValueError(f'duration_seconds "{text[:40]}" is not a number such as 1234.5')


def number_in(name: str, text: str) -> float:
    """Read a cell's number, with a decimal point or comma. A cell that says "none" gives NaN."""
    # 1,234 could be a decimal or a thousand, so only other commas are read.
    decimal = text if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", text) else text.replace(",", ".")
    try:
        return math.nan if text in _NO_VALUE else float(decimal)
    except ValueError:
        raise ValueError(f'{name} "{text[:40]}" is not a number such as 1234.5') from None
