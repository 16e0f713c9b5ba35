import random
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.simulated_bisect import Fault, Scenario, with_planner, with_workers
from harness.hunt.decide.bisect import NO_CHANGE_PRIOR, SUSPECT_WEIGHT, BisectPlanner, CommitGraph
from harness.hunt.decide.rates import CHANGED_PRIOR, RATES, STEADY_PRIOR
from nightowl_base.counts import Counts


def names(numbers):
    return tuple(str(number) for number in numbers)


def line(commits):
    return CommitGraph.line(names(range(commits + 1)))


# 0 - 1 - 2 ----- 6 - 7      6 merges 3-4-5, which forked from 1 and took in 2 on the way.
#      \   \     /
#       3 - 4 - 5
MERGED = CommitGraph(
    "0",
    "7",
    {"1": ["0"], "2": ["1"], "3": ["1"], "4": ["3", "2"], "5": ["4"], "6": ["2", "5"], "7": ["6"]},
)


@dataclass
class Hunt:
    graph: CommitGraph
    culprit: int
    rates: tuple[float, float] = (0, 1)
    broken: tuple[str, ...] = ()
    weights: dict = field(default_factory=dict)
    earlier: dict = field(default_factory=dict)
    build_cost: float = 10

    def run(self):
        planner = BisectPlanner(self.graph, self.weights)
        draw = random.Random(1).random
        counts, self.built, self.skipped, self.runs = dict(self.earlier), set(), set(), 0
        while (belief := planner.assess(counts, self.skipped)).conclusion is None:
            commit = belief.next_commit(self.built, self.build_cost)
            if commit is None:
                break
            assert commit not in self.skipped
            assert self.runs < 2000
            if commit in self.broken:
                self.skipped.add(commit)
                continue
            ancestors = self.graph.ancestors(self.graph.position[commit])
            rate = self.rates[int(ancestors[self.graph.position[str(self.culprit)]])]
            counts[commit] = counts.get(commit, Counts()).plus(draw() < rate)
            self.built.add(commit)
            self.runs += 1
        self.belief = belief
        return self


ALL_CLEAN = {commit: Counts(1, 0) for commit in names(range(200))}
ALL_FAILED = {commit: Counts(1, 1) for commit in names(range(200, 257))}

# name: the hunt, its verdict, the commits that it names, and the most runs that it may take.
SCENARIOS = {
    "certain failure": (Hunt(line(256), 100), "culprit", [100], 22),
    "certain failure, free builds": (Hunt(line(256), 100, build_cost=0), "culprit", [100], 18),
    "eight commits": (Hunt(line(8), 5), "culprit", [5], 13),
    "a single commit": (Hunt(line(1), 1), "culprit", [1], 13),
    "first of a long range": (Hunt(line(4096), 1), "culprit", [1], 35),
    "last of a long range": (Hunt(line(4096), 4096), "culprit", [4096], 35),
    "one in ten": (Hunt(line(64), 20, (0, 0.1)), "culprit", [20], 500),
    "flaky, then worse": (Hunt(line(64), 20, (0.1, 0.5)), "culprit", [20], 250),
    "flaky, then certain": (Hunt(line(64), 20, (0.3, 1)), "culprit", [20], 80),
    "always passes": (Hunt(line(256), 1, (0, 0)), "no_change", [], 320),
    "always fails": (Hunt(line(256), 1, (1, 1)), "no_change", [], 25),
    "steadily flaky": (Hunt(line(64), 1, (0.3, 0.3)), "no_change", [], 200),
    "history settles it": (
        Hunt(line(256), 200, earlier=ALL_CLEAN | ALL_FAILED),
        *("culprit", [200], 0),
    ),
    "a wrong hunch": (
        Hunt(line(256), 9, weights=dict.fromkeys(names(range(200, 230)), 1000)),
        *("culprit", [9], 45),
    ),
    "the culprit does not build": (Hunt(line(32), 9, broken=("9",)), "range", [9, 10], 26),
    "its parent does not build": (Hunt(line(32), 9, broken=("8",)), "range", [8, 9], 26),
    "a hunch cannot split a range": (
        Hunt(line(32), 9, broken=("9",), weights={"10": 1000}),
        *("range", [9, 10], 30),
    ),
    "history can split a range": (
        Hunt(line(32), 9, broken=("9",), earlier={"9": Counts(5, 5)}),
        *("culprit", [9], 20),
    ),
    "at the edge of a long broken stretch": (
        Hunt(line(128), 100, broken=names(range(40, 100))),
        *("range", range(40, 101), 40),
    ),
    "neither end builds": (Hunt(line(16), 5, broken=("0", "16")), "culprit", [5], 20),
    "a broken commit on a branch": (Hunt(MERGED, 3, broken=("3",)), "range", [3, 4], 20),
    **{f"merges, commit {n}": (Hunt(MERGED, n), "culprit", [n], 16) for n in range(1, 8)},
}


@pytest.mark.parametrize(
    ("hunt", "verdict", "commits", "most_runs"), SCENARIOS.values(), ids=SCENARIOS
)
def test_scenario(hunt, verdict, commits, most_runs):
    conclusion = hunt.run().belief.conclusion

    assert (conclusion.verdict, conclusion.commits) == (verdict, names(commits))
    assert conclusion.confidence >= 0.95
    assert hunt.runs <= most_runs


@pytest.mark.parametrize(
    "hunt",
    [
        Hunt(line(4096), 4096, broken=("4096",)),
        Hunt(line(256), 1, broken=("0",)),
        Hunt(line(8), 3, broken=names(range(9))),
    ],
    ids=["the bad end does not build", "the good end does not build", "nothing builds"],
)
def test_a_change_that_is_out_of_reach_ends_the_hunt_and_is_not_called_no_change(hunt):
    assert hunt.run().belief.conclusion is None


def test_a_broken_stretch_elsewhere_is_stepped_over():
    hunt = Hunt(line(256), 40, broken=names(range(110, 200))).run()

    assert hunt.belief.conclusion.commits == ("40",)
    assert 1 <= len(hunt.skipped) <= 4


def test_a_long_range_is_not_named_while_its_neighbour_is_as_likely_as_any_in_it():
    planner, broken = BisectPlanner(line(128)), names(range(10, 99))
    counts = {"9": Counts(20, 0), "100": Counts(20, 20)}
    belief = planner.assess(counts, broken)

    assert (belief.conclusion, belief.next_commit(counts, 10)) == (None, "99")
    assert planner.assess(counts | {"99": Counts(2, 2)}, broken).conclusion.commits[-1] == "99"


def test_a_right_hunch_saves_builds():
    hunch = Hunt(line(256), 100, weights=dict.fromkeys(names(range(96, 104)), SUSPECT_WEIGHT))
    assert len(hunch.run().built) < len(Hunt(line(256), 100).run().built)


def test_dear_builds_are_traded_for_runs():
    free, dear = (Hunt(line(256), 100, (0, 0.2), build_cost=cost).run() for cost in (0, 10))
    assert len(dear.built) <= 14 < 25 <= len(free.built)


def test_a_built_commit_is_preferred_and_builds_of_other_ranges_are_ignored():
    belief = BisectPlanner(line(256)).assess({"0": Counts(30, 0)})
    assert belief.next_commit(["120", "elsewhere"], build_cost=10) == "120"
    assert belief.next_commit(["120"], build_cost=0) != "120"


def test_rates_are_estimated_at_both_ends():
    counts = {"0": Counts(200, 20), "8": Counts(200, 120)}
    assert BisectPlanner(line(8)).assess(counts).rates == pytest.approx((0.1, 0.6), abs=0.03)


def test_an_unfinished_hunt_gives_its_narrowest_range():
    belief = BisectPlanner(line(256)).assess({"40": Counts(9, 0), "50": Counts(9, 9)})
    credible = belief.credible_range()

    assert belief.conclusion is None
    assert credible.commits == names(range(41, 51))
    assert credible.confidence > 0.99
    assert len(belief.credible_range(0.45).commits) == 5
    assert {commit for commit, _ in belief.suspects(10)} == set(credible.commits)


def test_a_higher_confidence_withholds_the_verdict():
    counts = {"3": Counts(20, 0), "4": Counts(2, 0), "5": Counts(20, 20)}
    assert BisectPlanner(line(8)).assess(counts).conclusion.commits == ("5",)
    assert BisectPlanner(line(8), confidence=0.99999).assess(counts).conclusion is None


def test_pending_runs_spread_over_the_suspects():
    belief = BisectPlanner(line(256)).assess({"0": Counts(30, 0), "256": Counts(30, 30)})
    batch = []
    for _ in range(7):
        batch.append(belief.next_commit(pending=batch))

    assert np.diff(sorted([0, *map(int, batch), 256])).max() <= 64


@st.composite
def evidence(draw, most):
    tallies = st.integers(0, most).flatmap(
        lambda n: st.builds(Counts, st.just(n), st.integers(0, n))
    )
    return draw(st.dictionaries(st.sampled_from(MERGED.commits), tallies))


@given(evidence(most=8))
def test_probabilities_match_bayes_rule_written_out(counts):
    def likelihood(culprit, before, after):
        product = 1.0
        for commit, seen in counts.items():
            rate = after if MERGED.ancestors(MERGED.position[commit])[culprit] else before
            product = product * rate**seen.failures * (1 - rate) ** (seen.attempts - seen.failures)
        return product

    joint = [NO_CHANGE_PRIOR * (STEADY_PRIOR * likelihood(0, RATES, RATES)).sum()] + [
        (1 - NO_CHANGE_PRIOR) / 7 * (CHANGED_PRIOR * likelihood(c, RATES[:, None], RATES)).sum()
        for c in range(1, 8)
    ]
    belief = BisectPlanner(MERGED).assess(counts)
    suspects = dict(belief.suspects())

    found = [belief.no_change, *(suspects[commit] for commit in MERGED.commits[1:])]
    assert found == pytest.approx(np.array(joint) / sum(joint))


@pytest.mark.filterwarnings("error")
@given(evidence(most=10**6), st.lists(st.sampled_from(MERGED.commits), max_size=3))
def test_any_counts_in_any_order_give_one_sound_answer(counts, pending):
    forward = BisectPlanner(MERGED).assess(counts)
    backward = BisectPlanner(MERGED).assess(dict(reversed(counts.items())))

    assert forward.no_change + sum(chance for _, chance in forward.suspects()) == pytest.approx(1)
    assert forward.credible_range().commits
    assert forward.next_commit(counts, 3, pending) == backward.next_commit(counts, 3, pending[::-1])


@pytest.mark.parametrize("weight", [0, -1, float("inf"), float("nan")])
def test_no_weight_excludes_a_commit(weight):
    with pytest.raises(ValueError, match="never excludes"):
        BisectPlanner(line(4), {"2": weight})


def test_simulated_hunts_are_right_and_cheap():
    trials = [with_planner(Fault(Scenario(0, 0.5), seed)) for seed in range(50)]

    assert fmean(trial.right for trial in trials) >= 0.94
    assert fmean(trial.runs + 10 * trial.builds for trial in trials) <= 175


@pytest.mark.slow
def test_simulated_steady_rates_are_not_blamed_on_a_commit():
    verdicts = [with_planner(Fault(Scenario(0.3, 0.3), seed)).verdict for seed in range(50)]
    assert verdicts.count("no_change") >= 49


@pytest.mark.slow
def test_eight_workers_build_ahead_and_so_take_half_the_time_even_for_a_certain_fault():
    faults = [(Scenario(0, 1, build_cost=10), seed) for seed in range(10)]
    one, eight = ([with_workers(Fault(*fault), count) for fault in faults] for count in (1, 8))

    assert all(trial.right for trial in eight)
    assert 2 * sum(trial.elapsed for trial in eight) <= sum(trial.elapsed for trial in one)
    assert sum(trial.builds for trial in eight) <= 3 * sum(trial.builds for trial in one)


@pytest.mark.slow
def test_eight_workers_stay_right_in_a_third_of_the_time():
    scenario = Scenario(0, 0.5, build_cost=0)
    one, eight = ([with_workers(Fault(scenario, s), count) for s in range(20)] for count in (1, 8))

    assert sum(trial.right for trial in eight) >= 19
    assert 3 * sum(trial.elapsed for trial in eight) <= sum(trial.elapsed for trial in one)
