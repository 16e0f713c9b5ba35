"""Check a culprit that a shrunk trace has found, with the workload that failed in the first place.

Shrinking may have found another way to the same crash, and so another commit.
"""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from flaky_tracker.hunts import Commit, Hunt
from flaky_tracker.records import Attempt
from harness.hunt.builds.commits import Builds, open_builds, question_over
from harness.hunt.builds.recipe import Recipe
from harness.hunt.core.repository import Repository
from harness.hunt.core.session import Answer, HuntOptions, open_session
from harness.hunt.core.target import Target
from harness.hunt.evidence import HuntEvidence, Lead
from harness.matrix.job import Job
from harness.process.progress import Display
from nightowl_base.counts import Counts
from nightowl_base.wording import counted, short

# The commit before is run as often as the culprit needed to fail, and at least so often.
_FEWEST_RUNS_BEFORE = 3


class Crosscheck:
    def __init__(self, commits: Sequence[Commit], builds: Builds, failure: Attempt) -> None:
        self._commits = commits
        self._before, self._culprit = (commit.commit for commit in commits)
        self._builds = builds
        self._evidence = HuntEvidence()
        self._lead = Lead("the recorded failure", failure.diagnosis)

    def note(self, attempt: Attempt) -> None:
        self._evidence.add(attempt.commit, attempt)

    def next_job(self, pending: Sequence[Job]) -> Job | None:
        before, at = self._counts()
        if self._verdict() != "inconclusive" or self._evidence.unjudgeable(self._lead):
            return None
        if at.failures and before.attempts + len(pending) >= _needed_before(at):
            return None
        return self._builds.job_at(self._before if at.failures else self._culprit)

    def status(self) -> str:
        before, at = self._counts()
        return (
            f"failed {at.failures} of {counted(at.attempts, 'run')} at {short(self._culprit)}, "
            f"and {before.failures} of {before.attempts} at the commit before"
        )

    def answer(self, hunt: Hunt) -> Answer:
        verdict, fault, counts = self._verdict(), self._lead.example, self._counts()
        meaning = {"confirmed": "agrees", "refuted": "clears the commit"}.get(verdict, "cannot say")
        hunt = replace(
            hunt,
            verdict=verdict,
            sentence=f"The original workload {meaning}: it {self.status()}.",
            signature=fault and fault.signature,
            title=fault and fault.title,
            blamed=[self._culprit],
            commits=[
                replace(commit, runs=found.attempts, failures=found.failures)
                for commit, found in zip(self._commits, counts, strict=True)
            ],
        )
        return Answer(hunt, {"commit": self._culprit, "before": counts[0], "after": counts[1]})

    def _verdict(self) -> str:
        before, at = self._counts()
        if before.failures:
            return "refuted"
        is_confirmed = at.failures and before.attempts >= _needed_before(at)
        return "confirmed" if is_confirmed else "inconclusive"

    def _counts(self) -> tuple[Counts, Counts]:
        count = partial(self._evidence.counts, lead=self._lead)
        return count(self._before), count(self._culprit)


def _needed_before(at_culprit: Counts) -> int:
    return max(_FEWEST_RUNS_BEFORE, at_culprit.attempts)


def crosscheck(
    target: Target,
    repo: Repository,
    culprit: str,
    recipe: Recipe,
    failure: Attempt,
    options: HuntOptions,
    display: Display,
) -> Answer:
    ends = repo.resolve(f"{culprit}^", "the culprit's parent"), culprit
    asked = question_over(repo, ends, recipe, target.job)
    with (
        open_session("crosscheck", target, options, display, asked, repo.top) as session,
        open_builds(session, repo, recipe, ends) as builds,
    ):
        session.save(trigger=failure.id)
        subjects = repo.subjects(ends)
        commits = [Commit(commit=commit, subject=subjects[commit]) for commit in ends]
        anew = partial(Crosscheck, commits, builds, failure)
        return session.pursue(anew(), anew=anew)
