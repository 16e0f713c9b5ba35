"""`shrink` as a hunt's question: it turns trials into jobs, and attempts into results."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from evals.client import Client, RequestError
from flaky_tracker.hunts import Hunt
from flaky_tracker.records import Attempt
from harness.checks.replay import TrialReplayCheck, trace_keys
from harness.hunt.core.fast_starts import wants_cold_starts
from harness.hunt.core.session import Answer
from harness.hunt.shrinking.chase import Chase
from harness.hunt.shrinking.procedure import BEFORE, Procedure
from harness.hunt.shrinking.trial import Trial
from harness.matrix.job import Job
from nightowl_base.errors import InfraError
from nightowl_base.textfile import write_atomically
from nightowl_base.wording import counted

_UNJUDGED_IN_A_ROW = 3
_COMEBACK_SECONDS = 60  # for a supervisor to start someone else's server again


class ShrinkQuestion:
    def __init__(
        self,
        procedure: Procedure,
        chase: Chase,
        job: Job,
        folder: Path,
        conclude: Callable[[Hunt, "ShrinkQuestion"], Answer],
        commit: str | None = None,
    ) -> None:
        """`job` replays some trace on the right server. Trials are written to `folder`.

        `commit` is the engine's. Runs of another build, from before a resume, are no evidence.
        """
        self.procedure, self.chase, self.job = procedure, chase, job
        self.runs: list[tuple[Trial, Attempt, bool]] = []  # and whether each showed the fault
        self.unjudged: list[Attempt] = []
        self._folder, self._conclude, self._commit = folder, conclude, commit
        self._search = procedure.run()
        self._batch: list[Trial] = next(self._search)
        self._waiting: defaultdict[str, deque[tuple[Attempt, bool]]] = defaultdict(deque)
        self._streak: int | None = None  # of unjudged runs; those before a resume do not count
        self._may_be_down = False

    @property
    def is_over(self) -> bool:
        return not self._batch

    def note(self, attempt: Attempt) -> None:
        if self._commit not in (None, attempt.commit):
            return
        if attempt.outcome not in ("passed", "failed"):
            self.unjudged.append(attempt)
            self._streak = None if self._streak is None else self._streak + 1
            return
        self._streak = self._streak and 0
        self._may_be_down = attempt.outcome == "failed" and self._streak is not None
        key = Path(attempt.config.get("trace", "")).stem
        self._waiting[key].append((attempt, self.chase.is_shown_by(attempt)))
        while self._batch and not self._lacking([]):
            runs = [(trial, *self._waiting[trial.key].popleft()) for trial in self._batch]
            self.runs += runs
            for _, each, _ in runs:
                self.procedure.cost.note(each.timings)
            try:
                self._batch = self._search.send([failed for _, _, failed in runs])
            except StopIteration:
                self._batch = []

    def next_job(self, pending: Sequence[Job]) -> Job | None:
        self._streak = self._streak or 0
        if self._streak >= _UNJUDGED_IN_A_ROW:
            raise InfraError(f"{self._streak} runs in a row were not judged: {self._last_reason}")
        lacking = self._lacking([Path(job.config()["trace"]).stem for job in pending])
        if not lacking:
            return None
        if self.job.engine.url and self._may_be_down:
            _await_server(self.job.engine.url)
            self._may_be_down = False
        path = self._folder / f"{lacking[0].key}.json"
        if not path.exists():
            self._folder.mkdir(exist_ok=True)
            write_atomically(path, lacking[0].content)
        job = job_of_trial(self.job, lacking[0], path)
        if lacking[0].stage == BEFORE:  # a server that cannot judge even the whole trace is named
            return job
        return replace(job, check=TrialReplayCheck.model_validate(dict(job.check)))

    def status(self) -> str:
        if not self._batch:
            return "done"
        trial = self._batch[0]
        return f"{trial.stage}, with {counted(len(trial.trace.requests), 'request')}"

    def answer(self, hunt: Hunt) -> Answer:
        return self._conclude(hunt, self)

    @property
    def _last_reason(self) -> str:
        return self.unjudged[-1].message

    def _lacking(self, pending: list[str]) -> list[Trial]:
        """The trials of the batch that have neither a result nor a run under way."""
        covered = {t.key: len(self._waiting[t.key]) + pending.count(t.key) for t in self._batch}
        lacking = []
        for trial in self._batch:
            covered[trial.key] -= 1
            lacking += [trial] if covered[trial.key] < 0 else []
        return lacking


def job_of_trial(job: Job, trial: Trial, path: Path) -> Job:
    """The job that plays the trial, whose trace is at `path`."""
    job = replace(job, check=job.check.model_copy(update=trace_keys(path, trial.trace)))
    return replace(
        trial.switch.applied_to(job) if trial.switch else job,
        fresh_engine=trial.start != "warm" or trial.trace.controls_the_server,
        fast_start=trial.start != "cold" and not wants_cold_starts(),
    )


def _await_server(url: str) -> None:
    deadline = time.monotonic() + _COMEBACK_SECONDS
    while time.monotonic() < deadline:
        try:
            Client(url, "").request("GET", "/health", timeout=10)
        except RequestError as error:
            if (error.http_status or 500) >= 500:
                time.sleep(0.2)
                continue
        return
    raise InfraError(
        f"the server at {url} died, and was not back within {_COMEBACK_SECONDS} s; start it in a "
        "loop and resume, or leave --url out so that Nightowl starts it"
    )
