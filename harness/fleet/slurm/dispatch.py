"""Run jobs in Slurm, and gather their attempts into the submitter's bundle, each exactly once.

Each Slurm job appends to a bundle of its own in the home, so what it finishes counts even if its
submitter dies. That bundle goes once its attempts and logs are in the submitter's.
"""

import os
import shutil
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise

from msgspec.structs import replace

from flaky_tracker.bundle import Bundle, Due, missing_attempts
from flaky_tracker.diagnosis import known_fault
from flaky_tracker.records import UNKNOWN_COMMIT, Attempt, now
from harness.attempt.preparation import load_inputs
from harness.fleet.slurm.errands import RunAttempts
from harness.fleet.slurm.parcel import secrets_of
from harness.fleet.slurm.queue import Queue
from harness.fleet.slurm.resources import Resources, longest_seconds
from harness.fleet.slurm.spool import Batch
from harness.fleet.slurm.task import Task
from harness.hardware.lanes import LaneHardware
from harness.matrix.job import Job
from nightowl_base.errors import InfraError
from nightowl_base.secrets import Masker

# Slurm's default MaxArraySize is 1001.
_LARGEST_ARRAY = 1000
# Sites limit a user's queued tasks. This many for each that may run keeps the nodes evenly busy.
_TASKS_PER_SLOT = 8


@dataclass
class _Owed:
    """A task's attempts on their way from its bundle to the submitter's."""

    task: Task
    bundle: Bundle
    ids: set[str]  # not gathered yet
    offset: int = 0
    cases: list[Attempt] = field(default_factory=list)  # they come before their check's attempt


def due_for(attempt_id: str, job: Job) -> Due:
    """Raises InputError for bad data. The engine's own commit is not known until a node runs it."""
    dataset = None
    with suppress(InfraError, OSError):  # these become the attempt's outcome
        dataset = load_inputs(job).dataset
    commit, config_hash = job.commit or UNKNOWN_COMMIT, job.config_hash(dataset)
    return Due(id=attempt_id, check=job.name, lane=job.lane, commit=commit, config_hash=config_hash)


def deal(units: Sequence[Mapping[str, Job]], at_a_time: int) -> list[dict[str, Job]]:
    """Tasks, each of whole units. A unit is the jobs that share an engine."""
    count = min(len(units), at_a_time * _TASKS_PER_SLOT, _LARGEST_ARRAY)
    cuts = [len(units) * number // count for number in range(count + 1)]
    return [
        {attempt_id: job for unit in units[start:stop] for attempt_id, job in unit.items()}
        for start, stop in pairwise(cuts)
    ]


class Dispatch:
    def __init__(self, bundle: Bundle, queue: Queue, lanes: Mapping[str, LaneHardware]) -> None:
        self.arrived: dict[str, list[Attempt]] = {}  # not gathered yet; its test cases come first
        self._bundle = bundle
        self._plan = bundle.plan()
        self._queue = queue
        self._lanes = lanes
        self._owed: dict[Task, _Owed] = {}
        self._owners: dict[str, _Owed] = {}  # by attempt id

    @property
    def is_busy(self) -> bool:
        return bool(self._owed)

    def adopt(self) -> list[str]:
        """Follow an earlier submitter's jobs. Returns the attempts that they owe, in order."""
        gathered = {attempt.id for attempt in self._bundle.attempts()}
        for task in self._queue.adopt():
            self._expect(task, gathered)
        return list(self._owners)

    def submit(
        self, units: Iterable[Mapping[str, Job]], resources: Resources, at_a_time: int
    ) -> list[Task]:
        """One job array for each number of GPUs that the units need."""
        by_gpus = defaultdict(list)
        for unit in units:
            by_gpus[resources.gpus_for(unit.values())].append(unit)
        tasks = []
        for gpus, alike in by_gpus.items():
            shares = deal(alike, at_a_time)
            due = [[due_for(*item) for item in share.items()] for share in shares]
            batch = self._queue.new_batch(resources, due)
            errands = [self._errand(batch, index, share) for index, share in enumerate(shares)]
            seconds = max(longest_seconds(share.values()) for share in shares)
            secrets = secrets_of(job for share in shares for job in share.values())
            options = resources.sbatch_options(gpus, seconds)
            for task in self._queue.submit(batch, errands, options, at_a_time, secrets):
                self._expect(task, ())
                tasks.append(task)
        return tasks

    def wait(self) -> None:
        """Sleep a little, and see what has arrived."""
        for task in self._queue.wait():
            owed = self._owed[task]
            self._read(owed)
            if task.ending:
                for due in task.batch.tasks[task.index]:
                    if due.id in owed.ids and due.id not in self.arrived:
                        self.arrived[due.id] = [self._lost(due, task)]
                self._retire(owed)

    def gather(self, attempt_id: str) -> Attempt:
        """Record an attempt that has arrived in the submitter's bundle."""
        owed, attempts = self._owners[attempt_id], self.arrived[attempt_id]
        self._bring_logs(owed.bundle, attempt_id)
        self._bundle.append(attempts)
        del self._owners[attempt_id], self.arrived[attempt_id]
        owed.ids.remove(attempt_id)
        self._retire(owed)
        return attempts[-1]

    def wait_for_the_end(self) -> None:
        """Of jobs whose attempts are all gathered, and which are stopping their engines."""
        with suppress(KeyboardInterrupt):
            while self.is_busy:
                self.wait()

    def cancel(self) -> None:
        """End the jobs. What they had finished arrives."""
        self._queue.cancel()
        for owed in self._owed.values():
            self._read(owed)

    def close(self) -> None:
        """An attempt that was finished and is not gathered stays in its job's bundle."""
        for owed in self._owed.values():
            if not any(attempt.id in owed.ids for attempt in owed.bundle.attempts()):
                self._remove(owed)
        for bundle in self._bundle.folder.parent.glob(f"{self._plan.id}-*/attempts.jsonl"):
            if not bundle.stat().st_size:  # of a batch that a submitter did not live to submit
                shutil.rmtree(bundle.parent, ignore_errors=True)
        self._queue.spool.remove()

    def _bundle_of(self, batch: Batch, index: int) -> Bundle:
        return Bundle(self._bundle.folder.with_name(f"{self._plan.id}-{batch.name}-{index}"))

    def _errand(self, batch: Batch, index: int, jobs: dict[str, Job]) -> RunAttempts:
        # Made here, since NFS may hide a folder that a node has made for a minute.
        folder = self._bundle_of(batch, index).folder
        plan = replace(self._plan, id=folder.name, due=[])
        bundle = Bundle.create(folder.parent, plan)
        return RunAttempts(jobs, self._lanes.get(batch.lane), plan, bundle, self._queue.spool)

    def _expect(self, task: Task, gathered: Iterable[str]) -> None:
        ids = [due.id for due in task.batch.tasks[task.index] if due.id not in gathered]
        self._owed[task] = _Owed(task, self._bundle_of(task.batch, task.index), set(ids))
        self._owners |= dict.fromkeys(ids, self._owed[task])

    def _read(self, owed: _Owed) -> None:
        planned = {due.id for due in owed.task.batch.tasks[owed.task.index]}
        for attempt, line in owed.bundle.read_from(owed.offset):
            owed.offset += len(line)
            owed.cases.append(attempt)
            if attempt.id in planned:
                if attempt.id in owed.ids:
                    self.arrived[attempt.id] = owed.cases
                owed.cases = []

    def _lost(self, due: Due, task: Task) -> Attempt:
        """The claim keeps a job that Slurm has given up on, and yet lives, from running it."""
        assert task.ending is not None
        had_begun = not self._queue.spool.claim(due.id)
        logs = {}
        if task.output.exists():
            path = self._bundle.log_folder(due.id) / "slurm.txt"
            path.write_text(Masker(os.environ).text(task.output.read_text(errors="replace")))
            logs["slurm"] = str(path.relative_to(self._bundle.folder))
        partial = self._owners[due.id].bundle.folder / "logs" / due.id
        logs |= {log.stem: f"logs/{due.id}/{log.name}" for log in sorted(partial.glob("*.log"))}
        message = f"{'not finished' if had_begun else 'not run'}: {task.sentence()}"
        (missing,) = missing_attempts(replace(self._plan, due=[due]), set())
        return replace(
            missing,
            outcome="infra",
            started_at=now(),
            host=task.node or None,
            message=Masker(os.environ).text(message),
            diagnosis=known_fault("unknown", f"the Slurm job {task.ending.cause}"),
            logs=logs,
        )

    def _bring_logs(self, source: Bundle, attempt_id: str) -> None:
        """By links, since an engine that is shared may still be writing to its log."""
        folder = source.folder / "logs" / attempt_id
        for path in filter(os.path.isfile, folder.rglob("*")):
            target = self._bundle.folder / path.relative_to(source.folder)
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)
            try:
                os.link(path, target)
            except OSError:
                shutil.copyfile(path, target)

    def _retire(self, owed: _Owed) -> None:
        if owed.task.ending and not owed.ids and self._owed.pop(owed.task, None):
            self._remove(owed)

    def _remove(self, owed: _Owed) -> None:
        for due in owed.task.batch.tasks[owed.task.index]:
            if due.id not in owed.ids:
                self._bring_logs(owed.bundle, due.id)  # now that they are complete
        shutil.rmtree(owed.bundle.folder, ignore_errors=True)
