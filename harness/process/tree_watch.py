"""Notice a death inside a server's process tree. vLLM's `/health` can stay 200 after one."""

import contextlib
import os
import signal
from dataclasses import dataclass
from pathlib import Path

import psutil

CRASH_SIGNALS = {signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGILL, signal.SIGFPE}
_EXIT_STATUS_FIELD = 49  # of /proc/PID/stat, counted after the name


@dataclass(frozen=True)
class Departure:
    name: str
    pid: int
    status: int | None  # known only until its parent collects it
    fatal: bool  # else it may have been a helper that had finished


class TreeWatch:
    def __init__(self, guardian_pid: int, title: str = "VLLM::") -> None:
        """`title` begins the names of the processes that the server cannot do without."""
        self._title = title
        self._guardian = psutil.Process(guardian_pid)
        self._names: dict[psutil.Process, str] = {}
        self._forks: set[psutil.Process] = set()  # those whose name is only inherited

    @property
    def has_titles(self) -> bool:
        """Whether the processes that matter can be told from helpers by their names."""
        return any(name.startswith(self._title) for name in self._names.values())

    def living(self) -> dict[int, str]:
        """The name of each pid, as of the last look."""
        return {process.pid: name for process, name in self._names.items()}

    def departures(self) -> list[Departure]:
        """The processes that have ended since the last call."""
        living, dead, forks = {}, {}, set()
        with contextlib.suppress(psutil.NoSuchProcess):
            for process in self._guardian.children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    if process.status() == psutil.STATUS_ZOMBIE:
                        dead[process] = _exit_status(process.pid)
                    else:
                        living[process] = process.name()
                        if self._has_inherited(process, living[process]):
                            forks.add(process)
        ended = [
            self._departure(gone, dead.get(gone)) for gone in self._names if gone not in living
        ]
        self._names, self._forks = living, forks
        return ended

    def _has_inherited(self, process: psutil.Process, name: str) -> bool:
        """A fork bears its parent's title until it sets its own, and so does a program's start."""
        if not name.startswith(self._title):
            return False
        if process in self._forks and self._names[process] == name:
            return True
        return psutil.Process(process.ppid()).name() == name

    def _departure(self, process: psutil.Process, status: int | None) -> Departure:
        name = self._names[process]
        essential = name.startswith(self._title) and process not in self._forks and status != 0
        return Departure(
            name, process.pid, status, fatal=essential or -(status or 0) in CRASH_SIGNALS
        )


def _exit_status(pid: int) -> int | None:
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        return os.waitstatus_to_exitcode(int(fields[_EXIT_STATUS_FIELD]))
    except (OSError, IndexError, ValueError):
        return None
