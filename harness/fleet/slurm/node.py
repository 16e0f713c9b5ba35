"""The program of a Slurm job. It starts in its batch's folder, and does its task's errand."""

import os
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import msgspec

from harness.attempt import eviction
from harness.fleet.slurm import parcel
from harness.process.progress import Event
from nightowl_base.errors import InfraError, InputError
from nightowl_base.exits import Exit
from nightowl_base.secrets import Masker

# The label of a task's first event, which names its node, and of its last, which says why it
# stopped short, if it did. No check can have this name.
OF_THE_JOB = "-"
_COUNTS_SECONDS = 2.0  # between two events that differ only in their counts


class Errand(Protocol):
    def run(self, report: Callable[[Event], None]) -> None: ...


class _Reporter:
    """Events go to the job's output, one a line, where the submitter reads them."""

    def __init__(self) -> None:
        self._masker = Masker(os.environ)
        self._last = ("", "")
        self._quiet_until = 0.0

    def __call__(self, event: Event) -> None:
        if (event.label, event.phase) == self._last and time.monotonic() < self._quiet_until:
            return
        self._last = event.label, event.phase
        self._quiet_until = time.monotonic() + _COUNTS_SECONDS
        phase = self._masker.text(event.phase).encode(errors="replace").decode()
        line = msgspec.json.encode(msgspec.structs.replace(event, phase=phase))
        os.write(1, line + b"\n")


def node_name() -> str:
    return os.environ.get("SLURMD_NODENAME") or os.uname().nodename


def run_task() -> int:
    """When Slurm ends the job it says no farewell, so that the submitter asks Slurm why."""
    os.environ[eviction.VARIABLE] = "1"
    report = _Reporter()
    report(Event(OF_THE_JOB, node_name()))
    try:
        folder, errands = parcel.unpack(Path.cwd())
        os.chdir(folder)
        errands[int(os.environ["SLURM_ARRAY_TASK_ID"])].run(report)
    except KeyboardInterrupt:
        return 128 + signal.SIGTERM
    except FileNotFoundError as error:
        shared = "--on slurm needs it on a file system that the nodes share"
        report(Event(OF_THE_JOB, f"{error.filename} is not there; {shared}", finished=True))
        return Exit.INCOMPLETE
    except (InputError, InfraError, OSError) as error:
        report(Event(OF_THE_JOB, str(error), finished=True))
        return Exit.INCOMPLETE
    report(Event(OF_THE_JOB, "", finished=True))
    return Exit.PASSED


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(run_task())
