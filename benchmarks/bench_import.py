"""Import a long CSV history, and compare it with only parsing the same file.

    python -m benchmarks.bench_import [ROWS]

The target is 1,000,000 rows in under 20 s and 1 GB, without the index, which is timed apart.
"""

import csv
import os
import random
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Collection
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from flaky_tracker.export import export
from flaky_tracker.home import Home
from flaky_tracker.importers.executions import Labels
from flaky_tracker.importers.intake import Tally, open_intake
from flaky_tracker.importers.paths import PathImporter
from flaky_tracker.renames import Renames
from flaky_tracker.store import Store

_FAILURE_RATE = 0.03
_MESSAGES = (
    "RuntimeError: CUDA error: an illegal memory access was encountered",
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate {} MiB",
    "AssertionError: expected 0 mismatched tokens, got {}",
)


def write_history(path: Path, rows: int) -> None:
    """500 checks on 4 lanes, a new commit every 2,000 rows, and messages that mostly differ."""
    generator = random.Random(0)
    start = datetime(2026, 1, 1, tzinfo=UTC)
    with path.open("w", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(["check", "lane", "commit", "outcome", "started_at", "host", "message"])
        for row in range(rows):
            failed = generator.random() < _FAILURE_RATE
            message = generator.choice(_MESSAGES).format(row) if failed else ""
            check, lane = f"tests.test_models::test_model[{row % 500}]", f"lane{row // 500 % 4}"
            when = (start + timedelta(seconds=row)).isoformat()
            outcome = "failed" if failed else "passed"
            writer.writerow([check, lane, f"{row // 2000:040x}", outcome, when, row % 20, message])


class TimedStore(Store):
    """Keeps apart the time that an import spends asking the index."""

    seconds = 0.0

    def known_ids(self, ids: Collection[str]) -> set[str]:
        began = time.process_time()
        known = super().known_ids(ids)
        self.seconds += time.process_time() - began
        return known


def measure(label: str, work: Callable[[], object], baseline: float | None = None) -> float:
    began = time.process_time()
    work()
    seconds = time.process_time() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    ratio = f", {seconds / baseline:.1f} times the parse" if baseline else ""
    print(f"{label}: {seconds:.1f} s of CPU{ratio}; peak so far {peak:.0f} MB", flush=True)
    return seconds


def import_file(store: Store, path: Path, expected: int) -> None:
    tally = Tally()
    with open_intake(store, tally) as intake:
        PathImporter(intake, Labels()).import_paths([path])
    if tally.errors or tally.attempts_added != expected:
        sys.exit(f"expected {expected} attempts, and got {tally}")


def main() -> None:
    rows = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "history.csv")
        write_history(path, rows)
        print(f"{rows:,} rows, {path.stat().st_size / 1e6:.0f} MB")
        with path.open() as stream:
            parse = measure("parse with csv.DictReader", lambda: all(csv.DictReader(stream)))
        store = TimedStore(Home(Path(folder, "home")))
        with closing(store), Path(os.devnull).open("w") as sink:
            measure("import", lambda: import_file(store, path, rows), parse)
            print(f"  of which {store.seconds:.1f} s asking the index", flush=True)
            measure("index", store.sync, parse)
            measure("import again", lambda: import_file(store, path, 0), parse)
            measure("export", lambda: export(store.attempts(), Renames({}), sink, "csv"), parse)


if __name__ == "__main__":
    main()
