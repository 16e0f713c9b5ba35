"""Import a year of a large fleet from CSV, then `status` and `report`; and a tenth of it.

python -m benchmarks.bench_scale [ATTEMPTS]
"""

import csv
import sys
import tempfile
from itertools import chain
from pathlib import Path

from benchmarks.large_fleet import CHECKS, night_by_lane, record_night, run_nightowl
from flaky_tracker.home import Home


def write_history(path: Path, nights: int) -> None:
    with path.open("w", newline="") as stream:
        rows = csv.writer(stream)
        rows.writerow(["check", "lane", "commit", "outcome", "started_at", "host", "message"])
        for night in range(nights):
            for a in chain.from_iterable(night_by_lane(night, nights)):
                message = f"KeyError: 'layer_{a.diagnosis.signature}'" if a.diagnosis else ""
                when = a.started_at.isoformat()
                rows.writerow([a.check, a.lane, a.commit, a.outcome, when, a.host, message])


def measure(attempts: int) -> float:
    nights = max(1, attempts // CHECKS)
    with tempfile.TemporaryDirectory() as folder:
        home, history = Home(Path(folder, "home")), Path(folder, "history.csv")
        write_history(history, nights)
        total = run_nightowl("import", home, f"import {nights * CHECKS:,} attempts", str(history))
        total += run_nightowl("status", home, "  status") + run_nightowl("report", home, "  report")
        print(f"  together: {total:.1f} s")
        record_night(home, nights, nights)
        run_nightowl("status", home, "  one more night, and status")
        print(f"  the index takes {home.index_path.stat().st_size / 2**20:.0f} MiB", flush=True)
        return total


def main() -> None:
    attempts = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    tenth, whole = measure(attempts // 10), measure(attempts)
    print(f"10 times the attempts cost {whole / tenth:.1f} times as much")
    print("Targets: 60 s together and 2 GB; 15 times as much; 5 s for one more night.")


if __name__ == "__main__":
    main()
