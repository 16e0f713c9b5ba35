"""`bisect --metric` beside repeated medians and a Mann-Whitney search, on simulated numbers.

python -m benchmarks.bench_levels [TRIALS [FIRST_SEED]]

A rival is given its cheapest setting that is right 95 times in 100: once for each row, as if the
step's size were known beforehand, and once for all three sizes, as a user would have to choose.
"""

import math
import sys
from functools import cache
from statistics import fmean

from benchmarks.markdown import print_header, print_row, share
from benchmarks.simulated_levels import (
    Bench,
    Scenario,
    Search,
    mann_whitney_search,
    median_search,
    nightowl_search,
)

FIRST_SEED = 1_000_000  # the planner was tuned on seeds from 0
STEPS = (1, 2, 4)
RIGHT, FALSE_BLAME, COST_RATIO = 0.95, 0.01, 1.5
RIVALS = {f"medians of {n}": median_search(n) for n in (1, 3, 5, 7, 11, 15, 23, 35, 51, 75)} | {
    f"Mann-Whitney by {batch}, p {level}": mann_whitney_search(batch, level)
    for batch, level in ((3, 0.05), (5, 0.01), (10, 0.01), (10, 0.001))
}


@cache
def measure(search: Search, scenario: Scenario, seeds: range) -> tuple[int, float, float]:
    """Give how often it was right, its mean cost and its mean runs."""
    benches = [Bench(scenario, seed) for seed in seeds]
    right = sum(search(bench) == bench.culprit for bench in benches)
    return right, fmean(bench.cost for bench in benches), fmean(bench.runs for bench in benches)


def cheapest_rival(scenario: Scenario, right_on: list[Scenario], seeds: range) -> tuple[float, str]:
    able = (
        (measure(search, scenario, seeds)[1], name)
        for name, search in RIVALS.items()
        if all(measure(search, each, seeds)[0] >= RIGHT * len(seeds) for each in right_on)
    )
    return min(able, default=(math.inf, ""))


def main(trials: int = 200, first_seed: int = FIRST_SEED) -> int:
    seeds, missed = range(first_seed, first_seed + trials), False
    rivals = ("rival that knows the step ÷ ours", "rival for all three steps ÷ ours")
    print_header("256 commits, a build worth 10 runs", "trouble", "step", "right", "cost", *rivals)
    for trouble in ("none", "outliers", "drift"):
        scenarios = [Scenario(step, trouble) for step in STEPS]
        for scenario in scenarios:
            right, cost, _ = measure(nightowl_search, scenario, seeds)
            best = [cheapest_rival(scenario, on, seeds) for on in ([scenario], scenarios)]
            cells = (f"{c / cost:.2f} ({name})" if name else "none is right" for c, name in best)
            print_row(trouble, scenario.step, share(right, trials), f"{cost:.0f}", *cells)
            missed |= right < RIGHT * trials or best[0][0] < COST_RATIO * cost
    print_header("No step", "trouble", "a commit is blamed", "runs")
    for trouble in ("none", "outliers", "drift", "jump"):
        right, _, runs = measure(nightowl_search, Scenario(0, trouble), seeds)
        print_row(trouble, share(trials - right, trials), f"{runs:.0f}")
        missed |= trials - right > FALSE_BLAME * trials
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
