"""Let a gate that has no baseline judge a bisection's runs by the good end."""

from collections.abc import Sequence
from dataclasses import replace as with_fields

from msgspec.structs import replace

from evals.gates.measurement import Measurement
from evals.gates.speed import FEWEST_STARTS
from flaky_tracker.hunts import Hunt
from flaky_tracker.records import Attempt
from harness.baselines.accept import make_baseline
from harness.baselines.files import write_baseline
from harness.baselines.measurements import read_measurement
from harness.hunt.builds.commits import Builds
from harness.hunt.core.session import Answer, Question, Session
from harness.matrix.job import Job
from nightowl_base.wording import counted, short

REFERENCE_VARIABLE = "NIGHTOWL_REFERENCE_RUN"
# By kind: as few as show the noise between reruns that the gate allows for.
_RUNS = {"gsm8k": 1, "lm_eval": 1, "logprobs": 2, "throughput": FEWEST_STARTS}
_MOST_MISSES = 2


def with_reference(question: Question, session: Session, builds: Builds, good: str) -> Question:
    job = session.target.job
    is_due = job.check.kind in _RUNS and not (job.baseline and job.baseline.exists())
    return _Referenced(question, session, builds, good) if is_due else question


class _Referenced:
    """Runs the good end first, and gives every later run those attempts as its baseline."""

    def __init__(self, question: Question, session: Session, builds: Builds, good: str) -> None:
        self._question = question
        self._bundle = session.bundle
        self._builds = builds
        self._good = good
        self._wanted = _RUNS[session.target.job.check.kind]
        self._samples: list[tuple[Attempt, Measurement | None]] = []
        self._misses = 0
        self._path = session.bundle.folder / "baseline.json"

    def note(self, attempt: Attempt) -> None:
        if REFERENCE_VARIABLE not in attempt.environment:
            self._question.note(attempt)
        elif attempt.outcome in ("passed", "skipped") and (
            measurement := read_measurement(attempt, self._bundle)
        ):
            self._samples.append((attempt, measurement))
            write_baseline(self._path, make_baseline(self._samples, allow_failed=False))
        else:
            self._misses += 1

    def next_job(self, pending: Sequence[Job]) -> Job | None:
        is_due = len(self._samples) < self._wanted and self._misses < _MOST_MISSES
        if is_due and (job := self._builds.job_at(self._good)):
            marked = {**job.environment, REFERENCE_VARIABLE: "1"}
            return None if pending else with_fields(job, environment=marked, fresh_engine=True)
        job = self._question.next_job(pending)
        return with_fields(job, baseline=self._path) if job and self._samples else job

    def status(self) -> str:
        return self._question.status()

    def answer(self, hunt: Hunt) -> Answer:
        runs = f"{counted(len(self._samples), 'run')} of {short(self._good)}"
        how = (
            f"{runs} served as one"
            if self._samples
            else "the good commit gave no measurement to use as one"
        )
        note = f"The check has no baseline, and {how}."
        return self._question.answer(replace(hunt, notes=[*hunt.notes, note]))
