"""How long `nightowl --help` takes, beside a Python that does nothing."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

TARGET_SECONDS = 0.3
ROUNDS = 15


def median_seconds(*command: str) -> float:
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    timings = []
    for _ in range(ROUNDS):
        started = time.perf_counter()
        subprocess.run(command, stdout=subprocess.DEVNULL, env=environment, check=True)
        timings.append(time.perf_counter() - started)
    return statistics.median(timings)


if __name__ == "__main__":
    bare = median_seconds(sys.executable, "-c", "")
    seconds = median_seconds(str(Path(sys.executable).with_name("nightowl")), "--help")
    print(f"nightowl --help: {seconds:.3f} s, {seconds / bare:.0f} times a bare Python's start")
    print(f"target: under {TARGET_SECONDS} s: {'met' if seconds < TARGET_SECONDS else 'MISSED'}")
