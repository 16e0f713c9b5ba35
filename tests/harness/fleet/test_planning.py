import os
import re
from pathlib import Path
from unittest import mock

import pytest

from flaky_tracker.home import Home
from harness.engine.sources import NoWheelError
from harness.fleet import buildkite
from harness.fleet.build_plan import PLAN, load_plan
from harness.fleet.buildkite_upload import upload_night
from harness.fleet.commits import trust_checkout
from harness.fleet.history import fetch_history, store_history
from harness.fleet.planning import plan_hunt, plan_night
from harness.fleet.shards import shard_counts
from harness.matrix import load_matrix
from harness.matrix.ci_keys import HistoryKeys
from nightowl_base.errors import InfraError, InputError
from nightowl_base.git import GitError, git
from tests.support.engines import gsm8k_check
from tests.support.fleet import shell_check
from tests.support.records import attempt, record
from tests.support.web_services import registry

PASSES = shell_check("true")


def night(path, revision=None, warn=pytest.fail):
    return plan_night(load_matrix(path), revision, "night", warn)


def checks_of(plan):
    return sorted([planned.check for planned in shard] for shard in plan.shards["cpu"])


def test_shards_follow_the_recorded_durations(fleet):
    commit, earlier = fleet.merge(), Home(fleet.folder / "earlier")
    seconds = {"a": 10, "b": 10, "c": 10, "long": 35}
    record(earlier, [attempt(check=c, lane="cpu", duration_seconds=s) for c, s in seconds.items()])
    record(earlier, [attempt("failed", check="long", lane="cpu", duration_seconds=1)])
    store_history(HistoryKeys(), earlier, "earlier")
    plan = night(fleet.configure(dict.fromkeys(seconds, PASSES), {"cpu": {"shards": 2}}))
    assert checks_of(plan) == [["a", "b", "c"], ["long"]]
    assert load_plan() == plan
    (bundle,) = Home(PLAN).bundles()
    due = {(due.id, due.commit) for due in bundle.plan().due}
    assert due == {(planned.id, commit) for shard in plan.shards["cpu"] for planned in shard}


def test_checks_of_one_server_stay_together_and_no_shard_only_skips(fleet):
    fleet.merge()
    checks = {name: gsm8k_check(fleet.folder) for name in ("one", "two")}
    checks |= {"off": shell_check("true", skip="not now"), "alone": PASSES}
    path = fleet.configure(checks, {"cpu": {"shards": 8}, "idle": {"nightly": False}})
    assert shard_counts(load_matrix(path)) == {"cpu": 2}
    assert checks_of(night(path)) == [["alone"], ["one", "two", "off"]]


def test_a_night_is_planned_without_its_history(fleet):
    fleet.merge()
    checks, warnings = {"a": PASSES, "b": PASSES}, []
    path = fleet.configure(checks, {"cpu": {"shards": 2}}, history={"remote": "nowhere"})
    assert checks_of(night(path, warn=warnings.append)) == [["a"], ["b"]]
    assert "the history cannot be fetched" in warnings[0]


def test_the_commit_is_the_newest_that_has_had_time_to_be_built(fleet):
    with mock.patch.dict(os.environ, GIT_COMMITTER_DATE="2020-01-01T00:00:00Z"):
        old = fleet.merge()
    new = fleet.merge()
    fleet.engine.git("tag", "v1.0")
    path = fleet.configure({"a": PASSES}, min_commit_age_minutes=60)
    assert night(path).commit == old
    named = night(path, new[:8])
    assert (named.commit, named.tags, named.branch) == (new, ["v1.0"], "main")


def test_a_commit_without_a_lanes_wheel_is_passed_over(fleet, monkeypatch):
    _, with_wheel, newest = (fleet.merge() for _ in range(3))
    path = fleet.configure({"a": PASSES}, {"cpu": {"python": None, "wheel": True}})
    assert night(path).commit == newest  # while the index cannot be reached

    def index(vendor, commit):
        if commit != with_wheel:
            raise NoWheelError("none")

    monkeypatch.setattr("harness.engine.sources.makers_index", index)
    assert night(path).commit == with_wheel


def test_the_commit_has_every_image_but_those_of_a_lane_that_has_none(fleet):
    daily, built, _docs_only = (fleet.merge() for _ in range(3))
    tags = {f"cpu:{daily}", f"cuda:{daily}", f"cuda:{built}"}
    with registry(tags) as host:
        lanes = {name: {"image": f"{host}/{name}:{{commit}}"} for name in ("cpu", "rocm", "cuda")}
        lanes["private"] = {"image": f"{host}/private:{{commit}}"}
        plan = night(fleet.configure({"a": PASSES}, lanes))
    assert plan.commit == daily
    assert plan.unpublished == {"rocm": f"there is no image {host}/rocm:{daily}"}


def test_a_pull_requests_image_is_looked_for_and_run_in_its_own_repository(fleet):
    merged, proposed = fleet.merge(), fleet.merge()
    fleet.engine.git("update-ref", "refs/pull/5/head", proposed)
    fleet.engine.git("update-ref", "refs/heads/main", merged)
    os.environ["STAND_IN_BUILD"] = str(fleet.folder)
    with registry({f"pre:{proposed}"}) as host:
        keys = {"image": f"{host}/post:{{commit}}", "unmerged_image": f"{host}/pre:{{commit}}"}
        path = fleet.configure({"a": PASSES}, {"cpu": keys})
        assert night(path, "pull/5/head").unpublished == {}
    Path("nightly.yml").write_text(buildkite.nightly(load_matrix(path)))
    upload_night(load_matrix(path), Path("nightly.yml"), "pull/5/head", pytest.fail)
    assert f"{host}/pre:" in (fleet.folder / "uploaded.jsonl").read_text()


def test_a_log_that_gits_host_would_refuse_costs_only_its_middle(fleet, monkeypatch):
    monkeypatch.setattr("harness.fleet.history._MOST_FILE_BYTES", 8000)
    home, later = Home(fleet.folder / "home"), Home(fleet.folder / "later")
    record(home, [attempt()])
    logs = home.bundles()[0].log_folder("big")
    (logs / "engine.log").write_text(f"start{'.' * 9000}end")
    (logs / "cuda.coredump").write_bytes(bytes(9000))

    store_history(HistoryKeys(), home, "night")
    fetch_history(HistoryKeys(), later)

    (kept,) = later.folder.glob("bundles/*/logs/big/*")
    assert re.fullmatch(r"start\.+\n.*artifacts.*\n\.+end", kept.read_text())
    assert kept.stat().st_size < 8000


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a checkout to another user")
def test_root_in_a_container_can_read_the_agents_checkout(fleet):
    fleet.checkout.commit("first")
    os.chown(fleet.checkout.folder, 12345, 12345)
    with pytest.raises(GitError, match="dubious ownership"):
        git(Path.cwd(), "status")
    trust_checkout()
    git(Path.cwd(), "status")


def test_the_plan_warns_where_the_matrix_does_not_fit_the_commit(fleet):
    fleet.merge({"vllm/envs.py": "", "tests/test_new.py": ""})
    plan = night(fleet.configure({"kernel": {"kind": "pytest", "tests": ["tests/test_old.py"]}}))
    assert "At this commit, there is no test tests/test_old.py (kernel)" in plan.warnings


def test_an_engine_that_cannot_be_cloned_is_infra(fleet):
    with pytest.raises(InfraError, match="git failed"):
        night(fleet.configure({"a": PASSES}, repo=str(fleet.folder / "gone")))


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ({"KIND": "repor"}, 'did you mean "repro"'),
        ({"CHECK": "a; touch pwned"}, "NIGHTOWL_HUNT_CHECK is"),
        ({"LANES": "cpu, l40"}, "where the hunt cannot run"),
        ({"COMMIT": "--upload-pack=touch pwned"}, "is not a commit's hash"),
        ({"COMMIT": "no-such-branch"}, "the engine has no commit"),
        ({"RUNS": "1e3"}, "give a whole number"),
        ({"KIND": "bisect"}, "a bisect needs one"),
        ({"KIND": " Bisect", "BEFORE": "main"}, "are the same commit"),
    ],
)
def test_a_hunts_inputs_are_checked_before_any_lane_starts(fleet, typed, cause):
    fleet.merge()
    typed = {"KIND": "repro", "CHECK": "a"} | typed
    environment = {f"NIGHTOWL_HUNT_{name}": value for name, value in typed.items()}
    with pytest.raises(InputError, match=cause):
        plan_hunt(load_matrix(fleet.configure({"a": PASSES})), environment, "hunt")
    assert not PLAN.exists()


@pytest.mark.parametrize("is_in_git", [True, False])
def test_builds_that_store_side_by_side_lose_nothing(fleet, is_in_git):
    kept = fleet.folder / "kept"
    kept.mkdir()
    commands = {
        "fetch": f'cp -r {kept}/. "$NIGHTOWL_HOME"',
        "store": f'cp -r "$NIGHTOWL_HOME"/. {kept}',
    }
    keys = HistoryKeys() if is_in_git else HistoryKeys(**commands)
    one, other, later = (Home(fleet.folder / name) for name in ("one", "other", "later"))
    for home in (one, other):
        fetch_history(keys, home)
        record(home, [attempt()])
        home.index_path.touch()
    for home in (one, other):
        store_history(keys, home, "night")
    fetch_history(keys, later)
    assert [len(bundle.attempts()) for bundle in later.bundles()] == [1, 1]
    assert not later.index_path.exists()
    assert fleet.checkout.git("status", "--porcelain") == ""
    assert not list(Path(fleet.remote).glob("refs/heads/*"))
