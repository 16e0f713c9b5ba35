"""The same made-up faults, hunted by `git bisect`'s logic and by git-bayesect's own library."""

import numpy as np
from git_bayesect import Bisector

from benchmarks.simulated_bisect import Fault, Trial

BAYESECT_CONFIDENCE = 0.95  # the default of `git bayesect run`
BAYESECT_MOST_RUNS = 10_000  # it has no budget of its own


def with_git_bisect(fault: Fault) -> Trial:
    """It trusts both ends, and one run at each commit."""
    good, bad, runs = 0, fault.scenario.commits, 0
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (good, middle) if fault.fails(middle) else (middle, bad)
        runs += 1
    return Trial("culprit", bad == fault.culprit, runs, runs)


def with_bayesect(fault: Fault) -> Trial:
    """With its default priors. It counts commits backward from the bad one."""
    last = fault.scenario.commits
    bisector = Bisector(np.ones(last + 1))
    for failed in fault.earlier:
        bisector.record(last, failed)
    chosen: list[int] = []
    with np.errstate(divide="ignore", invalid="ignore"):
        while (
            bisector.distribution.max() < BAYESECT_CONFIDENCE and len(chosen) < BAYESECT_MOST_RUNS
        ):
            chosen.append(bisector.select())
            bisector.record(chosen[-1], fault.fails(last - chosen[-1]))
    right = last - int(bisector.distribution.argmax()) == fault.culprit
    return Trial("culprit", right, len(chosen), len(set(chosen)))
