import msgspec
import pytest

from flaky_tracker.home import Home
from flaky_tracker.records import now
from harness.fleet.build_plan import BuildPlan, HuntRequest, shard_home
from harness.fleet.hunts import LaneAnswer, hunt_summary
from harness.matrix.load import empty_matrix


@pytest.mark.parametrize(("answered_in", "status"), [("tonight", 0), ("last-night", 3)])
def test_an_earlier_builds_answer_does_not_speak_for_a_silent_lane(
    tmp_path, monkeypatch, answered_in, status
):
    monkeypatch.chdir(tmp_path)
    hunt = HuntRequest(kind="repro", check="it", before=None, runs=None)
    plan = BuildPlan(
        run_id="tonight",
        commit="a" * 40,
        tags=[],
        branch=None,
        deadline=now(),
        shards={"cpu": [[]]},
    )
    path = shard_home("cpu", 0).folder / "answers" / "one.json"
    path.parent.mkdir(parents=True)
    path.write_bytes(msgspec.json.encode(LaneAnswer(answered_in, "cpu", now(), 0, "No failure.")))

    summary, found = hunt_summary(plan, hunt, empty_matrix(), Home(tmp_path))

    assert (found, "never answered" in summary) == (status, bool(status))
