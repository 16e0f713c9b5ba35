"""A set of word problems, and the reading of GSM8K's JSON Lines files."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from evals.gsm8k.scoring import extract_answer
from nightowl_base.errors import InputError
from nightowl_base.textfile import MIB, read_text

MAX_FILE_BYTES = 64 * MIB


@dataclass(frozen=True)
class Problem:
    question: str
    answer: str


@dataclass(frozen=True)
class Dataset:
    name: str
    train: tuple[Problem, ...]
    test: tuple[Problem, ...]
    note: str | None = None  # why this is not GSM8K

    @cached_property
    def revision(self) -> str:
        """A hash of the problems, whatever the encoding and line ends of their files."""
        rows = [[(row.question, row.answer) for row in part] for part in (self.train, self.test)]
        return hashlib.sha256(json.dumps(rows).encode()).hexdigest()[:16]


def read_problems(path: Path) -> tuple[Problem, ...]:
    problems = []
    for number, line in enumerate(read_text(path, MAX_FILE_BYTES).split("\n"), 1):
        if line.strip() and not line.startswith("#"):
            problems.append(_read_problem(line, path, number))
    if not problems:
        raise InputError("holds no problems", path)
    return tuple(problems)


def _read_problem(line: str, path: Path, number: int) -> Problem:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", "too large or too deep")
        raise InputError(f"is not one JSON object a line: {cause}", path, number) from None
    fields = {key.casefold(): value for key, value in row.items()} if isinstance(row, dict) else {}
    for key in ("question", "answer"):
        if not isinstance(fields.get(key), str):
            raise InputError(f'needs a text under "{key}"', path, number)
    if extract_answer(fields["answer"]) is None:
        raise InputError("the answer does not end in a number", path, number)
    return Problem(fields["question"], fields["answer"])
