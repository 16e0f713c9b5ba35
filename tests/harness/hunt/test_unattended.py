from pathlib import Path

import pytest

from flaky_tracker.diagnosis import diagnose_text
from flaky_tracker.home import Home
from tests.support.engines import write_matrix
from tests.support.records import attempt, record
from tests.support.repos import IMA, PASSES, fails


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
