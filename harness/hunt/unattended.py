"""After a run: confirm each new failure, and bisect it from the last good commit."""

import shlex
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flaky_tracker.home import Home
from flaky_tracker.hunts import Hunt, load_hunts
from flaky_tracker.records import Attempt
from harness.hunt.answers import answer_as_json, answer_lines
from harness.hunt.bisect import BisectRequest, bisect
from harness.hunt.builds.recipe import Recipe
from harness.hunt.core.repository import Repository
from harness.hunt.core.session import Answer, HuntOptions
from harness.hunt.core.target import Target, TargetOptions, tuned
from harness.hunt.evidence import could_be_same
from harness.hunt.history import recorded_attempts, resolve_recorded
from harness.hunt.repro import Goal, repro
from harness.matrix import Matrix
from harness.matrix.hunt_keys import HuntKeys
from harness.process.progress import Display
from harness.run.order import Order
from harness.run.verdict import Verdict
from nightowl_base.errors import InfraError, InputError
from nightowl_base.intervals import attempts_to_see
from nightowl_base.streams import write_line

# Enough for a rough rate, which says how far back a commit can be taken for good.
_CONFIRMING_FAILURES = 2
# Of a failure's budget; the bisection gets the rest.
_CONFIRMING_SHARE = 0.25
# Of a fault that no hunt has measured.
_USUAL_RATE = 0.1


class NotHuntedError(Exception):
    """Why this failure is left alone."""


@dataclass(frozen=True)
class Pursuit:
    """What became of one failure: the confirmation, the bisection, or why it stopped."""

    failure: Attempt
    answers: Sequence[Answer]
    reason: str | None = None

    def as_json(self, home: Home) -> dict[str, Any]:
        steps = {answer.hunt.kind: answer_as_json(answer, home) for answer in self.answers}
        return {
            "check": self.failure.check,
            "attempt": self.failure.id,
            "repro": steps.get("repro"),
            "bisect": steps.get("bisect"),
            "reason": self.reason,
        }

    def lines(self, home: Home) -> Iterator[str]:
        if self.answers:
            yield f"Hunt for {self.failure.check}:"
            yield from (f"Confirmed: {earlier.hunt.sentence}" for earlier in self.answers[:-1])
            yield from answer_lines(self.answers[-1], home)
        if self.reason:
            yield f"{self.failure.check} was not bisected: {self.reason}."


def hunt_keys(matrix: Matrix) -> HuntKeys:
    if matrix.settings.hunt is None:
        cause = "--hunt needs the engine's repository; add `hunt: {repo: PATH}`"
        raise InputError(cause, matrix.path)
    return matrix.settings.hunt


def repository_of(matrix: Matrix) -> Repository:
    return Repository.at(matrix.folder / Path(hunt_keys(matrix).repo).expanduser())


class NightHunt:
    def __init__(self, matrix: Matrix, order: Order, workers: int, display: Display) -> None:
        self._matrix = matrix
        self._keys = hunt_keys(matrix)
        self._order = order
        self._workers = workers
        self._display = display
        self._deadline = time.monotonic() + self._keys.max_seconds

    def pursue(self, verdict: Verdict) -> Iterator[Pursuit]:
        """One pursuit for each check that failed. Nothing that goes wrong changes the verdict."""
        failed = [
            a for a in verdict.attempts if a.outcome == "failed" and not verdict.is_excused(a)
        ]
        due = {a.check: a for a in reversed(failed) if a.id in self._order.jobs}
        for failure in reversed(due.values()):
            answers: list[Answer] = []
            try:
                self._pursue(failure, answers)
            except (NotHuntedError, InputError, InfraError, OSError) as error:
                yield Pursuit(failure, answers, str(error))
            else:
                yield Pursuit(failure, answers)
            if answers and answers[-1].hunt.status == "interrupted":
                return

    def _pursue(self, failure: Attempt, answers: list[Answer]) -> None:
        repo, keys = repository_of(self._matrix), self._keys
        job = tuned(self._order.jobs[failure.id], TargetOptions())
        target = Target(job, self._order.lane, self._order.plan.branch)
        if (bad := resolve_recorded(repo, failure.commit)) is None:
            raise NotHuntedError(
                f'{repo.top} has no commit "{failure.commit}"; fetch, or use --commit'
            )
        clean = self._clean_commits(failure, repo, bad, target)
        self._display.tell(f"Hunting {failure.check}: confirming the failure.")
        tries = max(1, int(keys.max_runs * _CONFIRMING_SHARE))
        call = ["repro", "--attempt", failure.id, "-n", str(tries)]
        goal, options = Goal(tries, _CONFIRMING_FAILURES), self._options(call, None)
        answers.append(confirmed := repro(target, goal, options, self._display, failure))
        if confirmed.hunt.status == "interrupted":
            return
        if not confirmed.details["failures"]:
            raise NotHuntedError("it did not fail again")
        good = _last_good(clean, confirmed.details["rate"], bad)
        self._display.tell(f"Hunting {failure.check}: bisecting {good[:12]}..{bad[:12]}.")
        recipe = Recipe(keys.build, keys.build_from)
        request = BisectRequest(
            good, bad, recipe, suspects=keys.suspect, trigger=failure, rerun_good=True
        )
        call = ["bisect", "--good", good, "--bad", bad, failure.check]
        options = self._options(call, max(1, keys.max_runs - confirmed.hunt.runs))
        answers.append(bisect(target, repo, request, options, self._display))

    def _clean_commits(
        self, failure: Attempt, repo: Repository, bad: str, target: Target
    ) -> list[tuple[str, int]]:
        """Ancestors with their passes, latest run first. Raises unless the failure is new."""
        home = self._order.home
        attempts = recorded_attempts(home, target.job, self._order.plan.created_at)
        sightings = {attempt.id for attempt in attempts if _is_alike(attempt, failure)}
        done = [hunt for hunt in load_hunts(home, "bisect")[0] if hunt.trigger in sightings]
        healed_after = attempts_to_see(_rate_found(done[-1]) if done else _USUAL_RATE)
        passes: Counter[str] = Counter()
        for attempt in reversed(attempts):
            if attempt.outcome == "passed":
                passes[attempt.commit] += 1
            elif attempt.id in sightings:
                if passes.total() >= healed_after:
                    break  # it had gone, and has come back
                if done:
                    raise NotHuntedError(f"it is not new; see the hunt {done[-1].id}")
                passes.clear()
        resolved = ((resolve_recorded(repo, name), count) for name, count in passes.items())
        clean = [(commit, n) for commit, n in resolved if commit and repo.is_ancestor(commit, bad)]
        if not clean:
            raise NotHuntedError("no earlier commit is known to be free of it")
        return clean

    def _options(self, call: list[str], max_runs: int | None) -> HuntOptions:
        if (seconds := self._deadline - time.monotonic()) <= 0:
            raise NotHuntedError("the night's time for hunts is spent")
        home = self._order.home
        places = ["--matrix", str(self._matrix.path), "--home", str(home.folder)]
        line = shlex.join(["nightowl", *call, *places, "--lane", self._order.lane.name])
        return HuntOptions(home, line, line, self._workers, max_runs, seconds, resume=False)


def _is_alike(attempt: Attempt, failure: Attempt) -> bool:
    one, other = attempt.diagnosis, failure.diagnosis
    return one is not None and other is not None and could_be_same(one, other)


def _rate_found(hunt: Hunt) -> float:
    """Over the commits at which the fault showed."""
    failing = [commit for commit in hunt.commits if commit.failures]
    runs = sum(commit.runs for commit in failing)
    return sum(commit.failures for commit in failing) / runs if runs else _USUAL_RATE


def _last_good(clean: Sequence[tuple[str, int]], rate: float, bad: str) -> str:
    """The latest commit with so many passes from it on that a fault of this rate would have shown.

    A rare fault lets the commit before the failure pass by luck.
    """
    earlier = [(commit, passes) for commit, passes in clean if commit != bad]
    if not earlier:
        raise NotHuntedError("only this very commit has passed, so it is flaky or the host changed")
    needed = attempts_to_see(rate)
    for commit, passes in earlier:
        needed -= passes
        if needed <= 0:
            return commit
    return earlier[-1][0]


class NightHunts:
    """`run --hunt`: hunt a run's new failures, and say what came of each."""

    def __init__(self, matrix: Matrix, order: Order, workers: int, *, was_asked: bool) -> None:
        """Asked for by name, a wrong repository is refused at once. A nightly runs all the same."""
        if was_asked:
            repository_of(matrix)
        self.interrupted = False
        self._matrix = matrix
        self._order = order
        self._workers = workers

    def run(self, verdict: Verdict, as_json: bool) -> list[dict[str, Any]]:
        pursuits: list[Pursuit] = []
        try:
            with Display() as display:
                hunt = NightHunt(self._matrix, self._order, self._workers, display)
                pursuits.extend(() if verdict.interrupted else hunt.pursue(verdict))
        except KeyboardInterrupt:
            self.interrupted = True
        for pursuit in pursuits:
            self.interrupted |= any(a.hunt.status == "interrupted" for a in pursuit.answers)
            if not as_json:
                write_line(sys.stdout, "\n".join(["", *pursuit.lines(self._order.home)]))
        return [pursuit.as_json(self._order.home) for pursuit in pursuits]
