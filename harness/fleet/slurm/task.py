"""One task of a job array, as its submitter sees it: by its output, and by Slurm's word."""

import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from harness.fleet.slurm import endings
from harness.fleet.slurm.node import OF_THE_JOB
from harness.fleet.slurm.spool import Batch
from harness.fleet.slurm.tools import JobRow
from harness.process.progress import Display, Event

# How long an NFS client may hide what another host wrote: its default `acdirmax`, and a margin.
_LAG_SECONDS = 70


@dataclass(frozen=True)
class TaskEnding:
    cause: str  # the same for every job that ends so; it follows "the job"
    detail: str = ""


class Task:
    def __init__(self, batch: Batch, index: int, folder: Path, display: Display) -> None:
        self.batch = batch
        self.index = index
        self.output = folder / f"{index}.out"
        self.node = ""
        self.is_waiting = True
        self.reason = ""  # why it waits
        self.ending: TaskEnding | None = None
        self._display = display
        self._offset = 0
        self._last_words = ""
        self._label = ""  # on the display
        self._reported: tuple[str, float] | None = None  # Slurm's ending, and when to believe it

    @property
    def id(self) -> str:
        return f"{self.batch.array}_{self.index}"

    def sentence(self) -> str:
        """Why it left something undone."""
        assert self.ending is not None
        job = f"Slurm job {self.id}" if self.batch.array else "the Slurm job"
        detail = self.ending.detail and f": {self.ending.detail}"
        return f"{job}{self.node and f' on {self.node}'} {self.ending.cause}{detail}"

    def end(self, cause: str, detail: str = "") -> None:
        self.ending = self.ending or TaskEnding(cause, detail)
        self.is_waiting = False
        self._display.forget(self._label)

    def note(self, row: JobRow | None) -> None:
        """Take Slurm's word. It ends the task only after a further look at its output."""
        cause = endings.ending_of(row.state) if row else endings.FORGOTTEN
        self.is_waiting = row is not None and endings.is_waiting(row.state) and not self.ending
        if row:
            self.node, self.reason = row.node or self.node, row.reason
        if cause and not self._reported:
            # A job that exits with 0 has said its farewell, which may not be visible yet.
            lag = _LAG_SECONDS if row and row.state == "COMPLETED" else 0
            self._reported = cause, time.monotonic() + lag
        elif not cause:
            self._reported = None

    def look(self) -> None:
        for line in self._new_lines():
            try:
                self._hear(msgspec.json.decode(line, type=Event))
            except (msgspec.DecodeError, UnicodeDecodeError):
                self._last_words = line.decode(errors="replace").strip()[-300:] or self._last_words
        if self._reported and time.monotonic() >= self._reported[1]:
            cause = self._reported[0]
            has_failed = cause == endings.ending_of("FAILED")
            if has_failed and not self.output.exists():
                self.end("could not start", f"it {endings.not_shared(self.output.parents[3])}")
            else:
                self.end(
                    cause, self._last_words if has_failed or cause == endings.FORGOTTEN else ""
                )

    def _hear(self, event: Event) -> None:
        if event.label == OF_THE_JOB and event.finished:
            self.end("stopped" if event.phase else "was requeued", event.phase)
        elif event.label == OF_THE_JOB:
            self.node, self.is_waiting = event.phase, False
        else:
            label = f"{event.label} on {self.batch.lane} ({self.node}, job {self.id})"
            if event.finished or label != self._label:
                self._display.forget(self._label)
            self._label = label
            if not event.finished:
                self._display.show(msgspec.structs.replace(event, label=label))

    def _new_lines(self) -> list[bytes]:
        with suppress(FileNotFoundError), self.output.open("rb") as stream:
            stream.seek(self._offset)
            whole, newline, _ = stream.read().rpartition(b"\n")
            self._offset += len(whole + newline)
            return whole.splitlines()
        return []
