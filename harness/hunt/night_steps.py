"""The steps from one new failure to its commit. Each is a stored hunt of its own."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from flaky_tracker.records import Attempt
from harness.hunt.bisect import BisectRequest, bisect
from harness.hunt.builds.recipe import Recipe
from harness.hunt.core.repository import Repository
from harness.hunt.core.session import Answer, HuntOptions
from harness.hunt.core.target import Target
from harness.hunt.crosscheck import crosscheck
from harness.hunt.novelty import USUAL_RATE, NotHuntedError, last_good
from harness.hunt.repro import Goal, repro
from harness.hunt.shrinking import Shrinkage, shrink
from harness.matrix.hunt_keys import HuntKeys
from harness.process.progress import Display
from nightowl_base.errors import InputError
from nightowl_base.intervals import attempts_to_see

# Enough for a rough rate, which says how far back a commit can be taken for good.
_CONFIRMING_FAILURES = 2
# Of a failure's runs; the bisection gets the rest.
_CONFIRMING_SHARE = 0.25
# Of the time that is left, so that a shrinking that gets nowhere leaves time to bisect without it.
_SHRINKING_SHARE = 0.5

# Sets a step's limits from its target, the call that repeats it, its runs and its share of time.
Limits = Callable[[Target, list[str], int | None, float], HuntOptions]


class StepInterruptedError(Exception):
    """A step was ended by a signal, and so is the night."""


class NightSteps:
    def __init__(
        self,
        failure: Attempt,
        target: Target,
        keys: HuntKeys,
        limits: Limits,
        display: Display,
        answers: list[Answer],  # each step adds its own
    ) -> None:
        self._failure = failure
        self._target = target
        self._keys = keys
        self._limits = limits
        self._display = display
        self._answers = answers

    def carry_out(
        self, repo: Repository, recipe: Recipe, clean: Sequence[tuple[str, int]], bad: str
    ) -> None:
        """Bisect with a shrunk trace where there is one, and else with the check itself."""
        tries = max(1, int(self._keys.max_runs * _CONFIRMING_SHARE))
        has_trace = "trace" in self._failure.logs
        # Shrinking makes a rare fault frequent far sooner than the check would fail again.
        confirmed = self._confirm(min(tries, _CONFIRMING_FAILURES) if has_trace else tries)
        shrunk = self._shrink() if has_trace else None
        if shrunk and shrunk.target and shrunk.whole:
            good = last_good(clean, confirmed.details["rate"] or USUAL_RATE, bad)
            trace = str(shrunk.answer.details["trace"])
            commit = self._bisect(shrunk.target, trace, repo, recipe, good, bad)
            if commit is None or not self._is_refuted(shrunk.whole, repo, recipe, commit):
                return
        if has_trace and not confirmed.details["failures"] and tries > _CONFIRMING_FAILURES:
            confirmed = self._confirm(tries)
        if not confirmed.details["failures"]:
            raise NotHuntedError("it did not fail again")
        good = last_good(clean, confirmed.details["rate"], bad)
        self._bisect(self._target, self._failure.check, repo, recipe, good, bad)

    def _confirm(self, tries: int) -> Answer:
        self._say("confirming the failure")
        call = ["repro", "--attempt", self._failure.id, "-n", str(tries)]
        goal, options = Goal(tries, _CONFIRMING_FAILURES), self._limits(self._target, call, None, 1)
        return self._keep(repro(self._target, goal, options, self._display, self._failure))

    def _shrink(self) -> Shrinkage | None:
        self._say("shrinking its trace")
        options = self._limits(self._target, ["shrink", self._failure.id], None, _SHRINKING_SHARE)
        try:
            shrunk = shrink(self._failure, self._target, options, self._display)
        except InputError as error:
            self._say(f"not shrunk, since {error}")
            return None
        self._keep(shrunk.answer)
        return shrunk

    def _bisect(
        self, target: Target, name: str, repo: Repository, recipe: Recipe, good: str, bad: str
    ) -> str | None:
        """Give the culprit, if there is a single one. `name` is the target on a command line."""
        self._say(f"bisecting {good[:12]}..{bad[:12]}")
        request = BisectRequest(
            good, bad, recipe, suspects=self._keys.suspect, trigger=self._failure, rerun_good=True
        )
        spent = sum(answer.hunt.runs for answer in self._answers if answer.hunt.kind != "shrink")
        call, runs = ["bisect", "--good", good, "--bad", bad, name], self._keys.max_runs - spent
        options = self._limits(target, call, max(1, runs), 1)
        hunt = self._keep(bisect(_movable(target), repo, request, options, self._display)).hunt
        return hunt.blamed[0] if hunt.verdict == "culprit" else None

    def _is_refuted(self, whole: Target, repo: Repository, recipe: Recipe, commit: str) -> bool:
        self._say(f"checking {commit[:12]} with the original workload")
        trace = str(getattr(whole.job.check, "trace", self._failure.check))
        call = ["bisect", "--good", f"{commit}^", "--bad", commit, trace]
        options = self._limits(whole, call, 2 * attempts_to_see(USUAL_RATE), 1)
        checked = crosscheck(
            _movable(whole), repo, commit, recipe, self._failure, options, self._display
        )
        return self._keep(checked).hunt.verdict == "refuted"

    def _keep(self, answer: Answer) -> Answer:
        self._answers.append(answer)
        if answer.hunt.status == "interrupted":
            raise StepInterruptedError
        return answer

    def _say(self, doing: str) -> None:
        self._display.tell(f"Hunting {self._failure.check}: {doing}.")


def _movable(target: Target) -> Target:
    """Drop the demand that the engine be a build of the night's commit."""
    return replace(target, job=replace(target.job, commit_names=()))
