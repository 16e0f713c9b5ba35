"""Time `nightowl diagnose` against `grep -c -F` on a 1 GB log with the fault in its last lines.

Then check that awkward logs take bounded memory, and no more than time in proportion to their size.
"""

import argparse
import gzip
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from flaky_tracker.diagnosis import diagnose_failure

PROGRAM = str(Path(sys.executable).with_name("nightowl"))
MOST_TIMES_GREP, MOST_MEGABYTES = 5, 200
FAULT = b"torch.AcceleratorError: CUDA error: an illegal memory access was encountered\n"

ROUTINE = (
    '(APIServer pid={n}) INFO:     127.0.0.1:{n} - "POST /v1/completions HTTP/1.1" 200 OK\n',
    "(APIServer pid={n}) INFO 03-02 01:10:09 [loggers.py:259] Engine 000: Avg prompt throughput: "
    "{n}.4 tokens/s, Running: 64 reqs, Waiting: 0 reqs, GPU KV cache usage: 41.0%\n",
    "(APIServer pid={n}) INFO 03-02 01:10:09 [logger.py:49] Added request cmpl-{n}-0.\n",
    "Evaluating:  41%|####      | {n}/99999 [00:41<00:59, 13.10it/s]\r",
)
# Harmless, but each holds a phrase of some rule, and so must be read.
ALARMING = (
    'WARNING 03-02 01:10:09 [rocm.py:38] Failed to import with ModuleNotFoundError("No module '
    "named 'amdsmi'\")\n",
    "tests/engine/test_errors.py::test_timeout[{n}] PASSED [ 41%]\n",
    "WARNING 03-02 01:10:09 [hub.py:9] Request {n} timed out, retrying\n",
)
AWKWARD = {
    "a warning on every line": ALARMING[0].encode(),
    "an exception on every line": b"ValueError: the request failed\n",
    "a complaint on every line": b"main: failed to reach a worker\n",
    "one endless line of alarms": b"error timed out failed " * 2,
}


class Cost(NamedTuple):
    seconds: float  # of CPU, which other work on the host disturbs less than wall time
    megabytes: float
    output: bytes


def measure(*command: str | Path) -> Cost:
    # Output goes to a pipe: grep stops at the first match when it writes to /dev/null.
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        output = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000, output)


def diagnose(log: Path, line: int) -> Cost:
    cost = measure(PROGRAM, "diagnose", log, "--json")
    found = json.loads(cost.output)
    if (found["kind"], found["line"]) != ("illegal_memory_access", line):
        sys.exit(f"expected the fault on line {line}, but got {found}")
    return cost


def write_log(log: Path, piece: bytes, repeats: int) -> int:
    """Returns the fault's line."""
    with log.open("wb") as stream:
        stream.writelines(piece for _ in range(repeats))
        stream.write(FAULT)
    return piece.count(b"\n") * repeats + 1


def against_grep(log: Path, megabytes: int, alarming_share: float) -> bool:
    chance = random.Random(0)
    lines = (
        chance.choice(ALARMING if chance.random() < alarming_share else ROUTINE)
        for _ in range(40_000)
    )
    piece = "".join(line.format(n=chance.randrange(99999)) for line in lines).encode()
    line = write_log(log, piece, -(-megabytes * 10**6 // len(piece)))
    rounds = [
        (measure("grep", "-c", "-F", "illegal memory access", log), diagnose(log, line))
        for _ in range(5)
    ]
    grep = statistics.median(theirs.seconds for theirs, _ in rounds)
    seconds = statistics.median(ours.seconds for _, ours in rounds)
    peak = max(ours.megabytes for _, ours in rounds)
    print(
        f"{log.stat().st_size / 1e6:.0f} MB, {alarming_share:.1%} of lines alarming: "
        f"grep {grep:.2f} s, diagnose {seconds:.2f} s, "
        f"{seconds / grep:.1f} times grep (at most {MOST_TIMES_GREP}), "
        f"{peak:.0f} MB (under {MOST_MEGABYTES})"
    )
    return seconds <= MOST_TIMES_GREP * grep and peak < MOST_MEGABYTES


def awkward_logs(log: Path) -> bool:
    peaks = []
    for name, piece in AWKWARD.items():
        small, large = (diagnose(log, write_log(log, piece, n)) for n in (50_000, 200_000))
        print(
            f"{name}: {large.seconds:.1f} s for 200,000 repeats, "
            f"{large.seconds / small.seconds:.1f} times that for 50,000; {large.megabytes:.0f} MB"
        )
        peaks.append(large.megabytes)
    flood = diagnose(log, write_log(log, AWKWARD["an exception on every line"], 8_000_000))
    print(f"8,000,000 exceptions: {flood.seconds:.1f} s; {flood.megabytes:.0f} MB")
    log.write_bytes(gzip.compress(b"x" * 10**6) * 1000 + gzip.compress(FAULT))
    bomb = diagnose(log, 1)
    print(f"a gzip of one 1 GB line: {bomb.seconds:.1f} s; {bomb.megabytes:.0f} MB")
    return max(*peaks, flood.megabytes, bomb.megabytes) < MOST_MEGABYTES


def short_messages() -> None:
    def milliseconds(calls: int) -> float:
        start = time.process_time()
        for number in range(calls):
            diagnose_failure(f"AssertionError: got {number} outputs", fallback_title="failed")
        return (time.process_time() - start) * 1000 / calls

    print(f"a short message: {milliseconds(1):.0f} ms at first, then {milliseconds(2000):.2f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    megabytes = parser.parse_args().megabytes
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "job.log")
        met = [against_grep(log, megabytes, share) for share in (0, 0.001, 0.01)]
        met.append(awkward_logs(log))
    short_messages()
    sys.exit(0 if all(met) else "a target was missed")


if __name__ == "__main__":
    main()
