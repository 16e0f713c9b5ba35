"""A run from its plan to its verdict, whoever runs the attempts in between."""

from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress

from msgspec.structs import replace

from flaky_tracker.bundle import Bundle, Due, missing_attempts
from flaky_tracker.diagnosis import known_fault
from flaky_tracker.quarantine import excuse, load_quarantine
from flaky_tracker.records import Attempt, now
from flaky_tracker.store import open_store
from harness.attempt.preparation import Preparer, load_inputs
from harness.attempt.worker import Worker
from harness.matrix.job import Job
from harness.matrix.workplace import place_options
from harness.process.progress import Display, Event
from harness.run.order import Order
from harness.run.verdict import Verdict
from nightowl_base.errors import InfraError

_SET_UP = "setting up"


def worker_for(
    order: Order,
    preparer: Preparer,
    report: Callable[[Event], None],
    cancelled: Callable[[], bool] = lambda: False,
) -> Worker:
    bundle = order.home.bundle(order.plan.id)
    return Worker(
        bundle, order.plan, order.lane.host, order.environment, preparer, report, cancelled
    )


class Run:
    def __init__(self, order: Order, display: Display) -> None:
        self.order = order
        self.display = display
        self.preparer = Preparer(order.environment, display.tell)
        self.bundle: Bundle | None = None  # once it has begun
        self.interrupted = False
        self._plan = order.plan
        self._running = ExitStack()

    def begin(self, attempt_ids: Collection[str]) -> None:
        """Validate the data, install the engine, and write the plan. Raises InputError."""
        order = self.order
        jobs = {attempt_id: order.jobs[attempt_id] for attempt_id in attempt_ids}
        self._look_before(jobs.values())
        due = []
        for attempt_id, job in jobs.items():
            prepared = self.preparer.prepare(
                job, lambda doing: self.display.show(Event(_SET_UP, doing))
            )
            due.append(
                Due(
                    id=attempt_id,
                    check=job.name,
                    lane=job.lane,
                    commit=prepared.commit,
                    config_hash=prepared.config_hash,
                )
            )
        self.display.forget(_SET_UP)
        self._plan = replace(order.plan, due=due)
        self.bundle = Bundle.create(order.home.bundles_folder, self._plan)
        self._running.enter_context(self.bundle.running())

    def _look_before(self, jobs: Collection[Job]) -> None:
        """Make the home, validate the data, and give the warnings."""
        order = self.order
        order.home.create()
        # A home that cannot be written is named now, and not after the engine's install.
        order.home.bundles_folder.mkdir(parents=True, exist_ok=True)
        warnings = [*order.warnings, *filter(None, [order.lane.note])]
        for job in jobs:
            with suppress(InfraError, OSError):  # these become the attempt's outcome
                warnings += load_inputs(job).notes
        for warning in dict.fromkeys(warnings):
            self.display.tell(f"warning: {warning}")

    def interrupt(self) -> None:
        """Workers in other processes stop once the bundle is no longer running."""
        self.interrupted = True
        self._running.close()

    def record_lost_worker(self, attempt_id: str) -> None:
        assert self.bundle is not None
        recorded = {attempt.id for attempt in self.bundle.attempts()}
        for missing in missing_attempts(self._plan, recorded):
            if missing.id == attempt_id and self.bundle.has_begun(attempt_id):
                cause = "the worker process was lost during this attempt"
                diagnosis = known_fault("unknown", cause)
                lost = replace(missing, outcome="infra", message=cause, diagnosis=diagnosis)
                self.bundle.append([replace(lost, started_at=now())])
                label = self.order.jobs[attempt_id].label
                self.display.show(Event(label, f"infra: {cause}", finished=True))

    def finish(self) -> Verdict:
        """Index what was recorded, and judge it."""
        self._running.close()
        recorded = (
            {attempt.id: attempt for attempt in self.bundle.attempts()} if self.bundle else {}
        )
        missing = {attempt.id: attempt for attempt in missing_attempts(self._plan, set(recorded))}
        attempts: list[Attempt] = [
            recorded.get(due.id) or missing[due.id] for due in self._plan.due
        ]
        attempts += [a for a in recorded.values() if a.id not in self.order.jobs]
        quarantine = load_quarantine(self.order.quarantine)
        with open_store(self.order.home) as store:
            excuses = {a.id: found for a in attempts if (found := excuse(quarantine, a, store))}
            for problem in store.problems:
                self.display.tell(f"warning: {problem}")
        return Verdict(
            lane=self.order.lane.name,
            attempts=attempts,
            excuses=excuses,
            interrupted=self.interrupted,
            note=self.order.lane.note,
            bundle=self.bundle.folder if self.bundle else None,
            places=place_options(self.order.matrix, self.order.home.folder),
        )


def carry_out(order: Order, run_jobs: Callable[[Run], None]) -> Verdict:
    """Run the order. Ctrl-C gives a verdict too, on what had finished."""
    with Display() as display:
        run = Run(order, display)
        try:
            run.begin(order.jobs)
            run_jobs(run)
        except KeyboardInterrupt:
            run.interrupt()
        return run.finish()
