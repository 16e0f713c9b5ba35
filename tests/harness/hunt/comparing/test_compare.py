"""The gates in hunts, over a repository whose commits carry the engine's faults."""

import json

import pytest

from tests.support.engines import command_check, write_matrix
from tests.support.gates import drift, maths, pin, run_with, speed

LANES = {"cpu": {"vendor": "cpu"}, "arm": {"vendor": "cpu"}, "l4": {"vendor": "nvidia"}}


@pytest.fixture
def commit(repo, journal):
    return lambda **faults: repo.commit("A change", {"faults.json": json.dumps(faults)})


def marks_of(result):
    return {(r["lane"], r["check"], r["measure"]): r["verdict"] for r in result.json["rows"]}


@pytest.mark.slow
def test_one_table_of_accuracy_drift_and_speed(nightowl, tmp_path, journal, commit):
    before, after = commit(step=0.01), commit(step=0.12, wrong=list(range(1, 16)), jitter=0.01)
    checks = {"maths": maths(tmp_path), "drift": drift(tmp_path), "speed": speed(tmp_path)}
    write_matrix(tmp_path, checks)
    ends = ("--before", before, "--after", after)

    result = nightowl("compare", "--repo", "repo", *ends, "--rounds", 3, "--json")

    marks = {measure: mark for (_, _, measure), mark in marks_of(result).items()}
    assert (result.status, result.json["verdict"]) == (1, "worse")
    assert [marks[m] for m in ("accuracy", "drift", "time per token")] == ["worse", "same", "worse"]
    assert (
        "| cpu | maths | accuracy | 1.000 | 0.625 | WORSE | -37.5 points" in result.json["markdown"]
    )
    started = [start["environment"]["NIGHTOWL_COMMIT"] for start in journal.starts()]
    assert started == [before, after, after, before, before, after], "one start a turn, interleaved"


@pytest.mark.slow
def test_lanes_merge_and_an_absent_one_is_missing(hunt, tmp_path, journal, commit):
    only = commit()
    write_matrix(tmp_path, {"drift": drift(tmp_path, lanes=list(LANES))}, LANES)
    ends = ("--before", only, "--after", only)

    own = hunt("compare", "--repo", "repo", *ends, "--lane", "cpu")
    assert hunt("compare", "--repo", "repo", *ends, "--lane", "arm", "--home", "arm").status == 0
    assert hunt("import", "arm").status == 0
    merged = hunt("compare", "--merge", *ends, "--json")

    assert own.status == 0
    assert "| arm | drift |  |  |  | missing | it did not run |" in own.out
    assert len(journal.starts()) == 8, "a commit against itself still has its own starts"
    assert (merged.status, merged.json["verdict"]) == (3, "incomplete")
    assert marks_of(merged) == {
        ("arm", "drift", "drift"): "same",
        ("cpu", "drift", "drift"): "same",
        ("l4", "drift", ""): "missing",
    }


def test_a_new_failure_is_repeated_and_a_spent_budget_resumes(hunt, tmp_path, commit):
    before, after = commit(), commit(broken=True)
    write_matrix(tmp_path, {"it": command_check("assert open('faults.json').read() == '{}'")})
    call = ("compare", "--repo", "repo", "--before", before, "--after", after, "--json")

    cut = hunt(*call, "--max-runs", 1)
    whole = hunt(*call)

    assert (cut.status, marks_of(cut)) == (4, {("cpu", "it", ""): "missing"})
    assert (whole.status, whole.json["hunt"]) == (1, cut.json["hunt"])
    assert whole.json["rows"][0]["after_text"] == "4 of 4"


def test_a_commit_that_does_not_build_is_missing(hunt, tmp_path, commit):
    ends = ("--before", commit(), "--after", commit(broken=True))
    write_matrix(tmp_path, {"drift": drift(tmp_path)})
    result = hunt("compare", "--repo", "repo", *ends, "--build", "! grep broken faults.json")
    assert result.status == 3
    assert f"| missing | {ends[3][:12]} is skipped" in result.out


@pytest.mark.slow
def test_a_gate_is_a_target_for_bisect(hunt, nightowl, tmp_path, commit):
    """Neither the threshold nor the mean would see this drift: the baseline applies in the hunt."""
    pin(nightowl, run_with(nightowl, drift(tmp_path, expected_nll=2)))
    commits = [commit(jitter=jitter) for jitter in (0, 0.01, 0.06, 0.07)]
    ends = ("--good", commits[0], "--bad", commits[-1])
    result = hunt("bisect", "--repo", "repo", *ends, "it", "--json")
    assert (result.json["verdict"], result.json["commit"]) == ("culprit", commits[2])
