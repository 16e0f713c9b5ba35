"""Hunts that follow a number, seek a fix, or go through releases."""

import json
from datetime import timedelta

import pytest
from msgspec.structs import replace

from flaky_tracker.home import Home
from flaky_tracker.records import now
from tests.support.engines import write_matrix
from tests.support.files import serving_files
from tests.support.gates import drift, maths
from tests.support.records import attempt, record
from tests.support.repos import PASSES, fails
from tests.support.wheels import publish_vllm


def prints(level, name="tokens_per_second"):
    """The level, give or take 4 by the run's number, after a line that must not count."""
    return f"echo {name}=1; echo {name}=$(({level} + n * n * 7 % 9 - 4))"


def bisect(hunt, repo, good, bad, *options, target=("--", "./check.sh")):
    ends = ("--repo", repo.folder, "--good", good, "--bad", bad)
    return hunt("bisect", *ends, "--json", *options, *target)


def test_a_slowdown_is_bisected_around_gaps_and_commits_that_give_nothing(hunt, repo):
    sometimes = f"{prints(85)}; if ((n % 4 == 1)); then echo tokens_per_second=NaN; fi"
    commits = repo.line([sometimes, prints(85), prints(85), prints(70), "exit 1", prints(70)])

    found = bisect(hunt, repo, commits[0], commits[-1], "--metric", "tokens_per_second").json

    assert (found["verdict"], found["commit"]) == ("culprit", commits[3])
    assert (found["before"], found["after"]) == pytest.approx((85, 70), abs=3)
    assert found["left_out"] >= 1
    assert "tokens_per_second fell from" in found["summary"]
    assert hunt("report", "--json").status == 0


def test_a_metric_that_is_not_given_is_named_after_one_run(hunt, repo, runs):
    commits = repo.line([prints(85), prints(70)])
    result = bisect(hunt, repo, *commits, "--metric", "speed", "-j", 4)
    assert (result.status, len(runs())) == (2, 1)
    assert 'no metric "speed"; it gives exit_status, seconds, tokens_per_second' in result.err


def test_an_end_without_values_is_never_no_change(hunt, repo):
    commits = repo.line(["echo x=5", "echo x=5", "echo x=nan"])
    result = bisect(hunt, repo, commits[0], commits[-1], "--metric", "x", "--max-runs", 90)
    assert (result.status, result.json["skipped"].keys()) == (4, {commits[-1]})
    assert result.json["runs"] < 90


@pytest.mark.parametrize(
    ("name", "after", "has_good", "verdict"),
    [
        ("tokens_per_second", 85, True, "fixed"),
        ("tokens_per_second", 78, True, "not_fixed"),
        ("tokens_per_second", 85, False, "fixed"),
        ("latency", 85, False, "not_fixed"),
        ("items", 85, False, "inconclusive"),
    ],
)
def test_verify_says_whether_a_number_came_back(hunt, repo, name, after, has_good, verdict):
    good, *ends = repo.line([f"echo {name}={level}" for level in (85.5, 70, after)])
    sides = ("--before", ends[0], "--after", ends[1], *["--good", good] * has_good)
    asked = ("--repo", repo.folder, *sides, "--metric", name, "--json")
    found = hunt("verify", *asked, "--", "./check.sh").json
    assert (found["verdict"], found["after"]["level"]) == (verdict, after)


def test_repro_and_isolate_show_the_number(hunt):
    command = ("--metric", "ms", "--json", "--", "sh", "-c", "echo ms=${FAST:-9}")
    assert hunt("repro", "-n", 2, *command).json["values"] == [9, 9]
    (finding,) = hunt("isolate", "--switch", "FAST=4", *command).json["findings"]
    assert (finding["effect"], finding["level"]) == ("moved", 4)


@pytest.mark.parametrize(
    ("broken", "mended", "options"),
    [(fails(), PASSES, ()), ("echo x=70", "echo x=85", ("--metric", "x"))],
)
def test_find_fix_names_the_commit_that_mended_it(hunt, repo, broken, mended, options):
    commits = repo.line([broken, broken, broken, mended, mended])

    found = bisect(hunt, repo, commits[-1], commits[0], "--find", "fix", *options).json

    assert (found["commit"], found["suspects"][0]["commit"]) == (commits[3], commits[3])
    assert found["summary"].startswith(f'The fix is {commits[3][:12]}, "change 3"')
    assert hunt("status", "--json").json["culprits"] == []
    swapped = bisect(hunt, repo, commits[0], commits[-1], "--find", "fix", *options)
    assert (swapped.status, "--bad is the older end" in swapped.err) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("check", "faults", "options", "verdict"),
    [
        (drift, {"jitter": 0.2}, (), "culprit"),
        (drift, {"jitter": 0.01}, ("--metric", "drift"), "culprit"),
        (maths, {"wrong": [1, 2]}, ("--metric", "accuracy"), "no_change"),
        (maths, {"wrong": [*range(1, 16)]}, ("--metric", "accuracy"), "culprit"),
    ],
)
def test_gates_need_no_baseline(hunt, repo, tmp_path, journal, check, faults, options, verdict):
    commits = [repo.commit("x", {"faults.json": json.dumps(each)}) for each in ({}, faults)]
    write_matrix(tmp_path, {"it": check(tmp_path)})
    found = bisect(hunt, repo, *commits, *options, target=["it"]).json
    assert found["verdict"] == verdict, found["summary"]


@pytest.mark.slow
def test_releases_need_no_repository_and_one_that_does_not_install_is_skipped(hunt, tmp_path):
    for version in ("0.27.0", "0.28.0", "0.29.0", "0.30.0rc1", "0.30.0"):
        publish_vllm(tmp_path / "index" / "pypi", version)
    for version in ("0.27.0", "0.28.0", "0.30.0"):
        publish_vllm(tmp_path / "index" / version / "cpu", version)
    code = "from vllm._version import __version__ as v; assert v > '0.29'"
    write_matrix(tmp_path, {"it": {"kind": "command", "command": ["{python}", "-c", code]}})
    ends = ("--find", "fix", "--bad", "0.27", "--good", "v0.30.0", "--build-from", "release")

    with serving_files(tmp_path / "index") as (url, _):
        env = {"NIGHTOWL_VLLM_WHEELS_URL": url, "PIP_INDEX_URL": f"{url}/pypi"}
        found = hunt("bisect", "it", *ends, "--json", env=env).json
        installed = hunt("engine", "install", "--version", "0.28", "--json", env=env).json

    assert (found["verdict"], found["range"]) == ("range", ["v0.29.0", "v0.30.0"]), found
    assert installed["commit"] == "v0.28.0"


@pytest.mark.slow
def test_a_green_night_bisects_a_step_once(hunt, repo, nightowl):
    commits = repo.line(["echo latency=5"] * 2 + ["echo latency=9"] * 2)
    check = {"kind": "command", "command": ["../check.sh"]}
    path = write_matrix(repo.folder, {"it": check}, hunt={"repo": ".."})
    start = now() - timedelta(days=12)
    earlier = [
        attempt(
            check="it", lane="cpu", commit=commits[-(n > 7)], metrics={"latency": 5.0 + 4 * (n > 7)}
        )
        for n in range(10)
    ]
    dated = [replace(a, id=f"n{n}", started_at=start + timedelta(n)) for n, a in enumerate(earlier)]
    record(Home(nightowl.home), dated)

    first, second = (
        nightowl("run", "--matrix", path, "--commit", commits[-1], "--hunt", "--json") for _ in "12"
    )

    (pursuit,) = first.json["hunts"]
    assert (first.status, pursuit["bisect"]["commit"]) == (0, commits[2])
    assert second.json["hunts"] == []
