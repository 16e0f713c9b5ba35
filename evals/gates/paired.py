"""The paired gate: only the questions on which two runs disagree say which one is better.

Each question has a change: 1 or 0 for this answer, less the share of the reference's attempts
that had it right. Two tests divide the false alarms between them. A bettor stakes on every change
being a loss, and by Ville's inequality multiplies her money by 1/a with a chance of at most a,
however often we look: that stops a run early. At the end, a sign test sees the smaller drops.

Questions are judged in an order that the seed fixes, whatever the order of completion. The interval
is Bonett and Price's, for paired rates.
"""

import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from statistics import NormalDist
from typing import Literal, TypeVar

import msgspec

from evals.gates import FALSE_ALARM_RATE
from evals.gates.measurement import Grade, Pinned, Reference
from nightowl_base.intervals import Z_95

# Early stopping is the costlier of the two: a thousand questions leave the sign test room to spare.
_EARLY_SHARE = 0.7
# (stake, weight). The best stake is (lost - gained) / (lost + gained): where 5% of the answers
# flip each way, that is 0.75 for a drop of 30 points, 0.5 for 10 points, and 0.33 for 5.
_BETS = ((0.78, 0.7), (0.5, 0.18), (0.3, 0.12))
POWER = 0.9  # the chance of catching the drop that is called detectable
_ROUNDING = 1e-9

Key = TypeVar("Key", int, str)


def seeded_order(keys: Iterable[Key], seed: int | None) -> list[Key]:
    """A shuffle that is the same in every version of Python."""
    return sorted(keys, key=lambda key: hashlib.sha256(f"{seed}:{key}".encode()).digest())


class PairedTest:
    """Give it the questions in an order that does not depend on their answers."""

    def __init__(self, false_alarm_rate: float = FALSE_ALARM_RATE) -> None:
        self.questions = 0
        self.correct = 0
        self.lost = 0.0  # fractions, where the reference's attempts disagree
        self.gained = 0.0
        self.clear_after: int | None = None  # the question at which the drop became clear
        self._squares = 0.0
        self._log_wealth = [math.log(weight) for _, weight in _BETS]
        self._goal = 1 / (false_alarm_rate * _EARLY_SHARE)
        self._final_rate = false_alarm_rate * (1 - _EARLY_SHARE)

    def add(self, correct: bool, reference_share: float) -> None:
        self.questions += 1
        self.correct += correct
        change = correct - reference_share
        if not change:
            return
        self.lost += max(-change, 0)
        self.gained += max(change, 0)
        self._squares += change**2
        if self.clear_after is None:
            for index, (stake, _) in enumerate(_BETS):
                self._log_wealth[index] += math.log1p(-stake * change)
            if sum(map(math.exp, self._log_wealth)) >= self._goal:
                self.clear_after = self.questions

    def is_drop(self) -> bool:
        """Ask once, after the last question."""
        return self.clear_after is not None or self._lopsided(self.lost, self.gained)

    def is_rise(self) -> bool:
        return self._lopsided(self.gained, self.lost)

    def could_fail(self) -> bool:
        """Whether getting every answer wrong would have been enough."""
        return self._lopsided(self.reference_accuracy * self.questions, 0)

    @property
    def change(self) -> float:
        return (self.gained - self.lost) / self.questions

    @property
    def reference_accuracy(self) -> float:
        return max(0.0, self.correct / self.questions - self.change)

    def interval(self) -> tuple[float, float]:
        """Bonett and Price's 95% interval for paired rates, which adds one loss and one gain."""
        count = self.questions + 2
        mean = (self.gained - self.lost) / count
        spread = Z_95 * math.sqrt(((self._squares + 2) / count - mean**2) / count)
        return (max(-1.0, mean - spread), min(1.0, mean + spread))

    def detectable_drop(self) -> float:
        """The smallest drop that these questions would show, at the rate of flips that was seen."""
        normal = NormalDist()
        needed = (normal.inv_cdf(1 - self._final_rate) + normal.inv_cdf(POWER)) ** 2
        flips = 2 * min(self.lost, self.gained)
        # The root of: losses^2 = needed * (flips + losses).
        losses = (needed + math.sqrt(needed**2 + 4 * needed * flips)) / 2
        return min(1.0, losses / self.questions)

    def _lopsided(self, more: float, fewer: float) -> bool:
        """The exact sign test. Fractions are rounded against the finding."""
        heads, tails = math.floor(more + _ROUNDING), math.ceil(fewer - _ROUNDING)
        if heads <= tails:
            return False
        from scipy.special import bdtr

        return bool(bdtr(tails, heads + tails, 0.5) <= self._final_rate)


def pair_grades(
    grades: Sequence[Grade], reference: Reference, score: str, false_alarm_rate: float
) -> PairedTest:
    """The test over a finished run."""
    by_key, pinned = {grade.key: grade for grade in grades}, reference.questions[score]
    test = PairedTest(false_alarm_rate)
    for key in seeded_order(by_key, seed=0):
        test.add(by_key[key].correct, pinned[key].correct / reference.attempts)
    return test


class Flip(msgspec.Struct, frozen=True, kw_only=True):
    """A question that was answered otherwise than in most of the reference's attempts."""

    score: str
    key: str
    flip: Literal["lost", "gained"]
    question: str
    expected: str
    answer: str
    baseline_answer: str
    baseline_correct: int
    baseline_attempts: int


def flips(grades: Mapping[str, Sequence[Grade]], reference: Reference) -> list[Flip]:
    """The lost ones first."""
    found = [
        _flip(score, grade, pinned, reference.attempts)
        for score, of_score in grades.items()
        for grade in of_score
        for pinned in [reference.questions[score][grade.key]]
        if abs(grade.correct - pinned.correct / reference.attempts) > 0.5
    ]
    return sorted(found, key=lambda each: each.flip != "lost")


def _flip(score: str, grade: Grade, pinned: Pinned, attempts: int) -> Flip:
    return Flip(
        score=score,
        key=grade.key,
        flip="gained" if grade.correct else "lost",
        question=grade.question,
        expected=grade.expected,
        answer=grade.answer,
        baseline_answer=pinned.answer,
        baseline_correct=pinned.correct,
        baseline_attempts=attempts,
    )
