"""The last step: wait to the deadline, merge what came with the history, and report."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import timedelta

from flaky_tracker.home import Home
from flaky_tracker.importers.executions import Labels
from flaky_tracker.importers.intake import Tally, open_intake
from flaky_tracker.importers.paths import PathImporter
from flaky_tracker.markup import markdown_text
from flaky_tracker.records import Attempt, now
from flaky_tracker.report import webhook
from flaky_tracker.report.site import Report
from flaky_tracker.store import open_store
from harness.fleet.build_plan import HISTORY, PLAN, REPORT, RESULTS, BuildPlan
from harness.fleet.commits import engine_repository
from harness.fleet.history import fetch_history, run_users_command, store_history
from harness.fleet.hunts import hunt_summary
from harness.fleet.lane import bundles_under
from harness.fleet.services import Service
from harness.matrix import Matrix
from harness.run.reporting import options_for, report_lines, write
from nightowl_base.errors import InfraError, InputError
from nightowl_base.exits import Exit, exit_for
from nightowl_base.streams import tell

# A lane stops itself at the deadline, and then has this long to upload its bundles.
GRACE_MINUTES = 5
_POLL_SECONDS = 30  # 120 of the 1,000 requests an hour that GitHub allows a workflow's token


@dataclass(frozen=True)
class Gathered:
    summary: str  # Markdown
    problems: list[str]
    status: int


def wait_for_lanes(
    matrix: Matrix, plan: BuildPlan, service: Service, tell: Callable[[str], None]
) -> list[str]:
    """The lanes that had not finished by the deadline. They are cancelled."""
    minutes = matrix.settings.ci.deadline_minutes
    deadline = now() + timedelta(minutes=minutes) if service.is_rerun() else plan.deadline
    end = deadline + timedelta(minutes=min(GRACE_MINUTES, minutes / 10))
    waiting, said = list(plan.shards), ""
    while True:
        try:
            waiting = service.unfinished({lane: len(plan.shards[lane]) for lane in waiting})
            news = f"Waiting for {', '.join(waiting)}, until {end:%H:%M} UTC at the latest."
        except InfraError as error:
            news = f"warning: {error}; asking again"
        left = (end - now()).total_seconds()
        if not waiting or left <= 0:
            break
        if news != said:
            tell(said := news)
        time.sleep(min(left, _POLL_SECONDS))
    if waiting:
        try:
            service.cancel_lanes(waiting)
        except InfraError as error:
            tell(f"warning: {error}")
    return waiting


def gather(matrix: Matrix, plan: BuildPlan, service: Service) -> Gathered:
    """Whatever goes wrong on the way is said first in the summary, and is never green."""
    ci, home = matrix.settings.ci, Home.locate(HISTORY)
    problems: list[str] = []

    @contextmanager
    def noting(consequence: str) -> Iterator[None]:
        try:
            yield
        except (InfraError, InputError) as error:
            problems.append(f"{consequence}: {error}")

    with noting("The lanes' results could not all be fetched"):
        service.fetch_results()
    with noting("The history could not be fetched, so this report knows of no other night"):
        fetch_history(ci.history, home)
    problems += [f"A result could not be read: {error}" for error in _merge(home)]
    summary, report = "", None
    status: int = Exit.INCOMPLETE
    with noting("The report could not be written"):
        if plan.hunt:
            summary, status = hunt_summary(plan, plan.hunt, matrix, home)
        else:
            report = _report(matrix, plan, home)
            summary = (REPORT / "summary.md").read_text("utf-8")
            status = exit_for(report.findings.verdict.word)
    if report and os.environ.get("NIGHTOWL_WEBHOOK_URL"):
        with noting("The chat could not be told"):
            webhook.notify(report.findings, home, webhook.webhook_url())
    for attempt in _hidden_failures():
        status = Exit.FAILED
        problems.append(
            f"{attempt.check} failed on {attempt.lane}, and a job that had not been given that "
            f"result ran it again under the same id, {attempt.id}"
        )
    with noting("The history could not be stored; import this build's artifacts to keep it"):
        store_history(ci.history, home, plan.run_id)
    if ci.publish and summary and not plan.hunt:
        with noting("The report could not be published"):
            run_users_command("ci.publish", ci.publish, NIGHTOWL_REPORT=str(REPORT.absolute()))
    warnings = "".join(f"**Warning.** {markdown_text(problem)}\n\n" for problem in problems)
    with noting("The build could not be annotated"):
        has_report = bool(summary) and not plan.hunt
        service.annotate(warnings + summary, passed=not (status or problems), has_report=has_report)
    return Gathered(summary, problems, status or (Exit.INCOMPLETE if problems else Exit.PASSED))


def _merge(home: Home) -> list[InputError]:
    homes = {bundle.folder.parents[1] for top in (PLAN, RESULTS) for bundle in bundles_under(top)}
    tally = Tally()
    with open_store(home) as store, open_intake(store, tally) as intake:
        # A shard's early copies lie inside its home, and the deepest were made first.
        paths = sorted(homes, key=lambda path: (-len(path.parts), path))
        PathImporter(intake, Labels(None, None, None, None)).import_paths(paths)
    return tally.errors


def _hidden_failures() -> list[Attempt]:
    """The index counts an id once. It is used twice only if a rerun lacked its earlier results."""
    by_id: dict[str, dict[str, Attempt]] = {}
    for bundle in bundles_under(RESULTS):
        with suppress(InputError):  # the merge has reported it
            for attempt in bundle.attempts():
                by_id.setdefault(attempt.id, {})[attempt.outcome] = attempt
    return [found["failed"] for found in by_id.values() if "failed" in found and len(found) > 1]


def _report(matrix: Matrix, plan: BuildPlan, home: Home) -> Report:
    ci, repo = matrix.settings.ci, None
    with suppress(InfraError, InputError):  # then commits are ordered by time
        repo = engine_repository(ci).top
    options = replace(
        options_for(matrix.path, list(plan.shards)),
        run_id=plan.run_id,
        branch=ci.branch if ci.repo else None,
        repo=repo,
        site_url=ci.site_url,
    )
    try:
        report = write(home, REPORT.absolute(), options)
    except (InfraError, InputError):
        raise
    except Exception as error:  # no fault of the report may cost the night's history
        raise InfraError(repr(error)) from error
    tell("\n".join(report_lines(report)))
    return report
