"""How long a later start of real vLLM takes beside a cold one.

One repro of a healthy check gives both: it forks its engines, sees no fault, and so goes on cold.
"""

import os
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.markdown import print_header, print_row
from flaky_tracker.home import Home
from tests.support.engines import write_matrix
from tests.support.real import EAGER, SMALLEST_MODEL, real_nightowl

STARTS, TARGET = 3, 0.3
CHECK = {
    "kind": "logprobs",
    "model": SMALLEST_MODEL,
    "server_args": list(EAGER),
    "expected_nll": 2.0,
    "tolerance": 0.5,
}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_matrix(Path(folder), {"healthy": CHECK})
        result = real_nightowl(Path(folder))("repro", "healthy", "-n", STARTS, timeout=3600)
        if result.status:
            sys.exit(result.out + result.err)
        [bundle] = Home(Path(folder, "home")).bundles()
        attempts = list(bundle.attempts())
    first, *later = (a.timings["startup"] for a in attempts if a.engine.start == "forked")
    cold = [a.timings["startup"] for a in attempts if a.engine.start == "cold"]
    if len({round(attempt.metrics["nll"], 4) for attempt in attempts}) > 1:
        sys.exit("forked and cold engines gave different log-probabilities")
    print_header(
        f"Seconds until {SMALLEST_MODEL} is healthy (target: later ÷ cold at most {TARGET})",
        *("cold", "first, with the import", "later", "later ÷ cold", "host's load"),
    )
    medians = statistics.median(cold), first, statistics.median(later)
    ratio, load = medians[2] / medians[0], os.getloadavg()[1]
    print_row(*(f"{seconds:.1f}" for seconds in medians), f"{ratio:.2f}", f"{load:.1f}")


if __name__ == "__main__":
    main()
