"""What `nightowl repro` adds to each attempt, over a shell loop of the same command.

The cost of an attempt is the slope between a short and a long repro, so start-up is left out.
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.markdown import print_header, print_row

FEW, MANY, ROUNDS = 20, 420, 5
TARGET_MS = 15
PROGRAM = str(Path(sys.executable).with_name("nightowl"))
CRASH = "echo 'RuntimeError: CUDA error: an illegal memory access was encountered'; exit 1"
COMMANDS = {"passes": ["sh", "-c", "echo fine"], "crashes": ["sh", "-c", CRASH]}
LOOP = 'n=$1; shift; for ((i = 0; i < n; i++)); do "$@"; done'


def timed(command: list[str], folder: str) -> tuple[float, float]:
    """Wall and CPU seconds, its children's included."""
    environment = os.environ | {"NIGHTOWL_HOME": f"{folder}/home"}
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True)
    wall, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode > 1:
        raise SystemExit(done.stderr.decode())
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def milliseconds_each(opening: list[str], rest: list[str]) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        few, many = (timed([*opening, str(count), *rest], folder) for count in (FEW, MANY))
    wall, cpu = (1000 * (b - a) / (MANY - FEW) for a, b in zip(few, many, strict=True))
    return wall, cpu


def main() -> None:
    print_header(
        f"Milliseconds per attempt, median of {ROUNDS} (target: at most {TARGET_MS} more)",
        *("command", "shell loop", "repro", "overhead", "overhead in CPU time"),
    )
    for name, command in COMMANDS.items():
        rounds = [
            milliseconds_each(["bash", "-c", LOOP, "loop"], command)
            + milliseconds_each([PROGRAM, "repro", "-n"], ["--", *command])
            for _ in range(ROUNDS)
        ]
        loop, loop_cpu, repro, repro_cpu = map(statistics.median, zip(*rounds, strict=True))
        print_row(name, *(f"{ms:.1f}" for ms in (loop, repro, repro - loop, repro_cpu - loop_cpu)))


if __name__ == "__main__":
    main()
