"""How a table that was not made for Nightowl maps to its columns."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from flaky_tracker.importers.rows import COLUMNS, Row, column_named, letters_of, number_in
from nightowl_base.errors import InputError, suggestion

_METRIC = "metric "  # before a metric's name, among a row's columns


@dataclass(frozen=True)
class Layout:
    columns: Mapping[str, str] = field(default_factory=dict)  # by the table's heading, as typed
    check: str | None = None  # for rows that name none

    @classmethod
    def asked(cls, columns: Sequence[str], metrics: Sequence[str], check: str | None) -> "Layout":
        """Read `--column COLUMN=HEADING` and `--metric [NAME=]HEADING`."""
        mapped = {}
        for pair in columns:
            name, _, heading = (part.strip() for part in pair.partition("="))
            if not heading or (column := column_named(name)) is None:
                hint = suggestion(name, COLUMNS) if heading else ", as in commit=sha"
                raise InputError(f'--column "{pair}" is not COLUMN=HEADING{hint}')
            mapped[heading] = column
        for pair in metrics:
            name, _, heading = (part.strip() for part in pair.partition("="))
            if not name:
                raise InputError(f'--metric "{pair}" is neither HEADING nor NAME=HEADING')
            mapped[heading or name] = _METRIC + name
        return cls(mapped, check)

    @property
    def defaults(self) -> dict[str, str]:
        """A row of measurements has no gate, so it passes unless it says otherwise."""
        has_metrics = any(column.startswith(_METRIC) for column in self.columns.values())
        return ({"outcome": "passed"} if has_metrics else {}) | (
            {"check": self.check} if self.check else {}
        )

    def column_named(self, heading: str) -> str | None:
        for typed, column in self.columns.items():
            if letters_of(typed) == letters_of(heading):
                return column
        usual = column_named(heading)
        return None if usual in self.columns.values() else usual

    def lacking(self, columns: Sequence[str | None]) -> list[str]:
        """List the headings that were named, and that the table does not have."""
        return [heading for heading, column in self.columns.items() if column not in columns]

    def completed(self, row: Row) -> Row:
        """Fill in the defaults, and gather the metrics as `nightowl export` writes them."""
        cells = {c.removeprefix(_METRIC): t for c, t in row.items() if c.startswith(_METRIC)}
        numbers = {name: number_in(name, text) for name, text in cells.items()}
        finite = {name: number for name, number in numbers.items() if math.isfinite(number)}
        defaults = self.defaults
        if "outcome" in defaults and not finite:
            defaults |= {"outcome": "skipped", "message": "the row holds no number"}
        return {**defaults, **row, **({"metrics": json.dumps(finite)} if finite else {})}
