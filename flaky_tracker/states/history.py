"""The attempts that count, grouped by check and lane, and ordered by commit and then by time."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise

import numpy as np

from flaky_tracker.index.columns import Columns
from flaky_tracker.index.packing import FAILED, OUTCOMES, PASSED
from flaky_tracker.renames import Renames
from flaky_tracker.scope import reason_left_out
from flaky_tracker.states.changes import Flags, Floats, Integers
from flaky_tracker.states.commit_order import commit_places
from flaky_tracker.states.heirs import hand_over
from flaky_tracker.states.present import Timeline, misdated_passes, places_in_use, unplaced_repros
from flaky_tracker.states.results import Sighting

_NO_HASH = -1


@dataclass(frozen=True)
class Cell:
    """One check on one lane. Its attempts are those from `start` up to `end`."""

    check: str
    lane: str
    config_hash: str | None
    former_names: list[str]
    start: int
    end: int


@dataclass(frozen=True)
class History:
    columns: Columns
    cells: list[Cell]
    cell: Integers  # for each attempt, an index into `cells`
    commit_place: Integers  # for each attempt, a number that sorts its commit
    left_out: dict[str, int]

    def sightings(self, indices: Integers | list[int]) -> list[Sighting]:
        columns, words = self.columns, self.columns.words
        arrays = (columns.outcome, columns.started_at, columns.commit, columns.fault, columns.run)
        return [
            Sighting(
                OUTCOMES[outcome],
                moment(started_at),
                words.commit[commit],
                found.signature if (found := words.fault[fault]) else None,
                words.run[run],
                key,
            )
            for outcome, started_at, commit, fault, run, key in zip(
                *(array[indices].tolist() for array in (*arrays, columns.key)), strict=True
            )
        ]


def moment(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, UTC)


def arrange(
    columns: Columns,
    renames: Renames,
    branches: tuple[str, ...],
    ranks: dict[str, int],
    now: float = math.inf,
) -> History:
    words = columns.words
    reasons = [reason_left_out(origin, branches) for origin in words.origin]
    left_out: Counter[str] = Counter()
    for reason, count in zip(reasons, np.bincount(columns.origin).tolist(), strict=False):
        if reason and count:
            left_out[reason] += count
    counted = np.flatnonzero(np.array([not reason for reason in reasons], np.bool_)[columns.origin])
    columns = columns.take(counted[np.argsort(columns.started_at[counted], kind="stable")])

    current = {series.check: renames.current(series.check) for series in words.series}
    columns = hand_over(columns, [current[series.check] for series in words.series])
    names = sorted({(current[series.check], series.lane) for series in words.series})
    numbers = {name: number for number, name in enumerate(names)}
    cell = np.array([numbers[current[s.check], s.lane] for s in words.series], np.int64)
    cell, place = cell[columns.series], commit_places(columns, ranks)
    order = _order(columns, cell, place, ranks, now, left_out)

    former = defaultdict(list)
    for old in sorted(renames.new_names):
        former[renames.current(old)].append(old)
    hashes = sorted({series.config_hash for series in words.series if series.config_hash})
    codes: dict[str | None, int] = {text: code for code, text in enumerate(hashes)}
    config = np.array([codes.get(series.config_hash, _NO_HASH) for series in words.series])
    # An attempt that was never judged may not have got as far as hashing its dataset.
    config = np.where(columns.outcome <= PASSED, config[columns.series], _NO_HASH)[order]
    started_at, cell = columns.started_at[order], cell[order]

    keep = np.ones(len(order), np.bool_)
    cells: list[Cell] = []
    for start, end in spans(cell):
        code, keep[start:end] = _current_configuration(config[start:end], started_at[start:end])
        check, lane = names[cell[start]]
        first = cells[-1].end if cells else 0
        last = first + int(np.count_nonzero(keep[start:end]))
        config_hash = None if code == _NO_HASH else hashes[code]
        cells.append(Cell(check, lane, config_hash, former.get(check, []), first, last))
    if dropped := len(keep) - int(np.count_nonzero(keep)):
        left_out["earlier_configurations"] = dropped
    cell = np.repeat(np.arange(len(cells)), [found.end - found.start for found in cells])
    return History(columns.take(order[keep]), cells, cell, place[order[keep]], dict(left_out))


def _order(
    columns: Columns,
    cell: Integers,
    place: Integers,
    ranks: dict[str, int],
    now: float,
    left_out: Counter[str],
) -> Integers:
    """Sort attempts by cell and place, after amending `place` and `left_out` for the present."""
    order = np.argsort(cell * len(cell) + place, kind="stable")
    words, cells = columns.words, cell[order]
    is_repro = np.array([o.purpose == "repro" for o in words.origin], np.bool_)[columns.origin]
    in_use = np.bincount(columns.commit[~is_repro], minlength=len(words.commit)) > 0
    in_git = np.array([commit in ranks for commit in words.commit], np.bool_)
    odd = (is_repro | (columns.started_at > now))[order]
    odd[1:] |= (order[1:] < order[:-1]) & (cells[1:] == cells[:-1])
    keep = np.ones(len(order), np.bool_)

    def timeline(own: Integers) -> Timeline:
        failed, passed = (columns.outcome[own] == code for code in (FAILED, PASSED))
        return Timeline(own, place[own], columns.started_at[own], failed, passed, is_repro[own])

    for number in np.unique(cells[odd]).tolist():
        start, end = cells.searchsorted([number, number + 1]).tolist()
        own = np.sort(order[start:end])
        line, commits = timeline(own), columns.commit[own]
        for reason, dropped in (
            ("misdated", misdated_passes(line, now)),
            ("unplaced_repros", unplaced_repros(line, in_use[commits], in_git[commits])),
        ):
            keep[own[dropped]] = False
            left_out += Counter({reason: int(np.count_nonzero(dropped))})
        kept = own[keep[own]]
        place[kept] = places_in_use(timeline(kept))
        order[start:end] = own[np.argsort(place[own], kind="stable")]
    return order[keep[order]]


def spans(values: Integers) -> list[tuple[int, int]]:
    """The start and end of each run of equal values."""
    edges = np.flatnonzero(values[1:] != values[:-1]) + 1
    return list(pairwise([0, *edges.tolist(), len(values)])) if len(values) else []


def _current_configuration(config: Integers, started_at: Floats) -> tuple[int, Flags | bool]:
    """An attempt without a hash belongs to the one in force then, or to the first that followed."""
    hashed = np.flatnonzero(config != _NO_HASH)
    if not len(hashed):
        return _NO_HASH, True
    if (config[hashed] == config[hashed[0]]).all():
        return int(config[hashed[0]]), True
    hashed = hashed[np.argsort(started_at[hashed], kind="stable")]
    in_force = np.searchsorted(started_at[hashed], started_at, side="right").clip(min=1) - 1
    filled = np.where(config == _NO_HASH, config[hashed][in_force], config)
    return int(config[hashed[-1]]), filled == config[hashed[-1]]
