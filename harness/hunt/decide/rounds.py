"""Rounds, in which a suspect commit and its parent run side by side in a shuffled order.

Failures come in bursts and follow the host's load, so runs made at different times prove nothing.
Within a round, only chance decides which commit a burst hits, whatever the host is doing.

A round is three runs: one of the suspect, and two of its parent. Only the place of a round's
failures is weighed, so the rate at that time drops out.
"""

import math
import random
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nightowl_base.counts import Counts

# Each round is weighed as if the suspect multiplied the odds of failing by this. A wrong figure
# costs rounds, and never raises the error rate.
ODDS_RATIO = 12
# That a suspect which is like its parent ever reaches these odds has a chance of 1 in as many.
# Three rounds in which only the suspect fails reach 17, so they are just enough.
ODDS_NEEDED = 16

# For each run of a round, its commit and whether it showed the fault. Unjudged runs are left out.
Outcomes = Sequence[tuple[str, bool]]


class Pairing(NamedTuple):
    suspect: str
    controls: tuple[str, ...]  # its parents, or their nearest ancestors that can be run

    def order(self, number: int) -> list[str]:
        """The commits of that round. With a third of the runs, the suspect's failures tell most."""
        commits = [self.suspect, *self.controls * (2 if len(self.controls) == 1 else 1)]
        # Shuffled, as a fixed order could keep step with a fault that shows in every third run.
        random.Random(number).shuffle(commits)
        return commits

    def is_confirmed(self, rounds: Sequence[Outcomes]) -> bool:
        """Whether the suspect fails more often than each control."""
        needed = math.log(ODDS_NEEDED)
        return all(
            sum(_log_odds(self.suspect, control, outcomes) for outcomes in rounds) >= needed
            for control in self.controls
        )

    def tally(self, rounds: Iterable[Outcomes]) -> tuple[Counts, Counts]:
        """The counts of the suspect, and of the controls together."""
        sides = {True: Counts(), False: Counts()}
        for commit, failed in (run for outcomes in rounds for run in outcomes):
            sides[commit == self.suspect] = sides[commit == self.suspect].plus(failed)
        return sides[True], sides[False]


def _log_odds(suspect: str, control: str, outcomes: Outcomes) -> float:
    """Given how many runs failed, weigh which ones did. The rate at that time drops out."""
    runs = [failed for commit, failed in outcomes if commit in (suspect, control)]
    own = [failed for commit, failed in outcomes if commit == suspect]
    if not own:
        return 0.0
    share = sum(runs) / len(runs)
    return math.log((ODDS_RATIO if own[0] else 1) / (share * ODDS_RATIO + 1 - share))
