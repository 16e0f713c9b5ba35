"""`shrink` on real vLLM: three planted crashes that need a mix of requests, and 0.28.0's own bugs.

Each fault is first found by `nightowl traffic`, and then shrunk from that attempt.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from benchmarks.markdown import print_header, print_row
from evals.traffic.judge import DIED
from evals.traffic.trace_file import read_trace
from harness.engine.forking import ForkServers
from tests.support.old_vllm import VERSION, old_environment
from tests.support.planted_vllm import planted_environment
from tests.support.real import SMALLEST_MODEL, RealServer, real_nightowl

CRASHES = ("crash-bias-beside-penalty", "crash-moving-allowed-tokens", "crash-three-in-a-step")
SEED = 1
HOUR = 3600


@dataclass(frozen=True)
class Shrunk:
    answer: dict
    seconds: float
    script_status: int | None

    @property
    def meets_the_target(self):
        after = self.answer["after"]
        is_reliable = self.answer["verdict"] == "shrunk" and after["failures"] >= 9
        return is_reliable and after["requests"] <= 4 and self.seconds <= 15 * 60

    def print(self, row):
        before, after = self.answer["before"], self.answer["after"]
        print_row(
            *(row, self.answer["title"], f"{before['requests']} → {after['requests']}"),
            *(f"{after['failures']} of {after['attempts']}", self.answer["runs"]),
            *(f"{self.seconds / 60:.1f}", self.script_status, f"{os.getloadavg()[2]:.1f}"),
            "yes" if self.meets_the_target else "NO",
        )


def traffic(nightowl, model, env):
    server = (model, "--server-args", "--enforce-eager --dtype float32")
    result = nightowl("traffic", *server, "--seed", SEED, "--json", env=env, timeout=HOUR)
    assert result.status == 1, f"the traffic found nothing: {result.err}"
    return result.json["attempts"][0]


def script_status(answer, folder, env, model, forks):
    """How the script exits on a new server, which has the arguments of its `vllm serve` line."""
    arguments = read_trace(Path(answer["trace"])).server_args
    with RealServer(folder, arguments, env, model, forks) as server:
        script = [sys.executable, "-IS", answer["script"], server.url]
        return subprocess.run(script, stdout=sys.stderr).returncode


def shrink_faults(folder, row, model=SMALLEST_MODEL):
    """Shrink a planted crash, or each fault that the traffic finds in the old release."""
    is_old = row == VERSION
    env = old_environment() if is_old else planted_environment(folder / "fault", row)
    nightowl = real_nightowl(folder)
    attempt = traffic(nightowl, model, env)
    faults = [attempt["diagnosis"]]
    if is_old:  # an engine's death is the attempt's own fault already
        faults += [each for each in attempt["violations"] if DIED not in each["title"]]
    with closing(ForkServers()) as forks:
        for signature in dict.fromkeys(fault["signature"] for fault in faults):
            began = time.monotonic()
            arguments = (attempt["id"], "--signature", signature, "--json")
            result = nightowl("shrink", *arguments, env=env, timeout=HOUR)
            seconds, answer = time.monotonic() - began, result.json
            assert "verdict" in answer, result.err
            status = answer["script"] and script_status(answer, folder, env, model, forks)
            shrunk = Shrunk(answer, seconds, status)
            shrunk.print(row)
            yield shrunk


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--row", action="append", choices=[*CRASHES, VERSION])
    parser.add_argument("--model", default=SMALLEST_MODEL)
    parser.add_argument("--folder", type=Path, help="where to keep the homes")
    options = parser.parse_args()
    print_header(
        f"shrink, on real vLLM with {options.model}",
        *("row", "fault", "requests", "failed", "runs", "minutes", "the script's exit status"),
        *("load", "meets the target"),
    )
    for row in options.row or [*CRASHES, VERSION]:
        with tempfile.TemporaryDirectory() as temporary:
            folder = (options.folder or Path(temporary)).absolute() / row
            folder.mkdir(parents=True, exist_ok=True)
            list(shrink_faults(folder, row, options.model))


if __name__ == "__main__":
    main()
