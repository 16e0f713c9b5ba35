"""After a run: confirm each new failure, shrink it, bisect it, and check the culprit."""

import shlex
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from flaky_tracker.culprit_text import culprit_lines, led_by
from flaky_tracker.culprits import Culprit, culprits_among, script_text
from flaky_tracker.drafts import hunt_draft
from flaky_tracker.home import Home
from flaky_tracker.records import Attempt
from flaky_tracker.states.results import MetricShift
from harness.hunt.answers import answer_as_json, answer_lines
from harness.hunt.bisect import BisectRequest
from harness.hunt.bisect_metric import bisect_metric
from harness.hunt.builds.recipe import Recipe
from harness.hunt.core.asking import Site
from harness.hunt.core.repository import Repository
from harness.hunt.core.session import Answer, HuntOptions
from harness.hunt.core.storage import draft_path
from harness.hunt.core.target import Target, TargetOptions, tuned
from harness.hunt.history import resolve_recorded
from harness.hunt.night_shifts import unhunted_steps
from harness.hunt.night_steps import NightSteps, StepInterruptedError
from harness.hunt.novelty import NotHuntedError, clean_commits
from harness.matrix import Matrix
from harness.matrix.hunt_keys import HuntKeys
from harness.matrix.workplace import place_options
from harness.process.progress import Display
from harness.run.order import Order
from harness.run.verdict import Verdict
from nightowl_base.errors import InfraError, InputError
from nightowl_base.streams import write_line
from nightowl_base.textfile import write_atomically

_STEPS = ("repro", "shrink", "bisect", "crosscheck")
# An attempt, and the function that hunts from it and adds each answer to a list.
_Task = tuple[Attempt, Callable[[list[Answer]], None]]


@dataclass(frozen=True)
class Pursuit:
    """What became of one failure: the answer of each step, and why it stopped if it did."""

    failure: Attempt
    answers: Sequence[Answer]
    reason: str | None = None

    @property
    def culprit(self) -> Culprit | None:
        found = culprits_among(answer.hunt for answer in self.answers)
        return max(found, key=lambda culprit: bool(culprit.commits), default=None)

    def as_json(self, home: Home) -> dict[str, Any]:
        steps = {str(answer.hunt.kind): answer_as_json(answer, home) for answer in self.answers}
        return {
            "check": self.failure.check,
            "lane": self.failure.lane,
            "attempt": self.failure.id,
            "culprit": self.culprit,
            **{kind: steps.get(kind) for kind in _STEPS},
            "reason": self.reason,
        }

    def lines(self, home: Home) -> Iterator[str]:
        if self.answers:
            yield f"Hunt for {self.failure.check} on {self.failure.lane}:"
            yield from culprit_lines(self.culprit, home) if self.culprit else ()
            *earlier, last = (a for a in self.answers if a.hunt.kind != "crosscheck")
            yield from (f"{each.hunt.kind.capitalize()}: {each.hunt.sentence}" for each in earlier)
            yield from answer_lines(last, home)
        if self.reason:
            is_bisected = any(answer.hunt.kind == "bisect" for answer in self.answers)
            stopped = "was hunted no further" if is_bisected else "was not bisected"
            yield f"{self.failure.check} {stopped}: {self.reason}."

    def write_draft(self, home: Home) -> None:
        """Put the culprit and the script at the head of the draft of the hunt that found them."""
        culprit = self.culprit
        for hunt in (answer.hunt for answer in self.answers):
            if culprit and culprit.commits and culprit.hunt == hunt.id:
                draft = led_by(hunt_draft(hunt), culprit, script_text(home, culprit))
                write_atomically(draft_path(home, hunt), draft.as_markdown())


@dataclass(frozen=True)
class Venue:
    """Where a night's hunts run, and find what they need. None stands for the matrix's own."""

    site: Site = field(default_factory=Site)
    repository: Callable[[], Repository] | None = None
    recipe: Recipe | None = None
    history: Callable[[], Home] | None = None  # of the earlier nights
    max_seconds: float | None = None


def hunt_keys(matrix: Matrix) -> HuntKeys:
    if matrix.settings.hunt is None:
        cause = "--hunt needs the engine's repository; add `hunt: {repo: PATH}`"
        raise InputError(cause, matrix.path)
    return matrix.settings.hunt


def repository_of(matrix: Matrix) -> Repository:
    return Repository.at(matrix.folder / Path(hunt_keys(matrix).repo).expanduser())


class NightHunt:
    def __init__(
        self,
        matrix: Matrix,
        order: Order,
        workers: int | None,
        display: Display,
        venue: Venue | None = None,
    ) -> None:
        self._matrix = matrix
        self._keys = hunt_keys(matrix)
        self._order = order
        self._workers = workers
        self._display = display
        self._venue = venue or Venue()
        seconds = min(self._keys.max_seconds, self._venue.max_seconds or self._keys.max_seconds)
        self._deadline = time.monotonic() + seconds

    def pursue(self, verdict: Verdict) -> Iterator[Pursuit]:
        """Pursue each failed check, then each number that moved. Nothing here changes the verdict.

        A check that fails in one way on several lanes is pursued on the first.
        """
        failed = [
            a for a in verdict.attempts if a.outcome == "failed" and not verdict.is_excused(a)
        ]
        first = {(a.check, a.lane): a for a in reversed(failed) if a.id in self._order.jobs}
        due = {(a.check, a.diagnosis and a.diagnosis.signature): a for a in first.values()}
        failures: list[_Task] = [(a, partial(self._pursue, a)) for a in reversed(due.values())]
        for failure, carry_on in chain(failures, self._steps_in_numbers(verdict)):
            answers: list[Answer] = []
            try:
                carry_on(answers)
                Pursuit(failure, answers).write_draft(self._order.home)
            except StepInterruptedError:
                yield Pursuit(failure, answers)
                return
            except (NotHuntedError, InputError, InfraError, OSError) as error:
                yield Pursuit(failure, answers, str(error))
            else:
                yield Pursuit(failure, answers)

    def _steps_in_numbers(self, verdict: Verdict) -> Iterator[_Task]:
        order = self._order
        tonight = [attempt for attempt in verdict.attempts if attempt.id in order.jobs]
        history = self._venue.history or (lambda: order.home)
        try:
            for shift, attempt in unhunted_steps(tonight, history, order.plan.branch):
                yield attempt, partial(self._pursue_step, shift, attempt)
        except (InputError, InfraError, OSError) as error:
            self._display.tell(f"warning: no steps in numbers were sought: {error}")

    def _pursue_step(self, shift: MetricShift, attempt: Attempt, answers: list[Answer]) -> None:
        repo, target, recipe = self._set_up(attempt)
        good, bad = (resolve_recorded(repo, end) for end in (shift.last_before, shift.first_after))
        if good is None or bad is None:
            raise NotHuntedError(f"{repo.top} lacks the commits between which {shift.metric} moved")
        self._display.tell(f"Hunting {shift.check}: bisecting the step in {shift.metric}.")
        call = ["bisect", "--metric", shift.metric, "--good", good, "--bad", bad, shift.check]
        # One run at a time, since they would slow each other.
        options = replace(self._options(target, call, self._keys.max_runs, 1), workers=1)
        request = BisectRequest(good, bad, recipe, suspects=self._keys.suspect)
        target = replace(target, job=replace(target.job, commit_names=()))
        answers.append(bisect_metric(target, repo, request, shift.metric, options, self._display))
        if answers[-1].hunt.status == "interrupted":
            raise StepInterruptedError

    def _set_up(self, attempt: Attempt) -> tuple[Repository, Target, Recipe]:
        order, keys, venue = self._order, self._keys, self._venue
        repo = venue.repository() if venue.repository else repository_of(self._matrix)
        job = tuned(order.jobs[attempt.id], TargetOptions())
        target = Target(job, replace(order.lane, name=job.lane), order.plan.branch)
        return repo, target, venue.recipe or Recipe(keys.build, keys.build_from)

    def _pursue(self, failure: Attempt, answers: list[Answer]) -> None:
        order, keys, venue = self._order, self._keys, self._venue
        repo, target, recipe = self._set_up(failure)
        if (bad := resolve_recorded(repo, failure.commit)) is None:
            raise NotHuntedError(
                f'{repo.top} has no commit "{failure.commit}"; fetch, or use --commit'
            )
        history = venue.history() if venue.history else order.home
        clean = clean_commits(failure, target.job, history, order.plan.created_at, repo, bad)
        steps = NightSteps(failure, target, keys, self._options, self._display, answers)
        steps.carry_out(repo, recipe, clean, bad)

    def _options(
        self, target: Target, call: list[str], max_runs: int | None, share: float
    ) -> HuntOptions:
        if (seconds := self._deadline - time.monotonic()) <= 0:
            raise NotHuntedError("the night's time for hunts is spent")
        home = self._order.home
        places = place_options(self._matrix.path, home.folder)
        line = shlex.join(["nightowl", *call, *places, "--lane", target.job.lane])
        options = HuntOptions(home, line, line, 1, max_runs, seconds * share, resume=False)
        asked = TargetOptions(matrix=self._matrix.path)
        return self._venue.site.arrange(options, target, asked, self._workers)


class NightHunts:
    """`run --hunt`: hunt a run's new failures, and say what came of each."""

    def __init__(
        self,
        matrix: Matrix,
        order: Order,
        workers: int | None,
        *,
        was_asked: bool,
        venue: Venue | None = None,
    ) -> None:
        """Asked for by name, a wrong repository is refused at once. A nightly runs all the same."""
        if was_asked:
            repository_of(matrix)
        self.interrupted = False
        self._matrix = matrix
        self._order = order
        self._workers = workers
        self._venue = venue

    def run(self, verdict: Verdict, as_json: bool) -> list[dict[str, Any]]:
        pursuits: list[Pursuit] = []
        try:
            with Display() as display:
                hunt = NightHunt(self._matrix, self._order, self._workers, display, self._venue)
                pursuits.extend(() if verdict.interrupted else hunt.pursue(verdict))
        except KeyboardInterrupt:
            self.interrupted = True
        for pursuit in pursuits:
            self.interrupted |= any(a.hunt.status == "interrupted" for a in pursuit.answers)
            if not as_json:
                write_line(sys.stdout, "\n".join(["", *pursuit.lines(self._order.home)]))
        return [pursuit.as_json(self._order.home) for pursuit in pursuits]
