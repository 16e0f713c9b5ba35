"""The decisions of `bisect` beside `git bisect` and git-bayesect 1.2, on simulated faults.

    python -m benchmarks.bench_bisect [--scale 0.1] [TABLE ...]

Needs the `bench` extra. In full it takes about half an hour of one core.

The commits lie in a line, with the culprit drawn at random. Nothing is built at the start, builds
are cached, and a hunt costs its runs plus 10 for each build. Ours is the whole hunt, with both ends
and the rounds.

git-bayesect runs through its own library, with its default priors and stopping confidence, and
takes no account of builds. For a given seed it gets the same culprit and earlier attempts. `git
bisect` trusts both ends, and one run at each commit. The planner was tuned on these scenarios, but
on other seeds. With several workers, a crash ends ten times sooner than a pass.
"""

import argparse
import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from benchmarks.bisect_scenarios import (
    FIRST_SEED,
    OTHER_SCENARIOS,
    SCENARIOS,
    STEADY_SCENARIOS,
    TROUBLES,
)
from benchmarks.bisect_step_time import step_time
from benchmarks.markdown import print_header, print_row, share
from benchmarks.rival_bisects import with_bayesect, with_git_bisect
from benchmarks.simulated_bisect import Fault, Scenario, Trial, with_planner, with_workers
from benchmarks.simulated_hosts import TroubledFault

WORKERS = 8

Method = Callable[[Fault], Trial]


@cache
def _trial(method: Method, scenario: Scenario, seed: int) -> Trial:
    return method(Fault(scenario, seed))


def run(method: Method, scenario: Scenario, trials: float) -> list[Trial]:
    return [_trial(method, scenario, FIRST_SEED + seed) for seed in range(math.ceil(trials))]


def with_all_workers(fault: Fault) -> Trial:
    return with_workers(fault, WORKERS)


def right(trials: Sequence[Trial]) -> str:
    return share(sum(trial.right for trial in trials), len(trials))


def costs(trials: Sequence[Trial], build_cost: float) -> list[float]:
    return [trial.runs + build_cost * trial.builds for trial in trials]


def effort(trials: Sequence[Trial]) -> str:
    runs = statistics.fmean(trial.runs for trial in trials)
    return f"{runs:.0f} + {statistics.fmean(trial.builds for trial in trials):.1f}"


class Ratio:
    """One mean over another, with its standard error."""

    def __init__(self, above: Sequence[float], below: Sequence[float]) -> None:
        self.value = statistics.fmean(above) / statistics.fmean(below)
        self.relative_variance = sum(
            statistics.pvariance(values) / len(values) / statistics.fmean(values) ** 2
            for values in (above, below)
        )

    def __str__(self) -> str:
        return f"{self.value:.2f} ± {self.value * math.sqrt(self.relative_variance):.2f}"


def geometric_mean(ratios: Sequence[Ratio]) -> str:
    mean = statistics.geometric_mean(ratio.value for ratio in ratios)
    error = math.sqrt(sum(ratio.relative_variance for ratio in ratios)) / len(ratios)
    return f"{mean:.2f} ± {mean * error:.2f}"


def compare_costs(title: str, earlier_attempts: int, our_share: float, their_share: float) -> None:
    print_header(
        title,
        *("rate", "trials: ours, bayesect", "git bisect right", "bayesect right", "ours right"),
        *("our runs + builds", "bayesect's cost", "our cost", "ratio"),
    )
    ratios = []
    for scenario, trials in SCENARIOS.items():
        scenario = replace(scenario, earlier_attempts=earlier_attempts)
        plain = run(with_git_bisect, scenario, trials * our_share)
        ours = run(with_planner, scenario, trials * our_share)
        theirs = run(with_bayesect, scenario, trials * their_share)
        both_costs = [costs(method, scenario.build_cost) for method in (theirs, ours)]
        ratios.append(Ratio(*both_costs))
        print_row(
            scenario,
            f"{len(ours)}, {len(theirs)}",
            *(f"{statistics.fmean(t.right for t in method):.1%}" for method in (plain, theirs)),
            right(ours),
            effort(ours),
            *(f"{statistics.fmean(cost):.0f}" for cost in both_costs),
            ratios[-1],
        )
    print(f"\nGeometric mean of the six random scenarios: {geometric_mean(ratios[1:])}")


def with_history(scale: float) -> None:
    compare_costs("With 30 earlier attempts at the good commit", 30, scale, scale * 0.35)


def first_hunt(scale: float) -> None:
    compare_costs("With no earlier evidence", 0, scale * 0.5, scale * 0.15)


def free_builds(scale: float) -> None:
    print_header(
        "When builds are free", "rate", "trials", "ours right", "our runs", "bayesect's", "ratio"
    )
    ratios = []
    for scenario, trials in SCENARIOS.items():
        ours = run(with_planner, replace(scenario, build_cost=0), trials * scale * 0.5)
        # git-bayesect takes no account of builds, so its earlier trials serve here too.
        theirs = run(with_bayesect, scenario, trials * scale * 0.35)
        runs = [costs(method, 0) for method in (ours, theirs)]
        ratios.append(Ratio(*runs))
        means = (f"{statistics.fmean(values):.0f}" for values in runs)
        print_row(scenario, len(ours), right(ours), *means, ratios[-1])
    print(f"\nGeometric mean of all seven: {geometric_mean(ratios)}")


def _print_verdicts(title: str, scenarios: dict[Scenario, int], scale: float) -> None:
    print_header(
        title,
        *("rate", "commits", "earlier attempts", "trials", "right", "blames wrongly"),
        *("no_change", "inconclusive", "runs + builds"),
    )
    for scenario, trials in scenarios.items():
        ours = run(with_planner, scenario, trials * scale)
        changed = scenario.rate_before != scenario.rate_after
        verdicts = [trial.verdict for trial in ours]
        named = sum(trial.right for trial in ours) if changed else 0
        print_row(
            *(scenario, scenario.commits, scenario.earlier_attempts, len(ours)),
            f"{(named if changed else verdicts.count('no_change')) / len(ours):.1%}",
            share(verdicts.count("culprit") - named, len(ours)),
            *(
                f"{verdicts.count(other) / len(ours):.1%}"
                for other in ("no_change", "inconclusive")
            ),
            effort(ours),
        )


def no_change(scale: float) -> None:
    _print_verdicts("When nothing changed", STEADY_SCENARIOS, scale)


def other_faults(scale: float) -> None:
    _print_verdicts("Other faults", OTHER_SCENARIOS, scale)


def outside_the_model(scale: float) -> None:
    print_header(
        "Failures that are not independent, and two culprits",
        *("case", "trials", "names a culprit", "blames wrongly", "no_change", "inconclusive"),
        *("sees a second rise", "runs + builds"),
    )
    for name, (trouble, trials) in TROUBLES.items():
        seeds = range(FIRST_SEED, FIRST_SEED + math.ceil(trials * scale))
        ours = [with_planner(TroubledFault(trouble, seed)) for seed in seeds]
        verdicts, named = [trial.verdict for trial in ours], sum(trial.right for trial in ours)
        print_row(
            *(name, len(ours), f"{named / len(ours):.1%}"),
            share(verdicts.count("culprit") - named, len(ours)),
            *(f"{verdicts.count(v) / len(ours):.1%}" for v in ("no_change", "inconclusive")),
            f"{statistics.fmean(trial.second_rise for trial in ours):.0%}",
            effort(ours),
        )


def workers(scale: float) -> None:
    print_header(
        f"{WORKERS} workers, with crashes ten times sooner than passes",
        *("rate", "trials", "right", "elapsed ÷ one worker's", "the same with builds of 10 runs"),
    )
    pooled: list[Trial] = []
    for scenario, trials in SCENARIOS.items():
        free = replace(scenario, build_cost=0)
        many = run(with_all_workers, free, trials * scale * 0.2)
        pairs = [
            (many, run(with_planner, free, trials * scale * 0.5)),
            (
                run(with_all_workers, scenario, trials * scale * 0.2),
                run(with_planner, scenario, trials * scale * 0.5),
            ),
        ]
        ratios = (Ratio(*([trial.elapsed for trial in side] for side in pair)) for pair in pairs)
        print_row(scenario, len(many), right(many), *ratios)
        pooled += many if scenario.rate_after < 1 else []
    print(f"\nRight in the six random scenarios together: {right(pooled)}")


TABLES = {
    table.__name__: table
    for table in (
        with_history,
        free_builds,
        no_change,
        first_hunt,
        outside_the_model,
        workers,
        other_faults,
        step_time,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Benchmark the bisect planner.")
    parser.add_argument("tables", nargs="*", help=f"any of {', '.join(TABLES)}; default all")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the trial counts")
    arguments = parser.parse_args()
    if arguments.scale <= 0 or not set(arguments.tables) <= set(TABLES):
        parser.error(f"the scale must be above 0, and the tables among {', '.join(TABLES)}")
    for name in arguments.tables or TABLES:
        TABLES[name](arguments.scale)
    print(f"\n{time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
