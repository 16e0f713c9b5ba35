"""What the driver leaves: a report of the scores, and one line for each sample and filter."""

import hashlib
from collections.abc import Collection
from pathlib import Path
from typing import Any

import msgspec

from evals.gates.measurement import Grade


class TaskReport(msgspec.Struct, frozen=True):
    scores: dict[str, float]  # by `metric,filter`
    lower_is_better: list[str]
    available: int  # questions, in the largest of its subtasks

    def is_cost(self, metric: str) -> bool:
        return metric.partition(",")[0] in self.lower_is_better


class LmEvalReport(msgspec.Struct, frozen=True):
    version: str = ""
    tasks: dict[str, TaskReport] = {}
    error: str | None = None


class _Sample(msgspec.Struct):
    task: str
    subtask: str
    doc_id: int
    question: str
    target: Any
    resps: list[list[Any]]
    filtered_resps: list[Any]
    scores: dict[str, Any]
    doc_hash: str
    prompt_hash: str

    @property
    def key(self) -> str:
        """The prompt's hash alone repeats in tasks whose questions lie in their choices."""
        digest = hashlib.sha256(f"{self.prompt_hash}{self.doc_hash}".encode()).hexdigest()
        return f"{self.subtask}:{self.doc_id}:{digest[:8]}"

    @property
    def answer(self) -> str:
        """The text and what the filter took from it, or else each choice's log-likelihood."""
        firsts = [responses[0] for responses in self.resps]
        if isinstance(firsts[0], str):
            return f"{firsts[0]}\n[read as {self.filtered_resps[0]}]"
        values = (first[0] if isinstance(first, list) else first for first in firsts)
        return "log-likelihoods " + ", ".join(f"{value:.2f}" for value in values)


def score_name(task: str, metric: str) -> str:
    return f"{task}/{metric}"


def read_grades(samples: Path, wanted: Collection[str]) -> dict[str, list[Grade]]:
    """Those of the wanted scores under which every sample is plainly right or wrong."""
    grades: dict[str, list[Grade]] = {score: [] for score in wanted}
    with samples.open("rb") as lines:
        for sample in map(msgspec.json.Decoder(_Sample).decode, lines):
            for metric, value in sample.scores.items():
                score = score_name(sample.task, metric)
                if score in grades and value in (0, 1):
                    texts = (sample.question, str(sample.target), sample.answer)
                    grades[score].append(Grade(sample.key, bool(value), *texts))
                else:
                    grades.pop(score, None)
    return {score: of_score for score, of_score in grades.items() if of_score}
