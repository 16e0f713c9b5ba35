"""The last step: wait to the deadline, merge what came with the history, and report.

The report depends on the plan alone, and not on the lanes, because a job without an agent stays
queued for up to 30 days on Buildkite, and for a day or two on GitHub. On Buildkite it retries
itself every 200 minutes of waiting, since some plans end a job after four hours.
"""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import timedelta

from flaky_tracker.home import Home
from flaky_tracker.importers.executions import Labels
from flaky_tracker.importers.intake import Tally, open_intake
from flaky_tracker.importers.paths import PathImporter
from flaky_tracker.markup import markdown_text, slack_text
from flaky_tracker.records import Attempt, now
from flaky_tracker.report import webhook
from flaky_tracker.report.site import Report
from flaky_tracker.store import open_store
from harness.fleet.absences import note_cause, record_absences
from harness.fleet.build_plan import HISTORY, PLAN, REPORT, REPORTED, RESULTS, BuildPlan
from harness.fleet.commits import engine_repository
from harness.fleet.history import fetch_history, run_users_command, store_history
from harness.fleet.hunts import hunt_summary
from harness.fleet.lane import bundles_under
from harness.fleet.services import Service
from harness.matrix import Matrix
from harness.run.reporting import options_for, report_lines, write
from nightowl_base.errors import InfraError, InputError
from nightowl_base.exits import Exit, exit_for
from nightowl_base.secrets import Masker
from nightowl_base.streams import tell

# A lane stops itself at the deadline, and then has this long to upload its bundles.
GRACE_MINUTES = 5
_POLL_SECONDS = 30  # 120 of the 1,000 requests an hour that GitHub allows a workflow's token


@dataclass(frozen=True)
class Gathered:
    summary: str  # Markdown
    problems: list[str]
    status: int
    absences: Sequence[str] = ()  # why each lane that owes a result does


class StillWaitingError(Exception):
    def __init__(self, lanes: list[str]) -> None:
        super().__init__(f"Still waiting for {', '.join(lanes)}.")
        self.lanes = lanes


def wait_for_lanes(
    matrix: Matrix,
    plan: BuildPlan,
    service: Service,
    tell: Callable[[str], None],
    most_minutes: float | None = None,
) -> list[str]:
    """The lanes that had not finished by the deadline. They are cancelled.

    Raises StillWaitingError after `most_minutes`.
    """
    began = time.monotonic()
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
        if most_minutes is not None and time.monotonic() - began >= most_minutes * 60:
            raise StillWaitingError(waiting)
        if news != said:
            tell(said := news)
        time.sleep(min(left, _POLL_SECONDS))
    for lane in waiting:
        note_cause(lane, "its job had not ended by the deadline; does its queue have an agent?")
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
        except Exception as error:  # no fault on the way may cost the night's history
            problems.append(f"{consequence}: {error!r}")

    with noting("The lanes' results could not all be fetched"):
        service.fetch_results()
    with noting("The history could not be fetched, so this report knows of no other night"):
        fetch_history(ci.history, home)
    absences: list[str] = []
    with noting("The missing results could not be explained"):
        absences = _absences(plan, service)
    with noting("The results could not be merged"):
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
    has_chat, had_news = bool(os.environ.get(webhook.URL_VARIABLE)) and not plan.hunt, False
    if report and has_chat:
        with noting("The chat could not be told"):
            had_news = webhook.notify(report.findings, home, webhook.webhook_url())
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
    if report:
        with noting("The report could not be uploaded"):
            service.keep_report()
    if has_chat:
        with noting("The chat could not be told"):
            # An absence that lasts is told once, with the news that the lane did not report.
            lines = [*problems, *(absences if had_news else ())]
            _tell_chat(plan, None if had_news else report, lines, is_digest=ci.digest)
    notes = [*problems, *absences, *plan.warnings]
    warnings = "".join(f"**Warning.** {markdown_text(note)}\n\n" for note in notes)
    with noting("The build could not be annotated"):
        passed = not (status or problems)
        service.annotate(warnings + summary, passed=passed, has_report=report is not None)
    REPORTED.touch()
    service.tell_later_steps({"reported": "true"})
    status = status or (Exit.INCOMPLETE if problems else Exit.PASSED)
    return Gathered(summary, problems, status, absences)


def _absences(plan: BuildPlan, service: Service) -> list[str]:
    for lane in plan.shards:
        if cause := service.refusal(lane):
            note_cause(lane, cause)
    recorded = set()
    for bundle in bundles_under(RESULTS):
        with suppress(InputError):  # the merge reports it
            recorded |= {attempt.id for attempt in bundle.attempts()}
    return record_absences(plan, recorded)


def _tell_chat(plan: BuildPlan, untold: Report | None, lines: list[str], is_digest: bool) -> None:
    """What went wrong around the night. A digest also gives a verdict that is no news."""
    heading = f"Nightowl, {plan.run_id} at {plan.commit[:12]}:"
    if untold and is_digest:
        heading += f" no change. {untold.findings.verdict.sentence}"
    elif not lines:
        return
    masker = Masker(os.environ)
    text = "\n".join([heading, *(f"• {line}" for line in lines[: webhook.MOST_LINES])])
    webhook.post(webhook.webhook_url(), slack_text(masker.text(text)))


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
    report = write(home, REPORT.absolute(), options)
    tell("\n".join(report_lines(report)))
    return report
