"""The generated pipelines' own commands, job by job, each job in a folder of its own."""

import json
import re
import shutil
from pathlib import Path

import pytest

from flaky_tracker.home import Home
from flaky_tracker.store import open_store
from harness.fleet.build_plan import step_key
from harness.fleet.history import fetch_history
from harness.matrix.ci_keys import HistoryKeys
from tests.support.ci_services import BuildkiteBuild, GitHubRun
from tests.support.fleet import ODD_LANE, SOURCE, shell_check
from tests.support.repos import IMA
from tests.support.web_services import chat

# Each starts the program twenty times or so.
pytestmark = pytest.mark.slow

# Jobs that begin after the deadline run to their end, and the report does not wait.
AT_ONCE = 0.001


def generate(fleet, nightowl, service):
    assert nightowl("pipeline", service, "--write", cwd=fleet.checkout.folder).status == 0
    fleet.publish()


def history(fleet):
    home = Home(fleet.folder / "fetched")
    fetch_history(HistoryKeys(), home)
    with open_store(home) as store:
        return list(store.attempts())


@pytest.mark.parametrize(
    ("service", "build", "file"),
    [
        ("buildkite", BuildkiteBuild, "buildkite-start.yml"),
        ("github", GitHubRun, "github-nightly.yml"),
    ],
)
def test_two_nights_with_a_lane_missing_in_the_second(fleet, nightowl, service, build, file):
    once = fleet.folder / "once"
    checks = {
        "steady": shell_check("true", repeat={"cpu": 2}),
        "downloads": shell_check(f"[ -e {once} ] || {{ touch {once}; exit 125; }}", lanes=["cpu"]),
    }
    lanes = {"cpu": {"shards": 2}, ODD_LANE: {"queue": "odd", "runs_on": "odd"}}
    publish = f'cp -r "$NIGHTOWL_REPORT" {fleet.folder}/site-$(ls {fleet.folder}/agents | wc -l)'
    fleet.configure(checks, lanes, deadline_minutes=AT_ONCE, publish=publish)
    generate(fleet, nightowl, service)

    first_commit = fleet.merge()
    first = build(fleet, 1).run(file)
    second_commit = fleet.merge()
    second = build(fleet, 2, silent=["odd"]).run(file)

    report = "nightowl-report" if service == "buildkite" else "report"
    assert first.statuses[report] == [0]
    assert "The night passed" in first.annotation
    assert (
        sorted(first.statuses[step_key("cpu")]) == [0, 0, 3][: 3 if service == "buildkite" else 2]
    )
    assert second.statuses[report] == [3]
    assert "The night is incomplete" in second.annotation
    assert "did not report" in second.annotation
    if service == "buildkite":
        assert second.state(step_key(ODD_LANE)) == "canceled"
    else:
        assert (first.posts, second.posts) == ([], ["/repos/birds/owl/actions/runs/2/cancel"])

    summary = json.loads((second.report / "summary.json").read_text())
    standings = {lane["lane"]: lane["standing"] for lane in summary["lanes"]}
    assert standings == {"cpu": "passed", ODD_LANE: "missing"}
    assert first_commit[:7] in (second.report / "nights.html").read_text()
    assert len(list(fleet.folder.glob("site-*/index.html"))) == 2

    attempts = history(fleet)
    assert sorted((a.commit == second_commit, a.lane, a.check, a.outcome) for a in attempts) == [
        (False, "cpu", "downloads", "infra"),
        (False, "cpu", "downloads", "passed"),
        *[(False, "cpu", "steady", "passed")] * 2,
        (False, ODD_LANE, "steady", "passed"),
        (True, "cpu", "downloads", "passed"),
        *[(True, "cpu", "steady", "passed")] * 2,
        (True, ODD_LANE, "steady", "missing"),
    ]
    assert {(a.commit, a.branch) for a in attempts} == {
        (c, "main") for c in (first_commit, second_commit)
    }
    assert (fleet.folder / "installed").read_text() == SOURCE
    assert not list(fleet.folder.glob("**/pwned"))


def test_a_refused_queue_and_a_failed_install_cost_only_their_lanes(fleet, nightowl):
    lanes = {"cpu": {}, "wsl": {"queue": "unheard-of"}, "offline": {}}
    fleet.configure({"steady": shell_check("true")}, lanes, retries=0)
    generate(fleet, nightowl, "buildkite")
    fleet.merge()
    with chat() as (url, texts):
        variables = {"STAND_IN_UNKNOWN_QUEUES": "unheard-of", "NIGHTOWL_WEBHOOK_URL": url}
        offline = {step_key("offline"): {"STAND_IN_NO_INDEX": "1"}}
        build = BuildkiteBuild(fleet, 1, (), variables, offline).run("buildkite-start.yml")

    assert build.statuses["nightowl-report"] == [3]
    found = {attempt.lane: attempt for attempt in history(fleet)}
    assert found["cpu"].outcome == "passed"
    for lane, cause in (("wsl", "no queue unheard"), ("offline", "not be installed: no index")):
        assert found[lane].outcome == "missing"
        assert all(cause in text for text in (found[lane].message, build.annotation, texts[-1]))


@pytest.mark.parametrize("step", ["start", "report"])
def test_a_night_that_dies_tells_the_chat_once(fleet, nightowl, step):
    fleet.configure({"steady": shell_check("true")}, retries=1)
    generate(fleet, nightowl, "buildkite")
    fleet.merge()
    with chat() as (url, texts):
        variables = {"NIGHTOWL_WEBHOOK_URL": url, "BUILDKITE_BUILD_URL": "https://ci.example/1"}
        offline = {f"nightowl-{step}": {"STAND_IN_NO_INDEX": "1"}}
        build = BuildkiteBuild(fleet, 1, (), variables, offline).run("buildkite-start.yml")
    assert len(build.statuses[f"nightowl-{step}"]) == 2
    (text,) = texts
    assert re.search(r"without a report.*https://ci.example/1", text)


@pytest.mark.parametrize(
    ("build", "file"), [(BuildkiteBuild, "buildkite-start.yml"), (GitHubRun, "github-nightly.yml")]
)
def test_the_pipelines_of_the_first_release_still_run(fleet, build, file):
    fleet.configure({"steady": shell_check("true")})
    shutil.copytree(Path(__file__).with_name("released"), fleet.checkout.folder / "ci/pipelines")
    fleet.publish()
    fleet.merge()
    night = build(fleet, 1).run(file)
    assert {status for (status,) in night.statuses.values()} == {0}
    assert "The night passed" in night.annotation
    assert (night.report / "index.html").exists()


@pytest.fixture
def broken_at_the_third(fleet):
    commits = [fleet.merge({"ci/state": state}) for state in ("good", "good", "bad", "bad")]
    script = f'git -C {fleet.engine.folder} show "$NIGHTOWL_COMMIT:ci/state" | grep -q good'
    check = shell_check(f"{script} || {{ echo '{IMA}'; exit 1; }}")
    lanes = {"cpu": {}, "other": {"queue": "other", "runs_on": "other"}}
    hunt = {"repo": str(fleet.engine.folder), "build": "true"}
    fleet.configure({"it's $odd": check}, lanes, hunt, deadline_minutes=AT_ONCE)
    return commits


def test_a_bisect_on_demand(fleet, nightowl, broken_at_the_third):
    generate(fleet, nightowl, "buildkite")
    typed = {"KIND": "bisect", "CHECK": "it's $odd", "BEFORE": "main~3", "LANES": "cpu"}
    variables = {f"NIGHTOWL_HUNT_{name}": value for name, value in typed.items()}
    build = BuildkiteBuild(fleet, 1, variables=variables).run("buildkite-hunt.yml")
    assert build.statuses == {"nightowl-plan": [0], step_key("cpu"): [0], "nightowl-report": [0]}
    assert broken_at_the_third[2][:9] in build.annotation
    assert {attempt.purpose for attempt in history(fleet)} == {"bisect"}


def test_a_repro_on_demand_of_an_unmerged_commit(fleet, nightowl, broken_at_the_third):
    generate(fleet, nightowl, "github")
    commit = fleet.merge()
    fleet.engine.git("update-ref", "refs/pull/5/head", commit)
    fleet.engine.git("update-ref", "refs/heads/main", broken_at_the_third[-1])
    inputs = {"kind": "repro", "check": "it's $odd", "commit": "pull/5/head", "runs": "3"}
    run = GitHubRun(fleet, 1, silent=["other"], inputs=inputs).run("github-hunt.yml")
    assert run.statuses == {"plan": [0], step_key("cpu"): [1], "report": [1]}
    assert "3 of 3" in run.annotation
    assert "### other\n\n**Missing:**" in run.annotation
    recorded = [(a.commit, a.branch, a.kind) for a in history(fleet)]
    assert recorded == [(commit, f"unmerged/{commit[:12]}", "illegal_memory_access")] * 3


def test_a_compare_on_demand_gives_one_table(fleet, nightowl, broken_at_the_third):
    generate(fleet, nightowl, "github")
    run = GitHubRun(fleet, 1, inputs={"kind": "compare", "before": "main~3"}).run("github-hunt.yml")
    assert run.statuses["report"] == [1]
    rows = [line for line in run.annotation.splitlines() if line.startswith("|") and "odd" in line]
    assert ["other" in row for row in rows] == [False, True]
    assert all("WORSE" in row for row in rows)
