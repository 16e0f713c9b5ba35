"""How well and how cheaply `shrink` finds the cause of a simulated fault, beside ddmin.

python -m benchmarks.bench_shrink [TRIALS]
"""

import itertools
import statistics
import sys
from functools import cache

from benchmarks.markdown import print_header, print_row, share
from benchmarks.simulated_shrink import ddmin_trial, nightowl_trial

CASES = list(itertools.product((1, 2, 3), (0.1, 0.2, 0.5, 1)))
REPEATS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 14, 16, 18, 20, 23, 26, 30, 35, 40, 50, 60)
FIRST_SEED = 1_000_000


@cache
def results(trial, case, trials, *more):
    first = FIRST_SEED + CASES.index(case) * trials
    return [trial(*case, seed, *more) for seed in range(first, first + trials)]


def row(label, cases, trials):
    """ddmin gets the fewest repeats with which it is right as often on these very cases."""
    ours = [each for case in cases for each in results(nightowl_trial, case, trials)]
    right = sum(each.is_right for each in ours)
    for repeats in REPEATS:
        theirs = [each for case in cases for each in results(ddmin_trial, case, trials, repeats)]
        if sum(each.is_right for each in theirs) >= right:
            break
    runs, their_runs = (statistics.mean(each.runs for each in side) for side in (ours, theirs))
    print_row(
        *(*label, share(sum(each.holds_cause for each in ours), len(ours))),
        f"{statistics.median(each.further for each in ours):g}",
        *(f"{right / len(ours):.1%}", f"{runs:.0f}", repeats, f"{their_runs:.0f}"),
        f"{runs / their_runs:.2f}",
    )


def table(trials):
    print_header(
        f"shrink, from 500 requests; {trials} trials a case",
        *("cause", "rate", "holds the cause", "median further", "right", "mean runs"),
        *("ddmin's repeats", "ddmin's runs", "ratio"),
    )
    for case in CASES:
        row(case, [case], trials)
    row(("1 to 3", "0.1 to 1"), CASES, trials)


if __name__ == "__main__":
    table(int(sys.argv[1]) if sys.argv[1:] else 100)
