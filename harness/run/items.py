"""The jobs of an order as pytest items, in whichever process runs them."""

import pickle
import threading
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness.attempt import run_attempt
from harness.attempt.preparation import Preparer
from harness.attempt.worker import Worker
from harness.matrix.job import Job
from harness.process.signals import on_ending_signals
from harness.run.order import Order
from harness.run.relay import sender
from harness.run.session import worker_for
from nightowl_base import WORKER_INPUT


class Items:
    """The plugin that collects an order, as though it were the content of the file `anchor`."""

    def __init__(self, order: Order, anchor: Path, worker: Worker, *, is_xdist: bool) -> None:
        self.order = order
        self.anchor = anchor
        self.worker = worker
        self.is_xdist = is_xdist

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> pytest.File | None:
        if file_path != self.anchor:
            return None
        return _OrderFile.from_parent(parent, path=file_path, items=self)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> None:
        if isinstance(item, JobItem):
            wanted = nextitem.job.shared_server if isinstance(nextitem, JobItem) else None
            self.worker.keeps_engine = wanted == item.job.shared_server

    def pytest_runtest_teardown(self, nextitem: pytest.Item | None) -> None:
        # An idle engine would hold its devices while other workers wait for them.
        wanted = nextitem.job.shared_server if isinstance(nextitem, JobItem) else None
        if wanted is None or wanted != self.worker.holdings.shared_as:
            self.worker.close()

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self.worker.close()


class _OrderFile(pytest.File):
    def __init__(self, *, items: Items, **node: object) -> None:
        super().__init__(**node)  # type: ignore[arg-type]
        self.items = items

    def collect(self) -> Iterator["JobItem"]:
        for attempt_id, job in self.items.order.jobs.items():
            item = JobItem.from_parent(
                self, name=job.label, items=self.items, attempt_id=attempt_id
            )
            item.extra_keyword_matches.update([job.check.kind, *job.check.tags])
            if self.items.is_xdist and job.shared_server:
                item.add_marker(pytest.mark.xdist_group(job.shared_server))
            yield item


class JobItem(pytest.Item):
    def __init__(self, *, items: Items, attempt_id: str, **node: object) -> None:
        super().__init__(**node)  # type: ignore[arg-type]
        self.items = items
        self.attempt_id = attempt_id
        self.job: Job = items.order.jobs[attempt_id]

    def runtest(self) -> None:
        worker = self.items.worker
        if worker.cancelled():
            raise KeyboardInterrupt
        # xdist hands out a lost worker's item again, and so may a plugin that retries.
        if not worker.bundle.has_begun(self.attempt_id):
            attempt = run_attempt(self.job, worker, self.attempt_id)
        elif recorded := worker.bundle.find(self.attempt_id):
            attempt = recorded
        else:
            pytest.skip("it began in a worker that was lost, and is recorded as such")
        if attempt.outcome == "skipped":
            pytest.skip(attempt.message)
        if attempt.outcome != "passed":
            pytest.fail(f"{attempt.outcome} ({attempt.kind}): {attempt.message}", pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.job.place[1] - 1 if self.job.place else 0, self.name


def join_run(config: pytest.Config) -> None:
    """Make this xdist worker a part of the run that its controller conducts."""
    order, anchor, port = pickle.loads(config.workerinput[WORKER_INPUT])  # type: ignore[attr-defined]
    bundle = order.home.bundle(order.plan.id)
    # A signal only asks it to stop. So does the controller's end, which shows in the bundle's lock.
    signalled = threading.Event()
    on_ending_signals(lambda *_: signalled.set())
    preparer = Preparer(order.environment, announce=lambda notice: None)
    worker = worker_for(
        order,
        preparer,
        sender(port),
        cancelled=lambda: signalled.is_set() or not bundle.is_running(),
    )
    config.option.loadgroup = True
    config.pluginmanager.register(Items(order, anchor, worker, is_xdist=True))
