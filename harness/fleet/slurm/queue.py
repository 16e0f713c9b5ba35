"""One submitter's Slurm jobs: submit them as arrays, follow them, and cancel them."""

import shlex
import sys
import time
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from flaky_tracker.bundle import Due
from harness.fleet.slurm import endings, parcel, tools
from harness.fleet.slurm.node import Errand
from harness.fleet.slurm.resources import Resources
from harness.fleet.slurm.spool import Batch, Spool
from harness.fleet.slurm.task import Task
from harness.fleet.slurm.tools import JobRow, SlurmError
from harness.process.progress import Display, Event
from nightowl_base.errors import InputError
from nightowl_base.wording import counted, duration

# No word of the user's is in it: checks and their arguments travel in the parcel.
_NODE = [sys.executable, "-P", "-m", "nightowl_base.namesakes", "harness.fleet.slurm.node"]
_SCRIPT = f"#!/bin/sh\nexec {shlex.join(_NODE)}\n"
# Jobs outlast a restart of the controller, so its silence is borne for this long.
_SILENCE_SECONDS = 1800
# Slurm's default KillWait: by then a cancelled job has ended its engine, or been killed.
_CANCEL_SECONDS = 30


class Queue:
    def __init__(self, spool: Spool, display: Display) -> None:
        if "\\" in str(spool.folder):  # which turns off the patterns in Slurm's file names
            raise InputError(
                "Slurm cannot write under a path with a backslash", spool.folder.parent
            )
        self.spool = spool
        self.is_out_of_reach = False  # then the jobs are left for a second call to pick up
        self._display = display
        self._open: list[Task] = []  # in the order of submission
        self._began = self._queried = self._answered = time.monotonic()
        self._last_ran: dict[str, float] = {}  # by batch
        self._waiting_labels: set[str] = set()

    def adopt(self) -> list[Task]:
        """The tasks that an earlier submitter left, be they running or over."""
        batches = self.spool.batches()
        rows = tools.squeue(self.spool.job_name) if batches else []
        arrays = {row.batch: row.array for row in rows}
        tasks = []
        for batch in batches:
            batch.array = batch.array or arrays.get(batch.name)
            folder = self.spool.folder / batch.name
            if batch.array or any(folder.glob("*.out")):  # else it died before sbatch ran
                tasks += self._follow(batch)
        self._note(rows)
        return tasks

    def new_batch(self, resources: Resources, tasks: list[list[Due]]) -> Batch:
        wait = resources.keys.max_wait_seconds
        name = self.spool.new_batch_name()
        batch = Batch(name=name, lane=resources.lane, tasks=tasks, max_wait_seconds=wait)
        self.spool.save(batch)
        return batch

    def submit(
        self,
        batch: Batch,
        errands: Sequence[Errand],
        options: Sequence[str],
        at_a_time: int,
        secrets: Collection[str] = (),
    ) -> list[Task]:
        """If Slurm refuses them, the tasks have ended, with its reason."""
        folder, tasks = self.spool.folder / batch.name, self._follow(batch)
        withheld = parcel.pack((Path.cwd(), errands), secrets, folder)
        own = [f"--job-name={self.spool.job_name}", f"--array=0-{len(tasks) - 1}%{at_a_time}"]
        output = f"{str(folder).replace('%', '%%')}/%a.out"
        own += [
            f"--chdir={folder}",
            f"--output={output}",
            f"--error={output}",
            "--open-mode=append",
        ]
        try:
            batch.array = tools.sbatch([*options, *own, "--export=ALL"], _SCRIPT, withheld)
        except SlurmError as error:
            for task in tasks:
                task.end("was refused", str(error))
        else:
            self.spool.save(batch)
        return tasks

    def wait(self) -> list[Task]:
        """Sleep a little. Returns the tasks that may have news, for the last time if ended."""
        time.sleep(endings.look_interval(time.monotonic() - self._began))
        now = time.monotonic()
        if now - self._queried >= endings.query_interval(now - self._began):
            self._query()
        return self._look()

    def cancel(self) -> None:
        """Cancel whatever has not ended, and give it the time to clean up."""
        self._look()
        if not self._open:
            return
        self._display.tell(f"Cancelling {counted(len(self._open), 'Slurm job')}.")
        try:
            tools.scancel(self.spool.job_name)
        except SlurmError as error:
            self._display.tell(f"warning: {error}. Run: scancel --name={self.spool.job_name}")
            return
        deadline, pause = time.monotonic() + _CANCEL_SECONDS, 0.25
        with suppress(SlurmError, KeyboardInterrupt):
            while time.monotonic() < deadline:
                time.sleep(pause := pause * 2)
                if all(endings.ending_of(row.state) for row in tools.squeue(self.spool.job_name)):
                    return

    def _follow(self, batch: Batch) -> list[Task]:
        folder = self.spool.folder / batch.name
        tasks = [Task(batch, index, folder, self._display) for index in range(len(batch.tasks))]
        self._open += tasks
        self._last_ran[batch.name] = time.monotonic()
        return tasks

    def _look(self) -> list[Task]:
        looked = self._open
        for task in looked:
            task.look()
            if task.node and not task.is_waiting:
                self._last_ran[task.batch.name] = time.monotonic()
        self._open = [task for task in looked if task.ending is None]
        self._show_waiting()
        return looked

    def _query(self) -> None:
        was_answered = self._answered >= self._queried
        try:
            rows = tools.squeue(self.spool.job_name)
        except SlurmError as error:
            self._queried = time.monotonic()
            if self._queried - self._answered > _SILENCE_SECONDS:
                again = "the jobs are left as they are, and the same call picks them up"
                self.is_out_of_reach = True
                raise SlurmError(f"{error}; {again}") from None
            if was_answered:
                self._display.tell(f"warning: {error}. The jobs are followed by their files.")
        else:
            self._queried = self._answered = time.monotonic()
            self._note(rows)
            self._give_up_waiting()

    def _note(self, rows: Sequence[JobRow]) -> None:
        by_task = {(row.batch, row.index): row for row in rows}
        for task in self._open:
            name = task.batch.name
            task.note(by_task.get((name, task.index)) or by_task.get((name, None)))

    def _give_up_waiting(self) -> None:
        """While a task of its array runs, a task is waiting its turn, and not for the cluster."""
        given_up, with_choices = [], set()
        if any(task.is_waiting and endings.is_hopeless(task.reason) for task in self._open):
            try:
                with_choices = tools.arrays_with_several_partitions(self.spool.job_name)
            except SlurmError:
                return  # it is asked again at the next query
        for task in self._open:
            waited = time.monotonic() - self._last_ran[task.batch.name]
            is_late = waited > task.batch.max_wait_seconds
            is_hopeless = endings.is_hopeless(task.reason, task.batch.array in with_choices)
            if task.is_waiting and (is_late or is_hopeless):
                task.end("was never scheduled", f"{task.reason}, after {duration(waited)}")
                given_up.append(task.id)
        if given_up:
            with suppress(SlurmError):  # should they start after all, their attempts are claimed
                tools.scancel(self.spool.job_name, *given_up)

    def _show_waiting(self) -> None:
        waiting = [task for task in self._open if task.is_waiting]
        counts = Counter(task.batch.lane for task in waiting)
        unfinished = Counter(task.batch.lane for task in self._open)
        reasons = {task.batch.lane: task.reason for task in reversed(waiting)}
        for lane in self._waiting_labels - counts.keys():
            self._display.forget(lane)
        self._waiting_labels = set(counts)
        for lane, count in counts.items():
            reason = "" if reasons[lane] in ("", "None") else f" ({reasons[lane]})"
            self._display.show(Event(lane, f"jobs waiting{reason}", count, unfinished[lane]))
