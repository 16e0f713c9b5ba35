"""Read CSV and JSON Lines, as exported, typed or saved from a spreadsheet."""

import csv
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice
from typing import Any

import msgspec

from flaky_tracker.formulas import unguard
from flaky_tracker.importers.executions import Labels, ReportedExecution
from flaky_tracker.importers.layout import Layout
from flaky_tracker.importers.rows import (
    REQUIRED_COLUMNS,
    Row,
    RowReader,
    absent_columns,
    describe_absent,
)
from flaky_tracker.importers.source import MAX_LINE_CHARACTERS, Source
from flaky_tracker.importers.times import DateOrder, date_order_shown_by

_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 50
_BAD_ROWS_NAMED = 10
_REMARKS = ("#", "//", "```")

NumberedRows = Iterator[tuple[int, Row | ValueError]]


def read_csv(
    source: Source, labels: Labels, order: DateOrder | None
) -> Iterator[ReportedExecution]:
    return _read(source, lambda: _csv_rows(source, labels), labels, order)


def read_json_lines(
    source: Source, labels: Labels, order: DateOrder | None
) -> Iterator[ReportedExecution]:
    return _read(source, lambda: _json_rows(source), labels, order)


def find_header(source: Source) -> tuple[int, str, list[str | None]] | None:
    """Its line number, its separator and its columns: the first line that names two of ours."""
    lines = source.head.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    for number, line in enumerate(lines[:_LINES_ABOVE_HEADER], 1):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            columns = [source.layout.column_named(cell) for cell in cells]
            if len({*columns} & {*REQUIRED_COLUMNS, *source.layout.columns.values()}) >= 2:
                return number, separator, columns
    return None


def _read(
    source: Source, rows: Callable[[], NumberedRows], labels: Labels, order: DateOrder | None
) -> Iterator[ReportedExecution]:
    @cache
    def date_order() -> DateOrder | None:
        filled = (row for _, row in rows() if not isinstance(row, ValueError))
        return order or date_order_shown_by(row.get("started_at", "") for row in filled)

    reader, layout = RowReader(labels, date_order), source.layout
    is_mapped = bool(layout.columns or layout.check)
    bad: list[tuple[int, str]] = []
    overruled = 0
    for line, row in rows():
        try:
            if isinstance(row, ValueError):
                raise row
            row = layout.completed(row) if is_mapped else row
            execution = reader.execution(row)
            if is_mapped:  # two such rows may differ in their numbers alone
                execution.fingerprint = row.get("metrics", "")
        except ValueError as error:
            bad.append((line, str(error)))
            if len(bad) == _BAD_ROWS_NAMED:
                break
            continue
        if labels.lane or labels.commit:
            overruled += _differ(labels.lane, execution.lane) or _differ(
                labels.commit, execution.commit
            )
        if not bad:
            yield execution
    if bad:
        (line, cause), *others = bad
        more = "".join(f"\n{source.name}:{n}: {text}" for n, text in others if text != cause)
        same = ", ".join(str(n) for n, text in others if text == cause)
        raise source.error(cause + (f" (also on line {same})" if same else "") + more, line)
    if overruled:
        source.warn(
            f"--lane and --commit only fill blank cells; rows that keep their own: {overruled:,}"
        )


def _differ(option: str | None, own: str | None) -> bool:
    return bool(option and own and option != own)


def _csv_rows(source: Source, labels: Labels) -> NumberedRows:
    header = find_header(source)
    if header is None:
        raise source.error(f"has no header with the columns {', '.join(REQUIRED_COLUMNS)}", 1)
    above, separator, columns = header
    if lacking := source.layout.lacking(columns):
        raise source.error(f'the header has no column "{lacking[0]}"', above)
    if absent := absent_columns([*columns, *source.layout.defaults], labels):
        raise source.error(f"the header has no column {describe_absent(absent)}", above)
    wanted = [(index, column) for index, column in enumerate(columns) if column]
    if twice := next((column for _, column in wanted if columns.count(column) > 1), None):
        raise source.error(f'the header has the column "{twice}" twice', above)
    width = len(columns)
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    lines = islice(source.lines(), above, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    next_line = above + 1
    try:
        for cells in reader:
            line, next_line = next_line, above + reader.line_num + 1
            if len(cells) < width:
                cells += [""] * (width - len(cells))
            elif len(cells) > width and "".join(cells[width:]).strip():
                cause = f"has {len(cells)} cells, and the header {width}"
                yield line, ValueError(f'{cause}; quote a cell that holds "{separator}"')
                continue
            row = {
                column: unguard(cell) if cell[0] == "'" else cell
                for index, column in wanted
                if (cell := cells[index].strip())
            }
            if row.get("outcome") == "passed" or (row and not _is_remark_or_header(row, cells[0])):
                yield line, row
    except csv.Error as error:
        yield next_line, ValueError(f"a quote is not closed, or is out of place ({error})")


def _is_remark_or_header(row: Row, first_cell: str) -> bool:
    """Files joined with `cat` repeat their header."""
    if "outcome" not in row:
        return first_cell.startswith(_REMARKS)
    return row["outcome"].lower() == "outcome"


def _json_rows(source: Source) -> NumberedRows:
    if source.head.lstrip().startswith("["):
        raise source.error("is a JSON array; write one object a line, as `jq -c '.[]'` does", 1)
    decode = msgspec.json.Decoder(dict[str, Any]).decode
    for number, line in enumerate(source.lines(), 1):
        line = line.strip().lstrip("\ufeff")
        if not line or line.startswith(_REMARKS):
            continue
        try:
            yield number, _json_row(decode(line), source.layout)
        except (msgspec.DecodeError, RecursionError) as error:
            yield number, ValueError(f"is not one JSON object on one line ({error})")
        except ValueError as error:
            yield number, error


def _json_row(record: dict[str, Any], layout: Layout) -> Row:
    row = {}
    for key, value in record.items():
        if value is None or (column := layout.column_named(key)) is None:
            continue
        if isinstance(value, list | dict) and column in (*REQUIRED_COLUMNS, "id", "host"):
            raise ValueError(f"{column} must be text, not a list or an object")
        text = value.strip() if isinstance(value, str) else msgspec.json.encode(value).decode()
        if text:
            row[column] = text
    return row
