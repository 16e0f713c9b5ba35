"""The files through which a submitter and its jobs talk. They last until the jobs are gathered.

HOME/slurm/ID/          ID is that of the submitter's bundle
  question              a hash of what was asked, by which a second call finds these jobs
  claims/ATTEMPT        made once, by whoever runs that attempt or gives it up
  BATCH/                one job array's working folder
    batch.json          what the submitter must remember of it
    work.pickle         what each of its tasks does
    INDEX.out           a task's output, with its progress
"""

import shutil
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import msgspec

from flaky_tracker.bundle import Due
from flaky_tracker.home import Home
from nightowl_base.locks import lock, try_lock
from nightowl_base.textfile import write_atomically


class Batch(msgspec.Struct, kw_only=True):
    name: str
    lane: str
    tasks: list[list[Due]]  # the attempts that each owes
    max_wait_seconds: float
    array: str | None = None  # the job's id, once sbatch has told it


@dataclass(frozen=True)
class Spool:
    folder: Path

    @classmethod
    def of(cls, home: Home, bundle_id: str) -> "Spool":
        return cls(home.folder / "slurm" / bundle_id)

    @classmethod
    def abandoned(cls, home: Home, question: str) -> "Spool | None":
        """The latest with that question whose submitter is gone."""
        for path in sorted(home.folder.glob("slurm/*/question"), reverse=True):
            with suppress(OSError), path.open() as stream:
                if try_lock(stream, shared=True) and stream.read() == question:
                    return cls(path.parent)
        return None

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def job_name(self) -> str:
        """No other run's jobs have it, so it is how these are listed and cancelled."""
        return f"nightowl-{self.id}"

    def hold(self, question: str) -> TextIO:
        """Make it, if need be, and be its submitter until the file that this returns is closed."""
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        self.folder.mkdir(mode=0o700, exist_ok=True)  # jobs run what lies here
        (self.folder / "claims").mkdir(exist_ok=True)
        stream = (self.folder / "question").open("a")
        lock(stream)
        if not stream.tell():
            stream.write(question)
            stream.flush()
        return stream

    def new_batch_name(self) -> str:
        """They sort in the order of submission."""
        return f"{len(list(self.folder.iterdir())):06d}-{uuid.uuid4().hex[:4]}"

    def save(self, batch: Batch) -> None:
        (self.folder / batch.name).mkdir(exist_ok=True)
        write_atomically(self.folder / batch.name / "batch.json", msgspec.json.encode(batch))

    def batches(self) -> list[Batch]:
        paths = sorted(self.folder.glob("*/batch.json"))
        return [msgspec.json.decode(path.read_bytes(), type=Batch) for path in paths]

    def last_news(self) -> float:
        """When a job last wrote, or else when it was made."""
        paths = [self.folder / "question", *self.folder.glob("*/*.out")]
        return max(path.stat().st_mtime for path in paths)

    def claim(self, attempt_id: str) -> bool:
        """True for the first caller alone. Making a folder is atomic on any shared file system."""
        try:
            (self.folder / "claims" / attempt_id).mkdir()
        except (FileExistsError, FileNotFoundError):
            return False
        return True

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
