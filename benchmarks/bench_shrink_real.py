"""`shrink` on real vLLM: three planted crashes that need a mix of requests, and 0.28.0's own bugs.

Each fault is first found by `nightowl traffic`, and then shrunk from that attempt.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.markdown import print_header, print_row
from tests.support.old_vllm import VERSION, old_environment
from tests.support.planted_vllm import planted_environment
from tests.support.real import PRESSURE, SMALLEST_MODEL, RealServer, real_nightowl

CRASHES = ("crash-bias-beside-penalty", "crash-moving-allowed-tokens", "crash-three-in-a-step")
SEED = 1
HOUR = 3600


@dataclass(frozen=True)
class Shrunk:
    answer: dict
    seconds: float
    load: float  # the host's, at the end

    @property
    def meets_the_target(self):
        after = self.answer["after"]
        is_reliable = self.answer["verdict"] == "shrunk" and after["failures"] >= 9
        return is_reliable and after["requests"] <= 4 and self.seconds <= 15 * 60


def traffic(nightowl, *server, env=None):
    result = nightowl("traffic", *server, "--seed", SEED, "--json", env=env, timeout=HOUR)
    assert result.status == 1, f"the traffic found nothing: {result.err}"
    return result.json["attempts"][0]


def shrink(nightowl, attempt, *more, env=None):
    began = time.monotonic()
    result = nightowl("shrink", attempt["id"], *more, "--json", env=env, timeout=2 * HOUR)
    assert "verdict" in result.json, result.err
    return Shrunk(result.json, time.monotonic() - began, os.getloadavg()[2])


def started_by_nightowl(model):
    return model, "--server-args", "--enforce-eager --dtype float32"


def planted_crash(folder, name, model=SMALLEST_MODEL):
    nightowl, env = real_nightowl(folder), planted_environment(folder / "fault", name)
    return shrink(nightowl, traffic(nightowl, *started_by_nightowl(model), env=env), env=env)


def old_faults(folder, model=SMALLEST_MODEL):
    nightowl, env = real_nightowl(folder), old_environment()
    attempt = traffic(nightowl, *started_by_nightowl(model), env=env)
    for broken in attempt["violations"]:
        yield shrink(nightowl, attempt, "--signature", broken["signature"], env=env)


def old_faults_on_one_server(folder, model=SMALLEST_MODEL):
    """It saves every start, and leaves out the faults that kill. Each script must then exit 1."""
    nightowl = real_nightowl(folder)
    with RealServer(folder, PRESSURE, old_environment(), model) as server:
        attempt = traffic(nightowl, "--url", server.url)
        for broken in attempt["violations"]:
            shrunk = shrink(nightowl, attempt, "--signature", broken["signature"])
            if script := shrunk.answer["script"]:
                done = subprocess.run(
                    [sys.executable, "-IS", script, server.url], stdout=sys.stderr
                )
                assert done.returncode == 1, f"{script} exited {done.returncode}"
            yield shrunk


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--row", action="append", choices=[*CRASHES, VERSION])
    parser.add_argument("--one-server", action="store_true", help=f"for {VERSION}, with --url")
    parser.add_argument("--model", default=SMALLEST_MODEL)
    parser.add_argument("--folder", type=Path, help="where to keep the homes")
    options = parser.parse_args()
    print_header(
        f"shrink, on real vLLM with {options.model}",
        *("row", "fault", "requests", "failed", "runs", "minutes", "load", "meets the target"),
    )
    for row in options.row or [*CRASHES, VERSION]:
        with tempfile.TemporaryDirectory() as temporary:
            folder = (options.folder or Path(temporary)).absolute() / row
            folder.mkdir(parents=True, exist_ok=True)
            if row == VERSION:
                old = old_faults_on_one_server if options.one_server else old_faults
                results = old(folder, options.model)
            else:
                results = [planted_crash(folder, row, options.model)]
            for shrunk in results:
                before, after = shrunk.answer["before"], shrunk.answer["after"]
                print_row(
                    *(row, shrunk.answer["title"], f"{before['requests']} → {after['requests']}"),
                    *(f"{after['failures']} of {after['attempts']}", shrunk.answer["runs"]),
                    *(f"{shrunk.seconds / 60:.1f}", f"{shrunk.load:.1f}"),
                    "yes" if shrunk.meets_the_target else "NO",
                )


if __name__ == "__main__":
    main()
