"""Carry a batch's work to its nodes in a file, and the secrets in it by Slurm's own export."""

import io
import json
import os
import pickle
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from harness.matrix.job import Job
from nightowl_base.secrets import Masker

VARIABLE = "NIGHTOWL_SLURM_SECRETS"
FILE_NAME = "work.pickle"


def secrets_of(jobs: Iterable[Job]) -> set[str]:
    """The texts that a bundle would mask: a token in `env:`, or the word after `--api-key`."""
    secrets: set[str] = set()
    for job in {id(job): job for job in jobs}.values():
        given = [job.check.model_dump(mode="json"), job.engine.model_dump(), dict(job.environment)]
        pairs = zip(_texts(given), _texts(Masker({}).structure(given)), strict=True)
        secrets.update(text for text, masked in pairs if text != masked)
    return secrets


def pack(work: object, secrets: Collection[str], folder: Path) -> dict[str, str]:
    """Returns what the job's environment must hold."""
    masker, content = Masker(os.environ), io.BytesIO()
    withheld: dict[str, int] = {}

    class Packer(pickle.Pickler):
        def persistent_id(self, value: object) -> int | None:
            if isinstance(value, str) and (value in secrets or masker.text(value) != value):
                return withheld.setdefault(value, len(withheld))
            return None

    Packer(content).dump(work)
    (folder / FILE_NAME).write_bytes(content.getvalue())
    return {VARIABLE: json.dumps(list(withheld))}


def unpack(folder: Path) -> Any:
    """The variable is removed, so that no engine inherits it."""
    withheld = json.loads(os.environ.pop(VARIABLE, "[]"))

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, number: int) -> object:
            return withheld[number]

    with (folder / FILE_NAME).open("rb") as stream:
        return Unpacker(stream).load()


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)
