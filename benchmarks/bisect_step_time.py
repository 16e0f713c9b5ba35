"""The table of `bench_bisect` that times one step of the planner on a long history."""

import random
import time

from benchmarks.bisect_scenarios import FIRST_SEED
from benchmarks.markdown import print_header, print_row
from harness.hunt.decide.bisect import BisectPlanner, CommitGraph
from nightowl_base.counts import Counts


def _merged_history(commits: int) -> CommitGraph:
    """Branches of three commits, each forked from one of the last 50 merges."""
    choose = random.Random(FIRST_SEED).choice
    parents: dict[str, list[str]] = {}
    main = ["0"]
    for first in range(1, commits, 4):
        one, two, three, merge = (str(first + offset) for offset in range(4))
        parents |= {one: [choose(main[-50:])], two: [one], three: [two], merge: [main[-1], three]}
        main.append(merge)
    return CommitGraph("0", main[-1], parents)


def step_time(_scale: float) -> None:
    print_header(
        "CPU time to assess the counts and choose among 4,096 commits",
        *("history", "commits with attempts", "time"),
    )
    graphs = {
        "straight": CommitGraph.line([str(number) for number in range(4097)]),
        "1,024 merges": _merged_history(4096),
    }
    for name, graph in graphs.items():
        planner = BisectPlanner(graph)
        for stride in (256, 1):
            counts = {c: Counts(3, int(c) > 3000) for c in graph.commits[1::stride]}
            started = time.process_time()
            for _ in range(10):
                planner.assess(counts).next_commit(built=counts, build_cost=10)
            print_row(name, len(counts), f"{(time.process_time() - started) * 100:.1f} ms")
