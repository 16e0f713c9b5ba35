"""Answer a call of `run`: the checks, here or on Slurm, and then the hunts and the report."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.matrix import Matrix, load_matrix
from harness.run.order import Order, RunOptions, order_matrix
from harness.run.sealed import run_under_pytest
from harness.run.session import carry_out
from harness.run.verdict import Verdict
from nightowl_base.calls import RunCall, as_path, several
from nightowl_base.errors import InputError
from nightowl_base.exits import Exit, exit_for
from nightowl_base.streams import tell

if TYPE_CHECKING:
    from harness.hunt.unattended import NightHunts


@dataclass(frozen=True)
class JudgedRun:
    """A run whose verdict can be shown, while its hunts and its report are still to come."""

    call: RunCall
    matrix: Matrix
    order: Order
    verdict: Verdict
    hunts: "NightHunts | None"

    def write_report(self) -> Path | None:
        from harness.run.reporting import write_after_nightly

        is_partial = bool(self.call.checks or self.call.tag)
        return write_after_nightly(self.order, self.matrix, partial=is_partial)

    def finish_as_json(self) -> dict[str, Any]:
        hunted = {"hunts": self.hunts.run(self.verdict, as_json=True)} if self.hunts else {}
        report = {"report": self.write_report()} if self.call.nightly else {}
        return self.verdict.as_json() | hunted | report

    @property
    def exit_status(self) -> Exit:
        interrupted = self.verdict.interrupted or bool(self.hunts and self.hunts.interrupted)
        return exit_for(self.verdict.word, interrupted=interrupted)


def run_checks(call: RunCall) -> JudgedRun:
    matrix, checks, tags = (
        load_matrix(as_path(call.matrix)),
        several(call.checks),
        several(call.tag),
    )
    options = RunOptions(
        as_path(call.home),
        call.lane,
        call.engine,
        call.commit,
        call.branch,
        call.run_id,
        "nightly" if call.nightly else "run",
        call.verify_commit,
    )
    wants_hunts = call.hunt or (call.hunt is None and call.nightly and matrix.settings.hunt)
    if call.hunt:
        from harness.hunt.unattended import repository_of

        repository_of(matrix)  # a wrong one is refused before any check runs
    if call.on == "slurm":
        from harness.fleet.slurm.run import order_lanes, run_on_slurm

        order, verdict = run_on_slurm(order_lanes(matrix, options, checks, tags), matrix, call.jobs)
    else:
        order = order_matrix(matrix, options, checks, tags)
        verdict = carry_out(order, lambda run: run_under_pytest(run, call.jobs or 1))
    if order.plan.pull_request and verdict.word != "passed" and not verdict.interrupted:
        verdict = _with_triage(verdict, order)
    hunts = _night_hunts(call, matrix, order) if wants_hunts else None
    return JudgedRun(call, matrix, order, verdict, hunts)


def _night_hunts(call: RunCall, matrix: Matrix, order: Order) -> "NightHunts":
    from harness.fleet.calls import site_of
    from harness.hunt.unattended import NightHunts, Venue

    return NightHunts(matrix, order, call.jobs, was_asked=False, venue=Venue(site_of(call.on)))


def _with_triage(verdict: Verdict, order: Order) -> Verdict:
    """Add whose the failures are. The verdict stands, since scripts rely on its exit status."""
    from flaky_tracker.triage.asking import TriageQuestion, answer_triage

    try:
        found = answer_triage(TriageQuestion(run_id=order.plan.run_id), order.home)
    except InputError as error:
        tell(f"warning: the failures were not triaged: {error}")
        return verdict
    return replace(verdict, triage=found)
