"""Checks by lanes."""

from dataclasses import dataclass

from markupsafe import Markup

from flaky_tracker.index.packing import MISSING
from flaky_tracker.report.caveats import caveats
from flaky_tracker.report.findings import Findings
from flaky_tracker.report.nights import Slot
from flaky_tracker.report.strips import STRIP_ATTEMPTS, strip
from flaky_tracker.states.results import WORST_FIRST, Row

# What a reader should look at first.
_WORST_FIRST = (*WORST_FIRST[:4], "missing", "infra", "stale", *WORST_FIRST[4:])


@dataclass(frozen=True)
class Square:
    """One check on one lane."""

    row: Row | None  # None if it was due, and has never reported
    strip: Markup
    labels: list[str]  # its state, and whatever keeps that from being the whole truth
    is_silent: bool = False  # it was due tonight and did not report, which its last mark shows


class StateGrid:
    def __init__(self, findings: Findings) -> None:
        silent = {(c, lane.lane) for lane in findings.verdict.lanes for c in lane.silent_checks}
        weak = {(findings.renames.current(a.check), a.lane) for a in findings.tonight if caveats(a)}
        outcomes = findings.history.columns.outcome
        self.squares: dict[Slot, Square] = {
            slot: Square(None, strip(bytes([MISSING])), ["missing"], True) for slot in silent
        }
        for row in findings.survey.rows:
            slot, cell = (row.check, row.lane), findings.cells[row.check, row.lane]
            codes = outcomes[max(cell.start, cell.end - STRIP_ATTEMPTS) : cell.end].tobytes()
            codes += bytes([MISSING] if slot in silent else [])
            labels = _labels(row, silent=slot in silent) + (["caveat"] if slot in weak else [])
            self.squares[slot] = Square(row, strip(codes), labels, slot in silent)
        self.lanes = sorted({lane for _, lane in self.squares})
        worst: dict[str, int] = {}
        for (check, _), square in self.squares.items():
            rank = _WORST_FIRST.index(square.labels[0])
            worst[check] = min(rank, worst.get(check, rank))
        self.checks = sorted(worst, key=lambda check: (worst[check], check))
        used = {label for square in self.squares.values() for label in square.labels}
        self.labels = [label for label in (*_WORST_FIRST, "caveat") if label in used]


def _labels(row: Row, *, silent: bool) -> list[str]:
    absence = None
    if silent or row.latest.outcome == "missing":
        absence = "missing"
    elif row.latest.outcome == "infra":
        absence = "infra"
    elif row.stale:
        absence = "stale"
    if absence is None:
        return [row.state]
    # An old pass says nothing of tonight.
    return [absence] if row.state in ("passing", "unknown", "fixed") else [row.state, absence]
