"""A hunt on demand: run it on one lane, and gather the lanes' answers."""

import os
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import msgspec

from flaky_tracker.home import Home
from flaky_tracker.markup import markdown_block, markdown_text
from flaky_tracker.records import now
from harness.attempt.preparation import Preparer
from harness.fleet.build_plan import RESULTS, BuildPlan, HuntRequest, shard_home
from harness.fleet.calls import answer_comparison, answer_hunt
from harness.fleet.commits import engine_repository, find_commit
from harness.fleet.lane import lane_environment, lane_job
from harness.hunt.answers import answer_lines, exit_of
from harness.hunt.core.asking import Site
from harness.matrix import Matrix
from harness.process.guarded import describe_exit
from nightowl_base.calls import BisectCall, CompareCall, ReproCall, several
from nightowl_base.errors import InfraError, InputError
from nightowl_base.exits import Exit, exit_for_error, worst_exit
from nightowl_base.secrets import without_credentials
from nightowl_base.wording import printable

# A hunt begins no run after its time, but ends the one that it is in.
_SHARE_OF_TIME = 0.85
_MOST_ANSWER_CHARACTERS = 20_000


class LaneAnswer(msgspec.Struct, frozen=True):
    run_id: str
    lane: str
    ended_at: datetime
    status: int
    text: str


def run_hunt(
    matrix: Matrix, plan: BuildPlan, hunt: HuntRequest, lane: str, tell: Callable[[str], None]
) -> LaneAnswer:
    plan.shard(lane, 0)
    home = shard_home(lane, 0)
    site = Site(plan.branch, lane_environment(matrix, plan, lane))
    try:
        call = _call(matrix, plan, hunt, lane, tell)
        seconds = round(_seconds_left(matrix, plan, lane) * _SHARE_OF_TIME, 1)
        call = replace(call, lane=lane, matrix=matrix.path, home=home.folder, max_time=seconds)
        text, status = _answer(call, site, home)
    except (InputError, InfraError) as error:
        tell(f"error: {error}")
        text, status = "", exit_for_error(error)
    answer = LaneAnswer(plan.run_id, lane, now(), int(status), printable(without_credentials(text)))
    path = home.folder / "answers" / f"{answer.ended_at:%Y%m%d-%H%M%S-%f}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(msgspec.json.encode(answer))
    return answer


def hunt_summary(plan: BuildPlan, hunt: HuntRequest, matrix: Matrix, home: Home) -> tuple[str, int]:
    """As Markdown, with the exit status of the worst lane. A silent lane makes that 3."""
    answers = sorted(map(_read_answer, RESULTS.glob("*/answers/*.json")), key=lambda a: a.ended_at)
    # An agent that keeps its folder may still hold an earlier build's answers.
    latest = {answer.lane: answer for answer in answers if answer.run_id == plan.run_id}
    commits = "..".join(commit[:12] for commit in (hunt.before, plan.commit) if commit)
    parts = [f"## {hunt.kind} {markdown_text(hunt.check or 'all checks')} at {commits}"]
    table = _one_table(plan, hunt, matrix, home) if hunt.kind == "compare" else ""
    for lane in plan.shards:
        if not (table and lane in latest and latest[lane].text.strip()):
            parts += [f"### {markdown_text(lane)}", _describe(latest.get(lane))]
    statuses = (latest[lane].status if lane in latest else Exit.INCOMPLETE for lane in plan.shards)
    return "\n\n".join(filter(None, [*parts, table])) + "\n", worst_exit(statuses)


def _call(
    matrix: Matrix, plan: BuildPlan, hunt: HuntRequest, lane: str, tell: Callable[[str], None]
) -> ReproCall | BisectCall | CompareCall:
    if hunt.kind == "repro":
        job = lane_job(matrix, plan, lane, hunt.check or "")
        prepared = Preparer(os.environ, tell).prepare(job, lambda doing: None)
        if prepared.obstacle:
            raise prepared.obstacle
        build, jobs = prepared.build, matrix.lanes[lane].ci.jobs
        engine = str(build.python or build.launcher[0]) if build else None
        return ReproCall(
            hunt.check, attempts=hunt.runs, commit=plan.commit, jobs=jobs, engine=engine
        )
    repository, keys = engine_repository(matrix.settings.ci, with_files=True), matrix.settings.hunt
    old, new = (find_commit(repository, commit) for commit in (hunt.before or "", plan.commit))
    call = (
        BisectCall(hunt.check, good=old, bad=new)
        if hunt.kind == "bisect"
        else CompareCall(several(hunt.check), before=old, after=new)
    )
    # A wheel, unlike the default, has the commit's kernels.
    source = None if keys and (keys.build or keys.build_from) else "wheel"
    return replace(call, repo=repository.top, build_from=source, max_runs=hunt.runs)


def _answer(call: ReproCall | BisectCall | CompareCall, site: Site, home: Home) -> tuple[str, Exit]:
    if isinstance(call, CompareCall):
        compared = answer_comparison(call, site)
        return compared.markdown, compared.exit_status
    answer = answer_hunt(call, site)
    return "\n".join(answer_lines(answer, home)), exit_of(answer.hunt)


def _one_table(plan: BuildPlan, hunt: HuntRequest, matrix: Matrix, home: Home) -> str:
    call = CompareCall(several(hunt.check), before=hunt.before or "", after=plan.commit, merge=True)
    return answer_comparison(replace(call, matrix=matrix.path, home=home.folder)).markdown


def _read_answer(path: Path) -> LaneAnswer:
    try:
        return msgspec.json.decode(path.read_bytes(), type=LaneAnswer)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"is not a lane's answer: {error}", path) from None


def _describe(answer: LaneAnswer | None) -> str:
    if answer is None:
        return "**Missing:** this lane never answered."
    if not answer.text.strip():
        return f"**No answer:** the hunt {describe_exit(answer.status)}; see its job's log."
    return markdown_block(answer.text.rstrip()[-_MOST_ANSWER_CHARACTERS:])


def _seconds_left(matrix: Matrix, plan: BuildPlan, lane: str) -> float:
    timeout = matrix.lanes[lane].ci.timeout_minutes * 60
    until_deadline = (plan.deadline - now()).total_seconds()
    return min(timeout, until_deadline) if until_deadline > 1 else timeout
