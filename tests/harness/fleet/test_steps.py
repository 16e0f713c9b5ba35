"""A lane's step and the report's, in this process."""

import json
import os
import shutil
from datetime import timedelta
from pathlib import Path

import pytest

from flaky_tracker.home import Home
from flaky_tracker.retries import retried
from flaky_tracker.store import open_store
from harness.fleet import lane
from harness.fleet.absences import noting_cause
from harness.fleet.build_plan import HISTORY, REPORT, RESULTS, step_key
from harness.fleet.gathering import StillWaitingError, gather, wait_for_lanes
from harness.fleet.lane import bundles_under, job_deadline, run_shard
from harness.fleet.lane_hunts import ShardHunts
from harness.fleet.planning import plan_night
from harness.fleet.services import Buildkite, GitHub, Service
from harness.matrix import load_matrix
from harness.run.evaluation import run_in_turn
from harness.run.session import carry_out
from nightowl_base.errors import InfraError
from tests.support.ci_services import github_api
from tests.support.fleet import shell_check
from tests.support.records import attempt
from tests.support.stand_in_agent import files_under, upload
from tests.support.web_services import chat
from tests.support.wheels import publish_vllm

PASSES, INFRA = shell_check("true"), shell_check("exit 125")


def only_first(status, then=0):
    return shell_check(f"[ -e ran{status} ] && exit {then}; touch ran{status}; exit {status}")


class Night:
    def __init__(self, fleet, checks, lanes=None, **ci):
        self.matrix = load_matrix(fleet.configure(checks, lanes, **ci))
        self.plan = plan_night(self.matrix, None, "night", pytest.fail)

    def run(self, service=None):
        def run_order(order):
            return carry_out(order, run_in_turn)

        return run_shard(self.matrix, self.plan, "cpu", 0, service or Service(), run_order)


def recorded():
    return [a for bundle in bundles_under(RESULTS) for a in bundle.attempts()]


@pytest.fixture
def commit(fleet):
    return fleet.merge()


@pytest.fixture
def buildkite(fleet):
    """Begins a job, with its number of retries, on an agent that has no results."""
    os.environ["STAND_IN_BUILD"] = str(fleet.folder)

    def begin(tries):
        shutil.rmtree(RESULTS, ignore_errors=True)
        os.environ.update(BUILDKITE_JOB_ID=str(tries), BUILDKITE_RETRY_COUNT=str(tries))
        (fleet.folder / f"retried-{tries - 1}").touch()
        return Buildkite()

    return begin


@pytest.mark.slow
def test_a_lane_hunts_its_new_failure_and_the_report_leads_with_the_culprit(fleet, commit):
    check = {"it": shell_check('! [ -e "$NIGHTOWL_ENGINE_CHECKOUT/fault" ]')}
    lanes = {"cpu": {"checkout": str(fleet.engine.folder)}}
    hunt = {"repo": "elsewhere", "build": "true"}

    def night():
        shutil.rmtree(HISTORY, ignore_errors=True)  # as on a fresh agent
        tonight = Night(fleet, check, lanes, hunt=hunt)
        pursuits = ShardHunts(tonight.matrix, tonight.plan, "cpu", 0).run(tonight.run()[0], True)
        return pursuits, gather(tonight.matrix, tonight.plan, Service())

    assert night()[0] == []
    _, culprit, _ = fleet.merge(), fleet.merge({"fault": ""}), fleet.merge()
    [pursuit], gathered = night()

    assert (pursuit["bisect"]["commit"], gathered.status) == (culprit, 1)
    assert f"Culprit: {culprit[:12]}" in gathered.summary.partition("####")[0]
    assert "it is not new" in night()[0][0]["reason"]


def test_only_infra_runs_again_and_the_failure_stands(fleet, commit):
    _, status = Night(fleet, {"flaky": only_first(1), "late": only_first(125), "ok": PASSES}).run()
    assert status == 1
    assert sorted((a.check, a.outcome, a.commit) for a in recorded()) == [
        ("flaky", "failed", commit),
        ("late", "infra", commit),
        ("late", "passed", commit),
        ("ok", "passed", commit),
    ]


def test_retries_end(fleet, commit):
    _, status = Night(fleet, {"never": INFRA}, retries=1).run()
    assert (status, [a.outcome for a in recorded()]) == (3, ["infra", "infra"])


def test_a_lane_that_only_skips_is_neither_green_nor_retried(fleet, commit):
    verdict, status = Night(fleet, {"off": shell_check("true", skip="not now")}).run()
    assert (verdict.word, status, len(recorded())) == ("incomplete", 4, 1)


def test_a_retry_on_another_agent_runs_only_what_is_owed(fleet, commit, buildkite):
    night = Night(fleet, {"ok": PASSES, "late": only_first(125)})
    assert night.run(buildkite(0))[1] == 3
    upload(fleet.folder, "0", Path.cwd(), f"{RESULTS}/*/bundles/**/*")
    assert night.run(buildkite(1))[1] == 0
    assert [(a.check, a.id.partition(".")[2]) for a in recorded()] == [("late", "retry1")]


def test_a_failure_outlives_an_agent_that_is_lost(fleet, commit, buildkite, monkeypatch):
    monkeypatch.setattr("harness.fleet.lane._WATCH_SECONDS", 0.02)
    handed_over = f"until [ -d {fleet.folder}/artifacts ]; do sleep 0.02; done"
    checks = {"flaky": only_first(1), "long": shell_check(handed_over, timeout_seconds=20)}
    night = Night(fleet, checks)
    night.run(buildkite(0))  # and nothing is uploaded at its end
    verdict, status = night.run(buildkite(1))
    assert status == 1
    assert [(a.check, a.outcome) for a in verdict.attempts] == [
        ("flaky", "failed"),
        ("long", "passed"),
    ]


def test_a_lane_stops_at_the_deadline_and_keeps_what_it_has(fleet, commit):
    checks = {"ok": PASSES, "endless": shell_check("sleep 60")}
    verdict, status = Night(fleet, checks, deadline_minutes=0.05).run()
    assert (status, verdict.attempts[-1].outcome) == (4, "missing")
    assert "stopped at the build's deadline" in verdict.sentence()


@pytest.mark.parametrize("version", ["0.33.0.dev1+g123456789", "0.32.0"])
def test_a_wrong_build_is_never_recorded_under_the_wanted_commit(fleet, commit, version):
    fleet.build(commit, version)
    assert Night(fleet, {"ok": PASSES}, retries=0).run()[1] == 3
    (found,) = recorded()
    assert (found.outcome, found.commit) in [("infra", "123456789"), ("infra", "v0.32.0")]
    assert f"and not of {commit}" in found.message


def test_a_release_is_known_by_its_tag(fleet, commit):
    fleet.build(commit, "0.32.0")
    fleet.engine.git("tag", "v0.32.0")
    assert Night(fleet, {"ok": PASSES}).run()[1] == 0
    assert [a.commit for a in recorded()] == [commit]


def test_a_build_that_is_not_there_is_infra(fleet):
    fleet.engine.commit("never built")
    assert Night(fleet, {"ok": PASSES}, retries=0).run()[1] == 3
    assert "there is no build of" in recorded()[0].message


def test_a_wheel_lane_installs_the_plans_commit(fleet, commit, monkeypatch):
    index = fleet.folder / "index"
    publish_vllm(index, f"0.33.0.dev1+g{commit[:9]}")
    (wheel,) = (index / "vllm").iterdir()
    (index / "vllm/index.html").write_text(f'<a href="{wheel.name}">{wheel.name}</a>')
    asked = []
    monkeypatch.setattr(
        "harness.engine.sources.makers_index", lambda *wanted: asked.append(wanted) or str(index)
    )
    check = {"kind": "command", "command": ["{python}", "-c", "import vllm"]}
    assert Night(fleet, {"imports": check}, {"cpu": {"python": None, "wheel": True}}).run()[1] == 0
    assert set(asked) == {("cpu", commit)}


def test_run_verifies_the_commit_on_request(fleet, commit, nightowl):
    fleet.configure({"ok": PASSES})
    options = ["--engine", fleet.python.format(commit=commit), "--verify-commit", "--json"]
    result = nightowl("run", "--commit", "0" * 40, *options, cwd=Path.cwd())
    assert (result.status, result.json["attempts"][0]["commit"]) == (3, commit[:9])


def test_only_an_infra_attempt_with_a_recorded_retry_is_made_up_for():
    one, two, three = ("a" * 16, "b" * 16, "c" * 16)
    attempts = [
        attempt("infra", id=name) for name in (one, f"{one}-1234abcd", two, f"{one}.retry1")
    ]
    attempts += [attempt("missing", id=f"{two}.retry1"), attempt("failed", id=three)]
    attempts += [attempt("passed", id=f"{three}.retry1")]
    assert retried(attempts) == {one, f"{one}-1234abcd"}


def test_a_night_passes_after_a_retry_but_not_if_its_history_is_lost(fleet, commit):
    night = Night(fleet, {"late": only_first(125)}, history={"fetch": "true", "store": "exit 7"})
    night.run()
    gathered = gather(night.matrix, night.plan, Service())
    assert json.loads((REPORT / "summary.json").read_text())["verdict"] == "passed"
    assert gathered.status == 3
    assert "ci.history.store exited with status 7" in gathered.problems[0]


def test_a_lane_stops_before_its_own_time_out_and_may_go_on_in_a_retry(fleet, commit, monkeypatch):
    night = Night(fleet, {"ok": PASSES, "endless": shell_check("sleep 60")})
    began = night.plan.deadline - timedelta(minutes=330)
    assert job_deadline(night.matrix, night.plan, "cpu", began) == began + timedelta(minutes=220)
    monkeypatch.setattr(lane, "job_deadline", lambda *given: given[-1] + timedelta(seconds=2))
    verdict, status = night.run()
    assert (status, [a.outcome for a in verdict.attempts]) == (3, ["passed", "missing"])


def test_a_lane_without_a_checkout_fetches_the_commits_tests(fleet):
    fleet.merge({"tests/test_k.py": "def test_k(): ...", "vllm/__init__.py": "raise OSError"})
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    assert Night(fleet, {"kernel": {"kind": "pytest", "tests": ["tests/test_k.py"]}}).run()[1] == 0


@pytest.mark.slow
def test_a_missing_attempt_has_its_cause_until_a_late_job_reports(fleet, commit):
    night = Night(fleet, {"ok": PASSES})
    with pytest.raises(InfraError), noting_cause("cpu"):
        raise InfraError("this host is not the lane")

    def stored():
        status = gather(night.matrix, night.plan, Service()).status
        with open_store(Home(HISTORY.absolute())) as store:
            return status, *((a.outcome, a.message.rpartition(": ")[2]) for a in store.attempts())

    assert stored() == (3, ("missing", "this host is not the lane"))
    night.run()
    assert [stored()[0], stored()[1][0]] == [0, "passed"]


@pytest.mark.parametrize(
    ("keys", "told"),
    [
        ({}, []),
        ({"digest": True}, ["no change. The night passed"]),
        ({"history": {"fetch": "true", "store": "false"}}, ["history could not be stored"]),
    ],
)
def test_what_the_chat_hears_of_a_quiet_night(fleet, commit, keys, told):
    night = Night(fleet, {"ok": PASSES}, **keys)
    night.run()
    with chat() as (os.environ["NIGHTOWL_WEBHOOK_URL"], texts):
        gather(night.matrix, night.plan, Service())
    assert all(words in text for words, text in zip(told, texts, strict=True))


def test_a_report_that_crashes_keeps_the_history_and_tells_the_chat(fleet, commit, monkeypatch):
    night = Night(fleet, {"ok": PASSES})
    night.run()
    monkeypatch.setattr("harness.fleet.gathering.write", lambda *_: 1 / 0)
    with chat() as (os.environ["NIGHTOWL_WEBHOOK_URL"], texts):
        assert gather(night.matrix, night.plan, Service()).status == 3
    assert "ZeroDivisionError" in texts[0]
    assert "refs/nightowl/history" in fleet.checkout.git("ls-remote", "origin")


@pytest.mark.parametrize(("most", "linked"), [(4000, "report/index.html"), (3, "report.zip")])
def test_the_annotation_links_to_what_is_uploaded(
    fleet, commit, buildkite, monkeypatch, most, linked
):
    monkeypatch.setattr("harness.fleet.services._MOST_ARTIFACTS", most)
    night = Night(fleet, {"ok": PASSES})
    gather(night.matrix, night.plan, buildkite(0))
    assert f"artifact://nightowl-ci/{linked}" in (fleet.folder / "annotation.md").read_text()
    assert (fleet.folder / "artifacts/0/nightowl-ci" / linked).exists()
    assert len(files_under(fleet.folder / "artifacts")) <= most


def test_a_long_wait_is_handed_on_to_a_retry(fleet, commit, buildkite):
    night = Night(fleet, {"ok": PASSES})
    state = fleet.folder / f"state-{step_key('cpu')}"
    state.write_text("running")
    with pytest.raises(StillWaitingError):
        wait_for_lanes(night.matrix, night.plan, buildkite(0), print, most_minutes=0)
    assert state.read_text() == "running"


def test_a_rerun_without_its_earlier_results_cannot_hide_a_failure(fleet, commit):
    night = Night(fleet, {"flaky": only_first(1)})
    night.run()
    (RESULTS / "cpu.0").rename(RESULTS / "first-job")
    assert night.run()[1] == 0
    assert gather(night.matrix, night.plan, Service()).status == 1


@pytest.mark.parametrize(("status", "late"), [(200, ["queued", "unlisted"]), (502, None)])
def test_the_wait_ends_at_the_deadline(fleet, commit, status, late):
    lanes = {"cpu": {"shards": 2}, "queued": {}, "unlisted": {}}
    night = Night(fleet, {"a": PASSES, "b": PASSES}, lanes, deadline_minutes=0.001)
    jobs = [{"name": f"other {number}", "status": "completed"} for number in range(99)]
    jobs += [{"name": f"{step_key('cpu')} ({shard})", "status": "completed"} for shard in (0, 1)]
    jobs += [{"name": f"{step_key('queued')} (0)", "status": "queued"}]
    with github_api(jobs, [], status) as variables:
        os.environ.update(variables, GITHUB_TOKEN="token", GITHUB_OUTPUT="output")
        assert wait_for_lanes(night.matrix, night.plan, GitHub(), print) == (late or list(lanes))
    assert Path("output").read_text() == "unfinished=true\n"
