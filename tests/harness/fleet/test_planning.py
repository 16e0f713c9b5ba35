import os
from pathlib import Path
from unittest import mock

import pytest

from flaky_tracker.home import Home
from harness.engine.sources import NoWheelError
from harness.fleet.build_plan import PLAN, load_plan
from harness.fleet.history import fetch_history, store_history
from harness.fleet.planning import plan_hunt, plan_night
from harness.fleet.shards import shard_counts
from harness.matrix import load_matrix
from harness.matrix.ci_keys import HistoryKeys
from nightowl_base.errors import InfraError, InputError
from tests.support.engines import gsm8k_check
from tests.support.fleet import shell_check
from tests.support.records import attempt, record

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
