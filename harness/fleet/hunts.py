"""A hunt on demand: run it on one lane, and gather the lanes' answers."""

import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from datetime import datetime
from pathlib import Path

import msgspec

from flaky_tracker.home import Home
from flaky_tracker.markup import markdown_block, markdown_text
from flaky_tracker.records import now
from harness.attempt.preparation import Preparer
from harness.fleet.build_plan import RESULTS, BuildPlan, HuntRequest, shard_home
from harness.fleet.commits import engine_repository, find_commit
from harness.fleet.lane import lane_environment, lane_job
from harness.matrix import Matrix
from harness.process.guarded import describe_exit
from nightowl_base.errors import InputError

# `-P` keeps the checkout, which may have a `harness` of its own, off the path.
NIGHTOWL = (sys.executable, "-P", "-m", "harness")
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
    command = [*NIGHTOWL, hunt.kind, "--lane", lane, "--matrix", str(matrix.path)]
    command += ["--home", str(home.folder), *filter(None, [hunt.check])]
    if hunt.kind == "repro":
        command += _repro_options(matrix, plan, hunt, lane, tell)
    else:
        command += _range_options(matrix, plan, hunt)
    command += ["--max-time", f"{_seconds_left(matrix, plan, lane) * _SHARE_OF_TIME:.1f}"]
    variables = lane_environment(matrix, plan, lane)
    if plan.branch:  # hunts record the job's branch, which must be the engine's here
        variables |= {"BUILDKITE_BRANCH": plan.branch, "GITHUB_HEAD_REF": plan.branch}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | variables) as process:
        try:
            printed = process.communicate()[0]
        except KeyboardInterrupt:
            process.terminate()  # on which it saves what it has
            printed = process.communicate()[0]
    text = printed.decode(errors="replace")
    answer = LaneAnswer(plan.run_id, lane, now(), process.returncode, text)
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
    return "\n\n".join(filter(None, [*parts, table])) + "\n", _worst(plan, latest)


def _one_table(plan: BuildPlan, hunt: HuntRequest, matrix: Matrix, home: Home) -> str:
    command = [*NIGHTOWL, "compare", "--merge", f"--before={hunt.before}", f"--after={plan.commit}"]
    command += [f"--home={home.folder}", f"--matrix={matrix.path}", *filter(None, [hunt.check])]
    return subprocess.run(command, stdout=subprocess.PIPE).stdout.decode(errors="replace").strip()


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


def _worst(plan: BuildPlan, answers: Mapping[str, LaneAnswer]) -> int:
    statuses = {answers[lane].status if lane in answers else 3 for lane in plan.shards}
    return 1 if 1 in statuses else 3 if statuses - {0, 4} else max(statuses)


def _repro_options(
    matrix: Matrix, plan: BuildPlan, hunt: HuntRequest, lane: str, tell: Callable[[str], None]
) -> list[str]:
    job = lane_job(matrix, plan, lane, hunt.check or "")
    prepared = Preparer(os.environ, tell).prepare(job, lambda doing: None)
    if prepared.obstacle:
        raise prepared.obstacle
    options = ["--commit", plan.commit, "-j", str(matrix.lanes[lane].ci.jobs)]
    if build := prepared.build:
        options += ["--engine", str(build.python or build.launcher[0])]
    return [*options, *(["-n", str(hunt.runs)] if hunt.runs else [])]


def _range_options(matrix: Matrix, plan: BuildPlan, hunt: HuntRequest) -> list[str]:
    repository = engine_repository(matrix.settings.ci, with_files=True)
    names = ("--good", "--bad") if hunt.kind == "bisect" else ("--before", "--after")
    options = ["--repo", str(repository.top)]
    for name, commit in zip(names, (hunt.before or "", plan.commit), strict=True):
        options += [name, find_commit(repository, commit)]
    keys = matrix.settings.hunt
    if not (keys and (keys.build or keys.build_from)):
        options += ["--build-from", "wheel"]  # which, unlike the default, has the commit's kernels
    return [*options, *(["--max-runs", str(hunt.runs)] if hunt.runs else [])]


def _seconds_left(matrix: Matrix, plan: BuildPlan, lane: str) -> float:
    timeout = matrix.lanes[lane].ci.timeout_minutes * 60
    until_deadline = (plan.deadline - now()).total_seconds()
    return min(timeout, until_deadline) if until_deadline > 1 else timeout
