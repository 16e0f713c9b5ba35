import os
import shlex
from pathlib import Path

import pytest

from flaky_tracker.diagnosis import diagnose_text
from flaky_tracker.home import Home
from harness.hunt.builds.recipe import Recipe
from harness.hunt.core.repository import Repository
from harness.hunt.core.session import HuntOptions
from harness.hunt.core.target import TargetOptions, find_target
from harness.hunt.crosscheck import crosscheck
from harness.process.progress import Display
from tests.support.engines import GSM8K_CONFIG, write_matrix
from tests.support.offers import offered_by
from tests.support.records import attempt, record
from tests.support.repos import IMA, PASSES, fails
from tests.support.stand_in_vllm import install_vllm, vllm_files


@pytest.fixture
def night(nightowl, hunt, repo):
    """Runs a night at the last commit, after nights on which the `passed` commits did."""

    def run(commits, passed, *options):
        check = {"kind": "command", "command": ["../check.sh"]}
        path = write_matrix(repo.folder, {"it": check}, hunt={"repo": "..", "max_runs": 80})
        earlier = [
            attempt(check="it", lane="cpu", commit=commit[:9], hour=hour)
            for hour, commit in enumerate(passed)
        ]
        record(Home(nightowl.home), earlier)
        return nightowl("run", "--matrix", path, "--commit", commits[-1], *options, "--json")

    return run


@pytest.mark.slow
def test_the_nightly_confirms_reruns_the_good_commit_and_bisects_once(night, repo, runs):
    commits = repo.line([PASSES] * 4 + [fails()] * 2)

    result = night(commits, commits[:2], "--nightly")

    (pursuit,) = result.json["hunts"]
    assert (result.status, pursuit["repro"]["failures"]) == (1, 2)
    assert pursuit["bisect"]["commit"] == commits[4]
    assert runs()[3:5] == [commits[1], commits[-1]]  # after the run and two to confirm it
    assert "change 4" in Path(pursuit["bisect"]["draft"]).read_text()

    spent = len(runs())
    (again,) = night([repo.commit("a day later")], [], "--hunt").json["hunts"]
    assert "it is not new" in again["reason"]
    assert len(runs()) == spent + 1


def crashes_on(*words):
    code = f"if any(word in str(body) for word in {words}): print('KeyError: 7'); os._exit(1)"
    return f"import os\ndef on_request(body):\n    {code}"


@pytest.fixture
def served_night(nightowl, repo, tmp_path, journal):
    """Runs a night of GSM8K on a stand-in vLLM, whose commits have these faults."""

    def run(*faults):
        files = (vllm_files(tmp_path, on_import=fault) for fault in faults)
        commits = [repo.commit(f"change {number}", each) for number, each in enumerate(files)]
        config = GSM8K_CONFIG | {"num_questions": 4, "num_fewshot": 0, "max_concurrency": 1}
        check = {"kind": "gsm8k", "config": config}
        engine, hunt = install_vllm(tmp_path, on_import=faults[-1]), {"repo": str(repo.folder)}
        write_matrix(tmp_path, {"it": check}, engine=engine, hunt=hunt)
        record(Home(nightowl.home), [attempt(check="it", lane="cpu", commit=commits[0])])
        return commits, nightowl("run", "--nightly", "--commit", commits[-1], "--json")

    return run


@pytest.mark.slow
def test_a_crash_is_shrunk_bisected_and_checked_and_then_leads_every_view(
    served_night, nightowl, quick
):
    commits, result = served_night("", "", crashes_on("3 plus"), crashes_on("3 plus"))

    [pursuit] = result.json["hunts"]
    assert [pursuit[step]["verdict"] for step in ("repro", "shrink", "bisect", "crosscheck")] == [
        *("reproduced", "shrunk", "culprit", "confirmed")
    ]
    assert (pursuit["culprit"]["commits"], pursuit["culprit"]["requests"]) == ([commits[2]], 1)
    report = nightowl.home / "report"
    [script] = report.glob("scripts/repro-*.py")
    assert script.read_text() == Path(pursuit["shrink"]["script"]).read_text()
    views = {
        "summary": (report / "summary.md").read_text().partition("####")[0],
        "first page": (report / "index.html").read_text().partition("<h2>")[0],
        "status": quick("status").out.partition("STATE")[0],
        "draft": Path(pursuit["bisect"]["draft"]).read_text().partition("## ")[0],
    }
    for name, head in views.items():
        assert f"Culprit: {commits[2][:12]}" in head, name
        assert "python3 " in head, name
    assert f"culprit {commits[2][:12]} |" in (report / "summary.md").read_text()
    lines = offered_by(report / "hunts")
    assert {line.split()[1] for line in lines} >= {"shrink", "replay", "bisect", "verify"}
    for line in lines:
        ran = nightowl(line.split()[1], "--max-time", "0.001", *shlex.split(line)[2:])
        assert ran.status != 2, (line, ran.err)
    assert quick("status", "--json").json["culprits"] == [pursuit["culprit"]]


def test_a_commit_is_cleared_if_the_workload_fails_before_it_too(nightowl, repo, monkeypatch):
    commits = repo.line([fails()] * 2)
    monkeypatch.chdir(repo.folder)
    monkeypatch.setattr(os, "environ", nightowl.env | {"RUNS": str(nightowl.folder / "runs")})
    target = find_target(TargetOptions(command=["./check.sh"]), in_checkout=True)
    failure = attempt("failed", diagnosis=diagnose_text(IMA))
    options = HuntOptions(Home(nightowl.home), "", "", max_runs=9)

    with Display() as display:
        where = Repository.at(repo.folder)
        hunt = crosscheck(target, where, commits[1], Recipe(), failure, options, display).hunt

    assert (hunt.verdict, hunt.runs, hunt.blamed) == ("refuted", 2, [commits[1]])


def test_a_fault_that_had_gone_is_hunted_when_it_comes_back(night, nightowl, repo):
    commits = repo.line([PASSES, fails(), PASSES, fails()])
    earlier = [
        attempt(outcome, hour, check="it", lane="cpu", commit=commit, diagnosis=diagnosis)
        for hour, (commit, outcome, diagnosis) in enumerate(
            [(commits[0], "passed", None), (commits[1], "failed", diagnose_text(IMA))], -2
        )
    ]
    record(Home(nightowl.home), earlier)
    (pursuit,) = night(commits, [commits[2]] * 29, "--hunt").json["hunts"]
    assert pursuit["bisect"]["commit"] == commits[3]


@pytest.mark.slow
def test_a_changed_environment_blames_no_commit(night, repo):
    commits = repo.line([fails()] * 3)
    (pursuit,) = night(commits, commits[:1], "--hunt").json["hunts"]
    assert pursuit["bisect"]["verdict"] == "no_change"


def test_a_failure_that_does_not_come_again_is_not_bisected(night, repo):
    commits = repo.line(["((n > 1))"] * 2)
    result = night(commits, commits[:1], "--hunt")
    (pursuit,) = result.json["hunts"]
    assert (result.status, pursuit["bisect"]) == (1, None)
    assert (pursuit["repro"]["attempts"], pursuit["reason"]) == (20, "it did not fail again")


def test_hunting_needs_the_repository(hunt, nightowl, recorded):
    write_matrix(nightowl.folder, {"it": {"kind": "command", "command": ["true"]}})
    result = hunt("run", "--hunt")
    assert (result.status, "hunt: {repo: PATH}" in result.err, recorded()) == (2, True, [])


def test_a_hunt_that_cannot_write_leaves_the_runs_verdict(night, nightowl, repo):
    commits = repo.line([PASSES, fails()])
    nightowl.home.mkdir(exist_ok=True)
    (nightowl.home / "hunts").write_text("in the way")
    result = night(commits, commits[:1], "--hunt")
    assert (result.status, result.json["verdict"]) == (1, "failed")
    assert "hunts" in result.json["hunts"][0]["reason"]
