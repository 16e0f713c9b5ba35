"""What one attempt measured, and the reference that several of them make together."""

from collections.abc import Mapping, Sequence
from typing import Annotated

import msgspec

from evals.gates.speed import SPEED_METRICS
from evals.logprobs.measure import ScoredText

# An answer's conclusion is at its end. This keeps a baseline of all GSM8K near 300 KB.
_KEPT_CHARACTERS = 200

Terms = dict[str, str]  # what must be equal for two measurements to be compared
Keys = Mapping[str, Sequence[str]]  # of the questions, by score
Speeds = dict[str, Annotated[float, msgspec.Meta(gt=0)]]


class Grade(msgspec.Struct, frozen=True):
    """One question, under one way of scoring it."""

    key: str  # equal in two attempts only if they asked the same
    correct: bool
    question: str
    expected: str
    answer: str


class Measurement(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """It exists only for an attempt that measured all that it set out to."""

    terms: Terms
    grades: dict[str, list[Grade]] = {}  # by score
    texts: list[ScoredText] = []
    speeds: Speeds = {}

    def __post_init__(self) -> None:
        if not (self.grades or self.texts or self.speeds):
            raise ValueError("it holds nothing")

    @property
    def keys(self) -> Keys:
        return {score: [grade.key for grade in grades] for score, grades in self.grades.items()}


class Pinned(msgspec.Struct, frozen=True, array_like=True):
    correct: Annotated[int, msgspec.Meta(ge=0)]  # in how many of the attempts
    answer: str  # the end of an answer that was graded as most were


class Reference(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    terms: Terms
    attempts: Annotated[int, msgspec.Meta(ge=1)]
    questions: dict[str, dict[str, Pinned]] = {}  # by score, then by key
    texts: list[list[ScoredText]] = []  # by attempt
    speeds: list[Speeds] = []  # by attempt

    def __post_init__(self) -> None:
        if not (self.questions or self.texts or self.speeds):
            raise ValueError("it holds no measurement")
        if any(metric.name not in run for run in self.speeds for metric in SPEED_METRICS):
            raise ValueError("an attempt lacks one of its speeds")
        pins = (pinned for by_key in self.questions.values() for pinned in by_key.values())
        if any(pinned.correct > self.attempts for pinned in pins):
            raise ValueError("a question is correct more often than there are attempts")
        if any(len(part) not in (0, self.attempts) for part in (self.texts, self.speeds)):
            raise ValueError("it does not hold one measurement for each attempt")
        if any(len(text.tokens) != len(text.logprobs) for run in self.texts for text in run):
            raise ValueError("a text does not have one log-probability for each token")
        if any(_tokens(run) != _tokens(self.texts[0]) for run in self.texts):
            raise ValueError("its attempts have different tokens")


def pool(measurements: Sequence[Measurement]) -> Reference:
    """The measurements must be comparable with one another."""
    questions: dict[str, dict[str, Pinned]] = {}
    for score in measurements[0].grades:
        by_key: dict[str, list[Grade]] = {}
        for measurement in measurements:
            for grade in measurement.grades[score]:
                by_key.setdefault(grade.key, []).append(grade)
        questions[score] = {key: _pin(grades) for key, grades in by_key.items()}
    return Reference(
        terms={name: value for each in measurements for name, value in each.terms.items()},
        attempts=len(measurements),
        questions=questions,
        texts=[each.texts for each in measurements if each.texts],
        speeds=[each.speeds for each in measurements if each.speeds],
    )


def mismatch(reference: Reference, terms: Terms, keys: Keys) -> str | None:
    """Why the reference cannot judge these questions on these terms. An absent term is unknown."""
    for name, value in terms.items():
        if reference.terms.get(name, value) != value:
            return f"its {name} is {reference.terms[name]}, not {value}"
    for score, asked in keys.items():
        pinned = reference.questions.get(score, {})
        if (known := sum(key in pinned for key in asked)) < len(asked):
            return f"it has only {known:,} of these {len(asked):,} questions ({score})"
    return None


def difference(first: Measurement, second: Measurement) -> str | None:
    """Why `first` cannot be pooled with `second`."""
    if reason := mismatch(pool([first]), second.terms, second.keys):
        return reason
    if mismatch(pool([second]), {}, first.keys):
        return "it has more questions"
    if _tokens(first.texts) != _tokens(second.texts):
        return "it splits the texts into other tokens"
    return None


def _pin(grades: Sequence[Grade]) -> Pinned:
    correct = sum(grade.correct for grade in grades)
    usual = next(g.answer for g in grades if g.correct == (2 * correct > len(grades)))
    cut = len(usual) > _KEPT_CHARACTERS
    return Pinned(correct, f"…{usual[-_KEPT_CHARACTERS:]}" if cut else usual)


def _tokens(texts: Sequence[ScoredText]) -> list[list[str]]:
    return [text.tokens for text in texts]
