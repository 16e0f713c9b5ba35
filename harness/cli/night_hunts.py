"""`run --hunt`: hunt a run's new failures, and say what came of each."""

from typing import Any

from harness.cli.hunt_view import answer_as_json, answer_lines
from harness.cli.output import say
from harness.hunt.unattended import NightHunt, Pursuit, repository_of
from harness.matrix import Matrix
from harness.process.progress import Display
from harness.run.order import Order
from harness.run.verdict import Verdict


class NightHunts:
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
                self._say(pursuit)
        return [self._as_json(pursuit) for pursuit in pursuits]

    def _say(self, pursuit: Pursuit) -> None:
        say()
        if pursuit.answers:
            say(f"Hunt for {pursuit.failure.check}:")
            for earlier in pursuit.answers[:-1]:
                say(f"Confirmed: {earlier.hunt.sentence}")
            for line in answer_lines(pursuit.answers[-1], self._order.home):
                say(line)
        if pursuit.reason:
            say(f"{pursuit.failure.check} was not bisected: {pursuit.reason}.")

    def _as_json(self, pursuit: Pursuit) -> dict[str, Any]:
        steps = {a.hunt.kind: answer_as_json(a, self._order.home) for a in pursuit.answers}
        return {
            "check": pursuit.failure.check,
            "attempt": pursuit.failure.id,
            "repro": steps.get("repro"),
            "bisect": steps.get("bisect"),
            "reason": pursuit.reason,
        }
