"""Runs of a made-up engine over the questions, healthy or with a drop, and the gates on them."""

from dataclasses import dataclass

import numpy as np

from evals.gates.paired import PairedTest
from evals.gsm8k.scoring import passes

QUESTIONS = 1319
FIXED_TOLERANCE = 0.08  # vLLM's


@dataclass(frozen=True)
class Scenario:
    drop: float = 0.0
    accuracy: float = 0.45
    flips: float = 0.05  # the share of answers that go each way between two healthy runs
    attempts: int = 1  # in the baseline
    questions: int = QUESTIONS


@dataclass(frozen=True)
class Trial:
    test: PairedTest  # over every question, so that its interval is not that of an early stop
    fixed_gate_fails: bool

    @property
    def questions_asked(self) -> int:
        return self.test.clear_after or self.test.questions


def simulate(scenario: Scenario, random: np.random.Generator) -> Trial:
    """A question is always right, always wrong, or the toss of a coin.

    A drop spoils only those that were always right. The lucky gains stay: the harder case.
    """
    unsteady = 4 * scenario.flips
    steady = scenario.accuracy - unsteady / 2
    difficulty = random.random(scenario.questions)
    chance = np.select([difficulty < steady, difficulty < steady + unsteady], [1.0, 0.5], 0.0)
    shares = (random.random((scenario.attempts, scenario.questions)) < chance).mean(axis=0)
    correct = (random.random(scenario.questions) < chance) & (difficulty >= scenario.drop)
    assert scenario.drop <= steady
    test = PairedTest()
    for answer, share in zip(correct.tolist(), shares.tolist(), strict=True):
        test.add(answer, share)
    # The threshold is the healthy accuracy of these questions, as its owner would have measured.
    fixed = passes(test.correct, test.questions, float(chance.mean()), FIXED_TOLERANCE)
    return Trial(test, not fixed)


def trials(scenario: Scenario, count: int, seed: int = 0) -> list[Trial]:
    random = np.random.default_rng(seed)
    return [simulate(scenario, random) for _ in range(count)]
