"""How many faults planted in real vLLM the `traffic` check catches, beside GSM8K alone.

Each check gets the server that the shipped matrix gives it, with SmolLM2-135M. A healthy run comes
first, and what it shows does not count as a catch. With `--results`, an interrupted call resumes.

The seed is 2026, and GSM8K gets 64 tokens an answer. To save time a run stops at its first catch,
and first tries the rounds in which the healthy engine met the fault's conditions. It takes about
half an hour.
"""

import argparse
import json
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks.markdown import print_header, print_row
from benchmarks.planted_trials import Engine, gsm8k_trial, traffic_trial
from tests.support.planted.sitecustomize import WATCH
from tests.support.planted_vllm import FAULTS, HELD_OUT_FAULTS, OPEN_FAULTS

TRIALS = {"traffic": ("traffic-smollm2", traffic_trial), "gsm8k": ("gsm8k-smollm2", gsm8k_trial)}
SETS = {"open": OPEN_FAULTS, "held-out": HELD_OUT_FAULTS}


class Results:
    """The trials of one seed, by check and fault. Each is written down as it ends."""

    def __init__(self, path, seed):
        self._path, self.seed = path, seed
        rows = map(json.loads, path.read_text().splitlines() if path.exists() else [])
        self.trials = {(row["check"], row["fault"]): row for row in rows if row["seed"] == seed}

    def add(self, check, fault, trial):
        row = self.trials[check, fault] = {
            "check": check,
            "fault": fault,
            "seed": self.seed,
        } | trial
        with self._path.open("a") as file:
            print(json.dumps(row), file=file)

    def count(self, check, faults, what="caught"):
        tried = [self.trials[check, fault] for fault in faults if (check, fault) in self.trials]
        return f"{sum(trial[what] for trial in tried)} of {len(tried)}"


def measure(check, faults, results, folder):
    shipped_name, trial = TRIALS[check]
    # A death costs a start, unless it is the last.
    in_order = sorted(faults, key=lambda fault: FAULTS[fault].get("kills", False))
    with closing(Engine(shipped_name, folder / check)) as engine:
        for fault in (WATCH, *in_order):
            if (check, fault) not in results.trials:
                print(f"{check}: {fault}", file=sys.stderr, flush=True)
                healthy = results.trials.get((check, WATCH))
                results.add(check, fault, trial(engine, fault, results.seed, healthy))


def print_tables(results, faults):
    print_header("Each fault", "fault", "set", "trigger", "traffic", "seconds", "GSM8K")
    for fault in faults:
        traffic, gsm8k = (results.trials.get((check, fault)) for check in TRIALS)
        by_traffic = traffic and (
            next(iter(traffic["violations"])) if traffic["caught"] else "MISSED"
        )
        by_gsm8k = gsm8k and (
            "fails" if gsm8k["caught"] else "changed" if gsm8k["changed"] else "same"
        )
        print_row(
            fault,
            "open" if fault in OPEN_FAULTS else "held-out",
            FAULTS[fault]["trigger"],
            by_traffic or "",
            traffic["seconds"] if traffic else "",
            by_gsm8k or "",
        )
    columns = ("faults", "`traffic` catches", "GSM8K fails", "an answer changes", "it is reached")
    print_header(f"Seed {results.seed}", *columns)
    reached = set(results.trials.get(("gsm8k", WATCH), {}).get("reached", ()))
    for name, rows in {**SETS, "all": FAULTS}.items():
        counts = (results.count("gsm8k", rows, what) for what in ("caught", "changed"))
        print_row(
            name,
            results.count("traffic", rows),
            *counts,
            f"{len(reached & rows.keys())} of {len(rows)}",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faults", nargs="*", help="names, `open` or `held-out`; by default, all")
    parser.add_argument("--check", choices=TRIALS, action="append")
    parser.add_argument("--seed", type=int, default=2026)
    parser.add_argument(
        "--results", type=Path, help="a file that keeps the trials, and the logs beside it"
    )
    options = parser.parse_args()
    faults = [fault for name in options.faults or SETS for fault in SETS.get(name, [name])]
    if unknown := set(faults) - FAULTS.keys():
        parser.error(f"there is no fault {min(unknown)}")
    with tempfile.TemporaryDirectory() as scratch:
        path = (options.results or Path(scratch, "results.jsonl")).absolute()
        results = Results(path, options.seed)
        for check in options.check or TRIALS:
            measure(check, faults, results, path.with_suffix(".logs"))
    print_tables(results, faults)


if __name__ == "__main__":
    main()
