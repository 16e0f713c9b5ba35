"""What `traffic` finds in engines that nobody has tampered with, and how long it takes.

Each row keeps one server warm for all of its seeds, and ends with the rounds that may kill it.
`--url` takes any running server instead, such as llama.cpp's.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.markdown import print_header, print_row
from evals.client import Client
from evals.traffic.session import TrafficSession
from evals.traffic.survey import served_models
from harness.checks.traffic_faults import diagnosis_of
from harness.matrix import load_matrix
from tests.support.old_vllm import old_environment
from tests.support.real import MATRIX, RealServer

# The number of seeds, the further arguments, and what makes the environment.
ROWS = {
    "float32": (20, (), dict),
    "bfloat16": (5, ("--dtype", "bfloat16"), dict),
    "0.28.0": (1, (), old_environment),
}


def measure(name, client, seeds, expected, *, risky):
    seen, seconds, sessions = Counter(), [], []
    for seed in seeds:
        session, began = TrafficSession(client, seed), time.monotonic()
        reports = list(session.rounds())
        seconds.append(time.monotonic() - began)
        reports += session.risky_rounds() if risky and seed == seeds[-1] else ()
        found = {(diagnosis_of(v).signature, v.title): v for r in reports for v in r.violations}
        seen.update(found.keys())
        sessions.append(session)
        print(f"{name}, seed {seed}: {seconds[-1]:.0f} s", file=sys.stderr, flush=True)
        for (signature, _), violation in found.items():
            if signature not in expected:
                print(f"  {violation.title}: {violation.detail}", file=sys.stderr, flush=True)
    print_header(f"{name}, {len(seeds)} seeds", "signature", "violation", "seeds", "expected")
    for (signature, title), count in seen.most_common():
        print_row(signature, title, count, "yes" if signature in expected else "NO")
    print_header("A seed's traffic", "measure", "least", "median", "most")
    figures = {
        "seconds": seconds,
        "tolerance": [each.noise.tolerance or 0 for each in sessions],
        "pairs": [len(each.coverage.pairs) for each in sessions],
    } | {
        count: [getattr(each.coverage, count) or 0 for each in sessions]
        for count in ("requests", "preemptions", "cache_hits", "hang_ups")
    }
    for figure, values in figures.items():
        print_row(figure, *(f"{of(values):.4g}" for of in (min, statistics.median, max)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--row", action="append", choices=ROWS)
    parser.add_argument("--url")
    parser.add_argument("--seeds", type=int, help="how many")
    parser.add_argument("--first-seed", type=int, default=101)
    options = parser.parse_args()
    check = load_matrix(MATRIX).checks["traffic-smollm2"].on_lane("cpu")
    expected = {fault.signature for fault in check.expected}

    def seeds(default):
        return range(options.first_seed, options.first_seed + (options.seeds or default))

    if options.url:
        client = Client(options.url, served_models(Client(options.url, ""))[0])
        measure(options.url, client, seeds(3), expected, risky=False)
        return
    for name in options.row or ROWS:
        count, further, environment = ROWS[name]
        arguments = (*check.server("cpu").arguments, *further)
        with (
            tempfile.TemporaryDirectory() as folder,
            RealServer(Path(folder), arguments, environment()) as server,
        ):
            measure(name, server.client(), seeds(count), expected, risky=True)


if __name__ == "__main__":
    main()
