"""A hunt from its first run to its stored answer, whatever it asks."""

import math
import shlex
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from msgspec.structs import replace

from flaky_tracker.diagnosis import check_user_rules
from flaky_tracker.home import Home
from flaky_tracker.hunts import Hunt, Kind, save_hunt
from flaky_tracker.records import Attempt, now
from harness.attempt.cases import is_case
from harness.attempt.preparation import Prepared, Preparer
from harness.attempt.provenance import inherited_environment, recorded_environment
from harness.attempt.worker import Worker
from harness.hunt.core.fast_starts import FastStarts, was_forked
from harness.hunt.core.footing import WHAT_SHIFTS, footing_of, has_shifted
from harness.hunt.core.runner import Runner, ThreadRunner
from harness.hunt.core.storage import (
    begin_hunt,
    discard,
    faults_among,
    unfinished_hunt,
    write_draft,
)
from harness.hunt.core.target import Target
from harness.matrix.job import Job, digest
from harness.process.progress import Display, Event
from nightowl_base.errors import InfraError
from nightowl_base.git import without_redirections
from nightowl_base.wording import counted

# Between two lines of live counts, so that quick attempts do not flood a log.
_STATUS_SECONDS = 2.0


class Elsewhere(Protocol):
    """Other hosts, on which a hunt's runs may outlive the process that began them."""

    def has_runs_of(self, question: str) -> bool: ...

    def runner(self, session: "Session") -> Runner: ...


@dataclass(frozen=True)
class HuntOptions:
    home: Home
    command: str  # the shell line that asks this question
    resume_command: str
    workers: int = 1
    max_runs: int | None = None  # None: as many as the question asks for
    max_seconds: float | None = None  # after which no further run is begun
    resume: bool = True  # continue the same question's hunt, if it stopped short
    elsewhere: Elsewhere | None = None  # None: the runs are made on this host
    branch: str | None = None  # to record, in place of the CI job's
    environment: Mapping[str, str] = field(default_factory=dict)  # added to every run's


@dataclass(frozen=True)
class Answer:
    hunt: Hunt
    details: dict[str, Any] = field(default_factory=dict)  # what `--json` adds for this kind


class Question(Protocol):
    """One kind of hunt. It keeps nothing that the attempts would not tell it again."""

    def note(self, attempt: Attempt) -> None: ...

    def next_job(self, pending: Sequence[Job]) -> Job | None:
        """None while the pending runs are all that is needed; with none pending, it is over."""

    def status(self) -> str: ...

    def answer(self, hunt: Hunt) -> Answer:
        """The hunt with its verdict on what has been noted, be that enough or not."""


class Session:
    """Made by `open_session`."""

    def __init__(self, hunt: Hunt, target: Target, options: HuntOptions, display: Display) -> None:
        self.hunt = hunt
        self.target = target
        self.options = options
        self.display = display
        self.bundle = options.home.bundle(hunt.id)
        self.environment = {**inherited_environment(), **options.environment}
        if hunt.repo:
            self.environment = without_redirections(self.environment)
        self._preparer = Preparer(self.environment, display.tell)
        self._deadline = time.monotonic() + (options.max_seconds or math.inf)
        self._noted: dict[str, Attempt] = {}
        self._forks = FastStarts()
        self._status_due = time.monotonic() + _STATUS_SECONDS

    def prepare(self, job: Job) -> Prepared:
        """Load the job's data and find its engine. Raises now what would spoil every run."""
        with self.activity("setting up") as progress:
            prepared = self._preparer.prepare(job, progress)
        if prepared.obstacle:
            raise prepared.obstacle
        return prepared

    @contextmanager
    def activity(self, label: str) -> Iterator[Callable[[str], None]]:
        try:
            yield lambda doing: self.display.show(Event(label, doing))
        finally:
            self.display.forget(label)

    def save(self, **changes: Any) -> None:
        self.hunt = replace(self.hunt, updated_at=now(), **changes)
        save_hunt(self.options.home, self.hunt)

    def count_build(self) -> None:
        self.hunt = replace(self.hunt, builds=self.hunt.builds + 1)
        if self.has_begun:
            self.save()

    @property
    def has_begun(self) -> bool:
        """Whether it has been saved."""
        return self.hunt.updated_at > self.hunt.started_at

    def pursue(
        self, question: Question, ahead: int = 1, anew: Callable[[], Question] | None = None
    ) -> Answer:
        """Run what the question asks for, and store its answer. Ctrl-C gives an answer too.

        `ahead` jobs per worker are submitted, for a question whose runs do not depend on results.
        With `anew`, engines are forked; if none shows the fault, `anew()` is asked with cold ones.
        """
        self._catch_up(question)
        if self._noted:
            self.display.tell(f"Resuming {self.hunt.id} after {counted(len(self._noted), 'run')}.")
        # The tables of an earlier answer would only make each further line of the file long.
        self.hunt = replace(self.hunt, verdict=None, sentence="", commits=[], findings=[], rows=[])
        self.save(status="running", resume=self.options.resume_command)
        elsewhere, width = self.options.elsewhere, self.options.workers * ahead
        if anew and not elsewhere:
            self._forks.begin(self._deadline)
        try:
            with (
                closing(self._forks.servers),
                closing(elsewhere.runner(self) if elsewhere else self._threads()) as running,
            ):
                self._drive(question, running, width)
                if cold := self._without_unproven_forks(question, anew):
                    self._drive(question := cold, running, width)
        except KeyboardInterrupt:
            question = self._without_unproven_forks(question, anew) or question
            return self._conclude(question, interrupted=True)
        except (InfraError, OSError):
            question = self._without_unproven_forks(question, anew) or question
            self.display.tell(f"Resume: {self._conclude(question, interrupted=True).hunt.resume}")
            raise
        return self._conclude(question, interrupted=False)

    def _without_unproven_forks(
        self, question: Question, anew: Callable[[], Question] | None
    ) -> Question | None:
        """Ask the question again without the forked attempts, unless one showed the fault."""
        self._catch_up(question)
        if anew is None or not any(map(was_forked, self._noted.values())):
            return None
        so_far = question.answer(self._so_far()).hunt
        if not (note := self._forks.end_if_unproven(self._noted.values(), so_far)):
            return None
        self.display.tell(note)
        self._noted, self.hunt = {}, replace(self.hunt, notes=[*self.hunt.notes, note])
        self._catch_up(question := anew())
        return question

    def _drive(self, question: Question, runner: Runner, width: int) -> None:
        pending: deque[Job] = deque()
        for _ in range(runner.inherited):
            self._note(question, runner.take())
        while True:
            while len(pending) < width and self._may_begin(len(pending)):
                if self._forks.have_had_their_time(self._noted.values()):
                    break
                if (job := question.next_job(pending)) is None:
                    break
                runner.submit(self._forks.applied_to(job))
                pending.append(job)
            # Begun runs are always awaited: to cut them off would keep the quick crashes only.
            if not pending:
                return
            self._note(question, runner.take())
            pending.popleft()

    def _note(self, question: Question, attempt: Attempt) -> None:
        self._noted[attempt.id] = attempt
        question.note(attempt)
        if time.monotonic() >= self._status_due:
            self._status_due = time.monotonic() + _STATUS_SECONDS
            self.display.show(Event(self.hunt.kind, question.status()))

    def _may_begin(self, pending: int) -> bool:
        within_runs = len(self._noted) + pending < (self.options.max_runs or math.inf)
        return within_runs and time.monotonic() < self._deadline

    def _so_far(self) -> Hunt:
        attempts = list(self._noted.values())
        runs = len(attempts) + len(self._forks.set_aside)
        return replace(self.hunt, runs=runs, faults=faults_among(attempts))

    def _catch_up(self, question: Question) -> None:
        for attempt in sorted(self.bundle.attempts(), key=lambda attempt: attempt.started_at):
            # The cases of one run share its luck, so only the run is evidence.
            is_evidence = not is_case(attempt) and attempt.id not in self._forks.set_aside
            if is_evidence and attempt.id not in self._noted:
                self._noted[attempt.id] = attempt
                question.note(attempt)

    def _threads(self) -> Runner:
        plan, host = self.bundle.plan(), self.target.lane.host
        shared = (self.bundle, plan, host, self.environment, self._preparer, self._report)
        return ThreadRunner(
            self.options.workers, lambda: Worker(*shared, fork_servers=self._forks.servers)
        )

    def _report(self, event: Event) -> None:
        """An engine's phases are worth showing; that a command runs, or has ended, is not."""
        if event.finished:
            self.display.forget(event.label)
        elif event.phase != "running" or self.target.job.server:
            self.display.show(event)

    def _conclude(self, question: Question, *, interrupted: bool) -> Answer:
        self.display.forget(self.hunt.kind)
        self._catch_up(question)
        answer = question.answer(self._so_far())
        self.hunt = answer.hunt
        if interrupted:
            self.save(status="interrupted")
        elif self.hunt.verdict != "inconclusive" or self._may_begin(0):
            self.save(status="finished", resume=None)
        elif time.monotonic() >= self._deadline:
            self.save(status="finished")
        else:
            self.save(status="finished", resume=self._with_budget(2 * len(self._noted)))
        write_draft(self.options.home, self.hunt)
        return Answer(self.hunt, answer.details)

    def _with_budget(self, runs: int) -> str:
        """Of two options with one name, the last counts."""
        words = shlex.split(self.options.resume_command)
        end = words.index("--") if "--" in words else len(words)
        return shlex.join([*words[:end], "--max-runs", str(runs), *words[end:]])


@contextmanager
def open_session(
    kind: Kind,
    target: Target,
    options: HuntOptions,
    display: Display,
    asked: Mapping[str, object],
    repo: Path | None = None,
) -> Iterator[Session]:
    """Begin a hunt, or take up the one that asked the same. `asked` is all that, besides the
    target, decides what a run means.
    """
    check_user_rules()
    job, environment = target.job, inherited_environment()
    question = digest(
        [
            [kind, job.name, job.lane, str(job.folder), job.config(), job.fresh_engine],
            [recorded_environment(environment, environment), dict(asked)],
        ]
    )
    # A repro resumes only when asked to, or to pick up runs that have outlived their submitter.
    has_runs = kind == "repro" and options.elsewhere and options.elsewhere.has_runs_of(question)
    home, may_resume = options.home, options.resume or has_runs
    hunt = unfinished_hunt(home, kind, question, options.max_runs) if may_resume else None
    footing = footing_of(job, in_checkout=repo is not None)
    if hunt and has_shifted(hunt, footing, job):
        display.tell(f"{hunt.id} is not resumed: {WHAT_SHIFTS} changed since it began.")
        hunt = None
    if hunt is None:
        hunt = begin_hunt(home, kind, question, target, options.command, repo, options.branch)
    hunt = replace(hunt, command=options.command, max_runs=options.max_runs, notes=[*target.notes])
    hunt = replace(hunt, footing=footing)
    session = Session(hunt, target, options, display)
    with ExitStack() as cleanup:
        cleanup.callback(lambda: None if session.has_begun else discard(session.bundle))
        cleanup.enter_context(session.bundle.running())
        try:
            yield session
        except KeyboardInterrupt:  # before the first run, as during the first build
            display.tell(f"Interrupted. Resume: {options.resume_command}")
            raise
