"""Write the report of a home by what the matrix says was due, and post its news."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from flaky_tracker.home import Home
from flaky_tracker.markup import one_line
from flaky_tracker.quarantine import Quarantine, load_quarantine, quarantine_path
from flaky_tracker.report.due import Schedule
from flaky_tracker.report.findings import ReportOptions
from flaky_tracker.report.silence import silence_advice
from flaky_tracker.report.site import Report, write_report
from flaky_tracker.report.summary import MOST_CULPRITS, SIMULATED
from flaky_tracker.scope import Origin, reason_left_out, tracked_branches
from flaky_tracker.store import open_store
from harness.matrix import Matrix, matrix_path
from harness.matrix.expand import select_checks
from harness.matrix.load import load_matrix_if_any
from harness.matrix.workplace import workplace_of
from harness.run.order import Order
from nightowl_base.errors import InputError, suggestion
from nightowl_base.streams import tell
from nightowl_base.wording import short_path


def options_for(path: Path | None, lanes: Sequence[str], home: Path | None = None) -> ReportOptions:
    """A broken quarantine file excuses nothing, and does not keep the night from being shown."""
    matrix = load_matrix_if_any(path)
    schedule, workplace = Schedule(_checks_by_lane(matrix), lanes), workplace_of(matrix, home)
    file = quarantine_path(matrix_path(path))
    try:
        return ReportOptions(load_quarantine(file), schedule, workplace=workplace)
    except InputError as error:
        return ReportOptions(
            Quarantine(file),
            schedule,
            warnings=(f"{error} (nothing is quarantined)",),
            workplace=workplace,
        )


def write(home: Home, folder: Path, options: ReportOptions) -> Report:
    with open_store(home) as store:
        report = write_report(store, folder, options)
    for warning in report.findings.warnings:
        tell(f"warning: {warning}")
    known = {*report.findings.nights.lanes, *options.schedule.checks}
    for lane in set(options.schedule.lanes) - known:
        tell(f'warning: no lane "{lane}" is known{suggestion(lane, known)}')
    return report


def write_after_nightly(order: Order, matrix: Matrix, *, partial: bool) -> Path | None:
    """The first page, or None with a warning: no fault of the report may hide the run's verdict."""
    plan = order.plan
    origin = Origin(plan.purpose, plan.branch, plan.pull_request, modified=False)
    # With an id of the user's, or off the tracked branch, it is not simply the latest night.
    apart = plan.run_id != plan.id or reason_left_out(origin, tracked_branches())
    try:
        options = replace(
            options_for(matrix.path, (), order.home.folder),
            schedule=Schedule(_checks_by_lane(matrix), partial=partial),
            run_id=plan.run_id if apart else None,
        )
        with open_store(order.home) as store:
            return write_report(store, order.home.report_folder, options).index
    except (Exception, KeyboardInterrupt) as error:
        tell(f"warning: the report was not written: {str(error) or type(error).__name__}")
        return None


def report_lines(report: Report) -> Iterator[str]:
    if report.findings.simulated:
        yield SIMULATED
    yield report.findings.verdict.sentence
    yield from (
        one_line(culprit.sentence) for culprit in report.findings.survey.culprits[:MOST_CULPRITS]
    )
    for lane in report.findings.verdict.lanes:
        if lane.standing == "missing" and report.findings.nights.tonight:
            yield one_line(f"{lane.lane} is silent. {silence_advice(lane)}")
    if (step := report.summary["next"]) and not report.findings.simulated:
        yield f"Run next, on {step.lane}: {step.command}"
    yield f"Report: {short_path(report.index)}"


def _checks_by_lane(matrix: Matrix) -> dict[str, list[str]]:
    lanes = matrix.lanes if matrix.checks else {}
    return {
        lane: [name for name in select_checks(matrix, lane) if not matrix.checks[name].skip]
        for lane in lanes
    }
