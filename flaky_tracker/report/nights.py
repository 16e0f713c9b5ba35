"""Group attempts into nights."""

from collections import Counter
from copy import copy
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile

import numpy as np

from flaky_tracker.index.columns import Columns
from flaky_tracker.index.packing import FAILED, MISSING, OUTCOMES
from flaky_tracker.renames import Renames
from flaky_tracker.report.evenings import evening_numbers
from flaky_tracker.scope import reason_left_out
from flaky_tracker.states.changes import Flags, Floats, Integers
from flaky_tracker.states.history import moment, spans
from flaky_tracker.states.rules import DAY
from nightowl_base.errors import InputError

SHOWN_NIGHTS = 30  # in a lane's strip
MOST_NIGHTS = 400  # that get a page: over a year
# Lanes that are started apart, without a shared run id, still run within half a day.
SAME_NIGHT_SECONDS = DAY / 2
_INSTANT = 0.001  # seconds; more than a timestamp loses to rounding

Slot = tuple[str, str]  # a check, and a lane


@dataclass(frozen=True, eq=False)
class Night:
    attempts: Integers  # indices into the columns
    start: float
    end: float


class Nights:
    """A night, the nights before it, and what each lane did in them."""

    def __init__(
        self,
        columns: Columns,
        renames: Renames,
        branches: tuple[str, ...],
        run_id: str | None,
        name: str | None = None,
    ) -> None:
        """The night is that of `run_id`, else the one called `name`, else the latest."""
        self.columns = columns
        named = [(renames.current(series.check), series.lane) for series in columns.words.series]
        self.slots: list[Slot] = sorted(set(named))
        self.lanes = sorted({lane for _, lane in self.slots})
        self._numbers = {slot: number for number, slot in enumerate(self.slots)}
        self.slot = np.array([self._numbers[slot] for slot in named], np.int64)[columns.series]
        self.lane_of_slot = np.searchsorted(self.lanes, [lane for _, lane in self.slots])
        self.lane = self.lane_of_slot[self.slot]

        self.scheduled = self._with_purposes(branches, {"nightly"})
        # Runs by hand stand in for nights only where there is no nightly.
        others = {"nightly"} if self.scheduled.any() else {"run", "eval"}
        self.eligible = self._with_purposes(branches, {"import", *others})
        self._first_run = self._earliest(self.slot, len(self.slots), self.eligible)
        self._first_nightly = self._earliest(self.lane, len(self.lanes), self.scheduled)
        reported = self.eligible & (columns.outcome != MISSING)
        self._reports = [
            np.sort(columns.started_at[reported & (self.lane == n)]) for n in range(len(self.lanes))
        ]
        self._outcomes: dict[Night, dict[str, dict[str, int]]] = {}

        self.tonight: Night | None = None
        self.before: list[Night]  # oldest first
        self.next_start: float | None  # of the night after this one, if there has been one
        if run_id is None:
            self._choose_by_name(name)
        else:
            self._choose_by_run(run_id)
        self.names = _names([*self.before, *filter(None, [self.tonight])])
        del self.before[: 1 - MOST_NIGHTS]

    @property
    def earlier(self) -> list[Night]:
        """The last month's nights before this one, oldest first."""
        return self.before[1 - SHOWN_NIGHTS :]

    @property
    def known_until(self) -> datetime | None:
        """The latest night knows all that there is, and an earlier one nothing past its end."""
        return moment(self._end + _INSTANT) if self.next_start else None

    @property
    def eve(self) -> datetime:
        """The end of the night before. So what a run by hand changed by day is news too."""
        start = self.tonight.start if self.tonight else np.inf
        return moment(min([start - _INSTANT, *(n.end + _INSTANT for n in self.before[-1:])]))

    def previous(self) -> "Nights | None":
        """Give the same view of the night before. It costs nothing like a new grouping."""
        if not self.before:
            return None
        view = copy(self)
        *view.before, view.tonight = self.before
        view.next_start = self.tonight.start if self.tonight else None
        return view

    def outcomes(self, night: Night) -> dict[str, dict[str, int]]:
        """For each lane that has attempts in that night, how many ended in each outcome."""
        if night not in self._outcomes:
            codes = self.lane[night.attempts] * len(OUTCOMES) + self.columns.outcome[night.attempts]
            counts = np.bincount(codes, minlength=len(self.lanes) * len(OUTCOMES))
            rows = zip(self.lanes, counts.reshape(-1, len(OUTCOMES)).tolist(), strict=True)
            self._outcomes[night] = {
                lane: dict(zip(OUTCOMES, row, strict=True)) for lane, row in rows if any(row)
            }
        return self._outcomes[night]

    def failures(self) -> Integers:
        """Tonight's, as indices into the columns."""
        attempts = self.tonight.attempts if self.tonight else np.zeros(0, np.int64)
        failures: Integers = attempts[self.columns.outcome[attempts] == FAILED]
        return failures

    def slots_of(self, night: Night) -> set[Slot]:
        return self.slots_in(self.ran(night))

    def ran(self, night: Night, outcome: int | None = None) -> Flags:
        """Mark the slots that have an attempt in that night, or one with that outcome."""
        attempts, marks = night.attempts, np.zeros(len(self.slots), np.bool_)
        own = attempts if outcome is None else attempts[self.columns.outcome[attempts] == outcome]
        marks[self.slot[own]] = True
        return marks

    def slots_in(self, marks: Flags) -> set[Slot]:
        return {self.slots[number] for number in np.flatnonzero(marks).tolist()}

    def had_run(self, slot: Slot) -> bool:
        """Say whether that check had been in a night on that lane, by the end of this one."""
        return slot in self._numbers and self._first_run[self._numbers[slot]] <= self._end

    def last_reports(self) -> dict[str, float]:
        """When each lane last reported, up to the end of tonight."""
        counts = [times.searchsorted(self._end, "right") for times in self._reports]
        last = np.array(
            [t[n - 1] if n else -np.inf for t, n in zip(self._reports, counts, strict=True)]
        )
        if self.tonight:
            own = self.tonight.attempts[self.columns.outcome[self.tonight.attempts] != MISSING]
            np.maximum.at(last, self.lane[own], self.columns.started_at[own])
        return {
            lane: at for lane, at in zip(self.lanes, last.tolist(), strict=True) if at > -np.inf
        }

    def scheduled_lanes(self) -> set[str]:
        """Those on which `nightowl run --nightly` had run, by the end of tonight."""
        return {self.lanes[n] for n in np.flatnonzero(self._first_nightly <= self._end).tolist()}

    @property
    def _end(self) -> float:
        return self.tonight.end if self.tonight else np.finfo(float).max

    def _choose_by_name(self, name: str | None) -> None:
        nights = self._group(self.eligible, len(self.slot) if name else MOST_NIGHTS)
        names = list(_names(nights).values())
        if name and name not in names:
            known = f"the nights go from {names[0]} to {names[-1]}" if names else "none is recorded"
            raise InputError(f'--night "{name}" is not the date of a night; {known}')
        end = names.index(name) + 1 if name else len(nights)
        self.before, self.tonight = (nights[: end - 1], nights[end - 1]) if nights else ([], None)
        self.next_start = nights[end].start if nights[end:] else None

    def _choose_by_run(self, run_id: str) -> None:
        columns = self.columns
        own = np.array([run == run_id for run in columns.words.run], np.bool_)[columns.run]
        self.tonight = self._night(np.flatnonzero(own)) if own.any() else None
        others, until = self.eligible & ~own, self.tonight.start if self.tonight else np.inf
        self.before = self._group(others & (columns.started_at < until), MOST_NIGHTS)
        later = others & (columns.started_at > self._end)
        if self.tonight:  # another lane's share of the same night is no later night
            is_apart = columns.started_at > self._end + SAME_NIGHT_SECONDS
            later &= is_apart | self.ran(self.tonight)[self.slot]
        self.next_start = float(columns.started_at[later].min()) if later.any() else None

    def _earliest(self, codes: Integers, size: int, chosen: Flags) -> Floats:
        first = np.full(size, np.inf)
        np.minimum.at(first, codes[chosen], self.columns.started_at[chosen])
        return first

    def _with_purposes(self, branches: tuple[str, ...], purposes: set[str]) -> Flags:
        fitting = [
            origin.purpose in purposes and not reason_left_out(origin, branches)
            for origin in self.columns.words.origin
        ]
        return np.array(fitting, np.bool_)[self.columns.origin]

    def _night(self, attempts: Integers) -> Night:
        times = self.columns.started_at[attempts]
        return Night(attempts, float(times.min()), float(times.max()))

    def _runs(self, chosen: Flags) -> list[Night]:
        """Newest first. Attempts without a run id are grouped by their times."""
        columns, indices = self.columns, np.flatnonzero(chosen)
        keys = 2 * columns.run[indices].astype(np.int64)
        unnamed = np.array([name is None for name in columns.words.run], np.bool_)[keys // 2]
        own = indices[unnamed]
        keys[unnamed] = 2 * evening_numbers(columns.started_at[own], columns.commit[own]) + 1
        order = np.argsort(keys, kind="stable")
        runs = [self._night(indices[order[start:end]]) for start, end in spans(keys[order])]
        return sorted(runs, key=lambda found: -found.start)

    def _group(self, chosen: Flags, most: int) -> list[Night]:
        """Oldest first. A run takes in those just before it that ran other checks or lanes."""
        pending, nights = self._runs(chosen), list[Night]()
        while pending and len(nights) < most:
            since = pending[0].start - SAME_NIGHT_SECONDS
            near = list(takewhile(lambda run: run.end >= since, pending))  # noqa: B023
            taken, parts, left = np.zeros(len(self.slots), np.bool_), [], []
            for run in near:
                if taken[self.slot[run.attempts]].any():
                    left.append(run)
                else:
                    taken[self.slot[run.attempts]] = True
                    parts.append(run.attempts)
            pending[: len(near)] = left
            nights.append(self._night(np.concatenate(parts)))
        return nights[::-1]


def _names(nights: list[Night]) -> dict[Night, str]:
    """Name each night by the day on which it began: 2026-03-01, and a second one 2026-03-01-2."""
    names, seen = {}, Counter[str]()
    for night in nights:
        day = moment(night.start).date().isoformat()
        seen[day] += 1
        names[night] = f"{day}-{seen[day]}" if seen[day] > 1 else day
    return names
