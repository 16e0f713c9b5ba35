"""What a task of a job array does on its node."""

import errno
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from flaky_tracker.bundle import Bundle, Plan
from harness.attempt import run_attempt
from harness.attempt.preparation import Preparer
from harness.attempt.provenance import inherited_environment
from harness.attempt.worker import Worker
from harness.engine.build import find_program
from harness.fleet.slurm.node import node_name
from harness.fleet.slurm.spool import Spool
from harness.hardware.host import Host, cpu_host
from harness.hardware.lanes import LaneHardware, choose_lane
from harness.matrix.job import Job
from harness.process.progress import Event
from nightowl_base.exits import Exit
from nightowl_base.git import without_redirections
from nightowl_base.textfile import write_atomically

# `-P` keeps the current folder off the path.
NIGHTOWL = (sys.executable, "-P", "-m", "nightowl")


@dataclass(frozen=True)
class RunAttempts:
    """One after another, into a bundle that no other job writes to."""

    jobs: dict[str, Job]  # by attempt id, all of one lane
    hardware: LaneHardware | None  # None: the lane is only a label
    plan: Plan
    bundle: Bundle
    spool: Spool

    def run(self, report: Callable[[Event], None]) -> None:
        environment = inherited_environment()
        if self.plan.purpose in ("verify", "bisect"):
            environment = without_redirections(environment)
        for folder in {job.folder for job in self.jobs.values() if not job.folder.is_dir()}:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(folder))
        preparer = Preparer(environment, lambda notice: print(notice, flush=True))
        worker = Worker(self.bundle, self.plan, self._host(), environment, preparer, report)
        with closing(worker):
            for attempt_id, job in self.jobs.items():
                # A requeued job must not run again what it had begun, or what was given up.
                if self.spool.claim(attempt_id):
                    run_attempt(job, worker, attempt_id)

    def _host(self) -> Host:
        """Raises InfraError if Slurm has chosen a node that is not of the lane."""
        job, host = next(iter(self.jobs.values())), cpu_host()
        if self.hardware:
            named = job.engine.python
            python = find_program(named, job.folder, os.environ) if named else None
            host = choose_lane({job.lane: self.hardware}, job.lane, engine_python=python).host
        return replace(host, name=node_name())


@dataclass(frozen=True)
class CallNightowl:
    """A whole command on one node. Its standard output is kept if it ran to its end."""

    arguments: Sequence[str]
    label: str
    result: Path

    def run(self, report: Callable[[Event], None]) -> None:
        command = [*NIGHTOWL, *self.arguments]
        draft = self.result.with_suffix(".part")
        with (
            draft.open("wb") as output,
            subprocess.Popen(
                command, stdout=output, stderr=subprocess.PIPE, text=True, errors="replace"
            ) as process,
        ):
            assert process.stderr is not None
            try:
                for line in process.stderr:
                    report(Event(self.label, line.rstrip()))
            except KeyboardInterrupt:
                process.communicate()  # Slurm has signalled it too, and it is saving its state
                raise
        if process.returncode == Exit.INTERRUPTED:
            raise KeyboardInterrupt
        write_atomically(self.result, draft.read_bytes())
