"""Made-up faults that break the planner's model: bursts, a drifting load, and two culprits.

There are no earlier attempts, but a "recorded" culprit has one failure at the bad commit on record.
Under a drifting load, the host is busy 30% of the time, in spells of about 50 runs.
"""

import random
from dataclasses import dataclass

from benchmarks.simulated_bisect import Fault, Scenario

COMMITS = 64


@dataclass(frozen=True)
class Spells:
    """A host that goes through bad spells, whatever the commit. Time is counted in runs."""

    length: float = 1  # of a spell, on average
    share: float = 1  # of the time
    rate_within: float = 1
    rate_between: float = 0

    def is_on_next(self, is_on: bool, draw: float) -> bool:
        if self.share == 1:
            return True
        ending = 1 / self.length
        return draw >= ending if is_on else draw < ending * self.share / (1 - self.share)


def bursts(length: int) -> Spells:
    """One run in ten fails, in unbroken stretches."""
    return Spells(length, share=0.1)


def load(length: int) -> Spells:
    """The host is busy 30% of the time, and then 40% of the runs fail instead of 2%."""
    return Spells(length, share=0.3, rate_within=0.4, rate_between=0.02)


@dataclass(frozen=True)
class Trouble:
    # The rate at the good commit, and after each culprit. The host's spells multiply it.
    rates: tuple[float, ...]
    spells: Spells = Spells()
    is_recorded: bool = False


class TroubledFault(Fault):
    def __init__(self, trouble: Trouble, seed: int) -> None:
        rates, self._trouble = trouble.rates, trouble
        super().__init__(Scenario(rates[0], rates[-1], COMMITS, earlier_attempts=0), seed)
        self._draws = random.Random(f"{trouble} {seed}")
        self.culprits = sorted(self._draws.sample(range(1, COMMITS + 1), len(rates) - 1))
        self.is_recorded = trouble.is_recorded
        self._is_in_spell = self._draws.random() < trouble.spells.share

    def fails(self, commit: int) -> bool:
        spells, draw = self._trouble.spells, self._draws.random
        self._is_in_spell = spells.is_on_next(self._is_in_spell, draw())
        rate = self._trouble.rates[sum(commit >= culprit for culprit in self.culprits)]
        return draw() < rate * (spells.rate_within if self._is_in_spell else spells.rate_between)
