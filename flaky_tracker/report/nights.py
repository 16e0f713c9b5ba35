"""Group attempts into nights."""

from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from flaky_tracker.index.columns import Columns
from flaky_tracker.index.packing import FAILED, MISSING, OUTCOMES
from flaky_tracker.renames import Renames
from flaky_tracker.scope import reason_left_out
from flaky_tracker.states.changes import Flags, Integers
from flaky_tracker.states.history import spans
from flaky_tracker.states.rules import DAY

SHOWN_NIGHTS = 30
# Lanes that are started apart, without a shared run id, still run within half a day.
SAME_NIGHT_SECONDS = DAY / 2

Slot = tuple[str, str]  # a check, and a lane


@dataclass(frozen=True)
class Night:
    attempts: Integers  # indices into the columns
    start: float
    end: float


class Nights:
    """The latest nights, and what each lane did in them."""

    def __init__(
        self, columns: Columns, renames: Renames, branches: tuple[str, ...], run_id: str | None
    ) -> None:
        self.columns = columns
        named = [(renames.current(series.check), series.lane) for series in columns.words.series]
        self.slots: list[Slot] = sorted(set(named))
        self.lanes = sorted({lane for _, lane in self.slots})
        numbers = {slot: number for number, slot in enumerate(self.slots)}
        self.slot = np.array([numbers[slot] for slot in named], np.int64)[columns.series]
        self.lane = np.searchsorted(self.lanes, [lane for _, lane in self.slots])[self.slot]

        self.scheduled = self._with_purposes(branches, {"nightly"})
        # Runs by hand stand in for nights only where there is no nightly.
        others = {"nightly"} if self.scheduled.any() else {"run", "eval"}
        self.eligible = self._with_purposes(branches, {"import", *others})
        self.tonight: Night | None
        if run_id is None:
            self.earlier = self._group(self.eligible)
            self.tonight = self.earlier.pop() if self.earlier else None
        else:
            own = np.array([run == run_id for run in columns.words.run], np.bool_)[columns.run]
            self.tonight = self._night(np.flatnonzero(own)) if own.any() else None
            until = self.tonight.start if self.tonight else np.inf
            self.earlier = self._group(self.eligible & ~own & (columns.started_at < until))
            del self.earlier[: 1 - SHOWN_NIGHTS]

    def outcomes(self, night: Night) -> dict[str, dict[str, int]]:
        """For each lane that has attempts in that night, how many ended in each outcome."""
        codes = self.lane[night.attempts] * len(OUTCOMES) + self.columns.outcome[night.attempts]
        counts = np.bincount(codes, minlength=len(self.lanes) * len(OUTCOMES))
        return {
            lane: dict(zip(OUTCOMES, row, strict=True))
            for lane, row in zip(
                self.lanes, counts.reshape(-1, len(OUTCOMES)).tolist(), strict=True
            )
            if any(row)
        }

    def failures(self) -> Integers:
        """Tonight's, as indices into the columns."""
        attempts = self.tonight.attempts if self.tonight else np.zeros(0, np.int64)
        failures: Integers = attempts[self.columns.outcome[attempts] == FAILED]
        return failures

    def slots_of(self, night: Night) -> set[Slot]:
        return {self.slots[number] for number in np.unique(self.slot[night.attempts]).tolist()}

    def last_reports(self) -> dict[str, float]:
        """When each lane last reported, up to the end of tonight."""
        columns, reported = self.columns, self.eligible.copy()
        if self.tonight:
            reported &= columns.started_at <= self.tonight.end
            reported[self.tonight.attempts] = True
        reported &= columns.outcome != MISSING
        last = np.full(len(self.lanes), -np.inf)
        np.maximum.at(last, self.lane[reported], columns.started_at[reported])
        return {
            lane: at for lane, at in zip(self.lanes, last.tolist(), strict=True) if at > -np.inf
        }

    def scheduled_lanes(self) -> set[str]:
        """Those on which `nightowl run --nightly` has ever run."""
        return {self.lanes[number] for number in np.unique(self.lane[self.scheduled]).tolist()}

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
        """Newest first. Attempts without a run id make one run for each day, in UTC."""
        columns, indices = self.columns, np.flatnonzero(chosen)
        run = columns.run[indices].astype(np.int64)
        unnamed = np.array([name is None for name in columns.words.run], np.bool_)[run]
        days = (columns.started_at[indices] // DAY).astype(np.int64)
        keys = np.where(unnamed, 2 * days + 1, 2 * run)
        order = np.argsort(keys, kind="stable")
        runs = [self._night(indices[order[start:end]]) for start, end in spans(keys[order])]
        return sorted(runs, key=lambda found: -found.start)

    def _group(self, chosen: Flags) -> list[Night]:
        """Oldest first. A run takes in those just before it that ran other checks or lanes."""
        pending, nights = self._runs(chosen), list[Night]()
        while pending and len(nights) < SHOWN_NIGHTS:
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
