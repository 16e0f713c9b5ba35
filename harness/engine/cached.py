"""Build something into the cache once, whatever the concurrent calls and interruptions."""

import os
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from flaky_tracker.diagnosis import diagnose_file
from harness.process.guarded import GuardedProcess, describe_exit
from nightowl_base.errors import InfraError
from nightowl_base.locks import try_lock
from nightowl_base.textfile import write_atomically

# Written last. A folder without it is the remains of an interrupted build.
_COMPLETE = ".complete"
_STEP_SECONDS = 2 * 3600

# Says what is being done now. It is called every so often, and raises to cancel.
Progress = Callable[[str], None]


class StepFailedError(InfraError):
    def __init__(self, cause: str, kind: str, status: int | None) -> None:
        super().__init__(cause, kind)
        self.status = status  # None after a time-out


@dataclass(frozen=True)
class Workshop:
    """The folder being built, and the way to run the commands that build it."""

    folder: Path
    progress: Progress
    lock: int

    @property
    def log_path(self) -> Path:
        return self.folder.with_name(f"{self.folder.name}.log")

    def run(
        self,
        doing: str,
        command: Sequence[str],
        environment: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> None:
        deadline = time.monotonic() + _STEP_SECONDS
        self.progress(doing)
        self.log_path.unlink(missing_ok=True)
        # The guardian holds the lock too, so no second builder starts beside a dying first.
        with GuardedProcess(
            command,
            environment=os.environ if environment is None else environment,
            cwd=cwd or self.folder.parent,
            log_path=self.log_path,
            locks=[self.lock],
        ) as process:
            while (status := process.wait(0.25)) is None and time.monotonic() < deadline:
                self.progress(doing)
        if process.log.error:
            raise process.log.error
        if status != 0:
            raise self._failure(doing, status)

    def _failure(self, doing: str, status: int | None) -> StepFailedError:
        ending = "timed out" if status is None else describe_exit(status)
        diagnosis = diagnose_file(self.log_path)
        last_words = " ".join(self.log_path.read_text(errors="replace").split())[-400:]
        known = diagnosis is not None and diagnosis.kind != "unknown"
        return StepFailedError(
            f"{doing} {ending}: {diagnosis.title if diagnosis and known else last_words} "
            f"(log: {self.log_path})",
            diagnosis.kind if diagnosis else "unknown",
            status,
        )


def is_built(folder: Path) -> bool:
    return (folder / _COMPLETE).exists()


def build_once(folder: Path, build: Callable[[Workshop], None], progress: Progress) -> Path:
    """Call `build` on an empty folder, unless it has been completed before.

    It builds in place, because a Python environment cannot be moved.
    """
    if is_built(folder):
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_name(f"{folder.name}.lock").open("a") as lock:
        while not try_lock(lock.fileno()):
            progress(f"waiting for another Nightowl that is building {folder.name}")
            time.sleep(0.25)
        if not is_built(folder):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            try:
                build(Workshop(folder, progress, lock.fileno()))
            except Exception:
                shutil.rmtree(folder, ignore_errors=True)
                raise
            write_atomically(folder / _COMPLETE, "")
    return folder
