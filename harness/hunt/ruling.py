"""What a bisection may say after its checks, or what it must run first."""

from dataclasses import dataclass
from typing import Literal

from harness.hunt.bisection import Standing
from harness.hunt.decide.rounds import Pairing
from harness.hunt.decide.second_rise import SecondRise
from nightowl_base.counts import Counts

Doubt = Literal[
    "fail_alike",  # both ends fail in every run, and in the same way
    "fell",  # the good commit fails more often than the bad one
    "unseen",  # the recorded fault has not shown
    "left_out",  # the runs that were left out could change the verdict
    "unconfirmed",  # the suspect has not yet failed more often than its parent, in rounds
]


@dataclass(frozen=True)
class Ruling:
    """With a doubt, the standing has no conclusion. With nothing to run either, the hunt ends."""

    standing: Standing
    doubt: Doubt | None = None
    wanted: str | None = None  # a commit to run
    rounds: Pairing | None = None  # commits to run in rounds
    doubted: str | None = None  # the commit that the doubt is about
    compared: str | None = None  # and the one that it was compared with
    in_rounds: tuple[Counts, Counts] | None = None  # of the suspect, and of its controls
    second_rise: SecondRise | None = None
