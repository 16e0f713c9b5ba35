"""Write attempts as CSV or JSON Lines that `import` reads back to the same states."""

import csv
from collections.abc import Iterable, Iterator
from datetime import UTC
from itertools import islice
from typing import Any, Literal, TextIO

import msgspec
import pandas as pd

from flaky_tracker.formulas import guard
from flaky_tracker.importers.rows import COLUMNS
from flaky_tracker.records import Attempt
from flaky_tracker.renames import Renames

ExportFormat = Literal["csv", "jsonl"]

_CHUNK_ROWS = 2000  # larger chunks gain nothing, and keep the garbage collector busy


def export(
    attempts: Iterable[Attempt], renames: Renames, stream: TextIO, file_format: ExportFormat
) -> int:
    """Gives the number of rows. A renamed check is written under its current name."""
    rows = (_row(attempt, renames) for attempt in attempts)
    count = 0
    if file_format == "csv":
        stream.write(",".join(COLUMNS) + "\n")
    for chunk in _chunks(rows):
        count += len(chunk)
        if file_format == "csv":
            frame = pd.DataFrame(
                [[None if cell is None else _cell(cell) for cell in row] for row in chunk],
                dtype=object,
            )
            # Quotes keep a cell whole in a spreadsheet that splits at semicolons.
            frame.to_csv(
                stream, header=False, index=False, quoting=csv.QUOTE_ALL, lineterminator="\n"
            )
        else:
            frame = pd.DataFrame(chunk, columns=list(COLUMNS), dtype=object)
            stream.write(frame.to_json(orient="records", lines=True, double_precision=15))
    return count


def _chunks(rows: Iterator[list[Any]]) -> Iterator[list[list[Any]]]:
    while chunk := list(islice(rows, _CHUNK_ROWS)):
        yield chunk


def _row(attempt: Attempt, renames: Renames) -> list[Any]:
    diagnosis = attempt.diagnosis
    derived = {
        "check": renames.current(attempt.check),
        "started_at": attempt.started_at.astimezone(UTC).isoformat(timespec="microseconds"),
        "signature": diagnosis and diagnosis.signature,
        "title": diagnosis and diagnosis.title,
        "symptom": diagnosis and diagnosis.symptom,
    }
    return [derived[name] if name in derived else getattr(attempt, name) for name in COLUMNS]


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return guard(value)
    if isinstance(value, list | dict):
        return msgspec.json.encode(value).decode() if value else None
    return value
