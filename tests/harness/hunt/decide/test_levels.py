import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.simulated_levels import Bench, Scenario, nightowl_search
from harness.hunt.decide.graph import CommitGraph
from harness.hunt.decide.levels import ArmValue, LevelPlanner

LINE = CommitGraph.line(list("abcdefghij"))


def search(graph, run, unjudgeable=()):
    planner, readings = LevelPlanner(graph), []
    while (belief := planner.weigh(readings, unjudgeable)).conclusion is None:
        assert len(readings) < 300
        commit = belief.next_commit()
        readings.append(ArmValue(commit, run(commit)))
    return belief, "".join(commit for commit, _ in readings)


@pytest.mark.parametrize("trouble", ["none", "outliers", "drift", "jump"])
@pytest.mark.parametrize("step", [0, 2])
def test_it_finds_a_step_and_blames_nobody_for_the_host(trouble, step):
    for seed in range(2):
        bench = Bench(Scenario(step, trouble), seed)
        assert nightowl_search(bench) == bench.culprit
        assert bench.runs < 200


@pytest.mark.parametrize(
    ("before", "after"), [(0, 0.06), (0, 3.2296e-4), (85e9, 74e9), (1.7016, 1.7017)]
)
def test_a_number_without_noise_takes_few_runs_and_ends_with_both_sides_in_turn(before, after):
    belief, ran = search(LINE, lambda commit: after if commit >= "d" else before)
    assert belief.conclusion.commits == ("d",)
    assert belief.levels == pytest.approx((before, after), abs=0, rel=1e-6)
    assert len(ran) <= 16
    assert ran.count("cd") + ran.count("dc") >= 5


def test_a_constant_has_not_changed():
    assert search(LINE, lambda commit: 0.0)[0].conclusion.verdict == "no_change"


def test_commits_that_cannot_run_make_a_range():
    belief, ran = search(LINE, lambda commit: float(commit >= "e"), unjudgeable="de")
    assert (belief.conclusion.verdict, belief.conclusion.commits) == ("range", ("d", "e", "f"))
    assert not set(ran) & set("de")


def test_a_culprit_on_a_merged_branch():
    graph = CommitGraph("a", "m", {"b": "a", "c": "b", "x": "a", "y": "x", "m": "cy"})
    assert search(graph, lambda commit: float(commit in "xym"))[0].conclusion.commits == ("x",)


@given(st.integers(0, 2**32), st.floats(1e-3, 1e6), st.floats(-10, 10))
def test_the_unit_and_the_level_do_not_matter(seed, scale, level):
    random = np.random.default_rng(seed)
    noisy = [(c, random.normal() + 2 * (c >= "d")) for c in random.choice(LINE.commits, 20)]
    plain, moved = (
        LevelPlanner(LINE).weigh([ArmValue(c, factor * (value + base)) for c, value in noisy])
        for factor, base in ((1, 0), (-scale, level))
    )
    assert dict(moved.suspects()) == pytest.approx(dict(plain.suspects()), abs=1e-6)
