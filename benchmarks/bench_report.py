"""The report on a year of a large fleet, and on a tenth of it. Its pages need Chromium.

python -m benchmarks.bench_report [ATTEMPTS]
"""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from playwright.sync_api import Page

from benchmarks.large_fleet import CHECKS, record_night, run_nightowl
from flaky_tracker.home import Home
from tests.support.browser import chromium

_DRAWN = "new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)))"


def timed(page: Page, action: Callable[[], object]) -> str:
    """Until the next frame: the CPU time of the page's main thread, and wall time."""
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})
    start = time.perf_counter()
    action()
    page.evaluate(_DRAWN)
    wall = time.perf_counter() - start
    metrics = {m["name"]: m["value"] for m in session.send("Performance.getMetrics")["metrics"]}
    session.detach()
    return f"{metrics['TaskDuration']:.2f} s CPU {wall:.2f} s wall"


def measure_pages(site: Path) -> None:
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.goto((site / "hunts.html").as_uri())  # the browser's own start is not the page's
        for path in (site / "index.html", site / "matrix.html"):
            cost = timed(page, partial(page.goto, path.as_uri()))
            print(f"  {path.name}: {path.stat().st_size / 1e6:.2f} MB, usable in {cost}")
        print(f"  a search: {timed(page, partial(page.fill, '[name=q]', 'test_case[42'))}")


def measure(attempts: int) -> float:
    nights = max(1, attempts // CHECKS)
    with tempfile.TemporaryDirectory() as folder:
        home = Home(Path(folder))
        for night in range(nights):
            record_night(home, night, nights)
        run_nightowl("report", home, f"index {nights * CHECKS:,} attempts, and report")
        record_night(home, nights, nights)
        seconds = run_nightowl("report", home, "  one more night, and report")
        sizes = [path.stat().st_size for path in home.report_folder.rglob("*.*")]
        print(f"  the site has {len(sizes):,} files, of {sum(sizes) / 1e6:.0f} MB", flush=True)
        measure_pages(home.report_folder)
        return seconds


def main() -> None:
    attempts = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    tenth, whole = measure(attempts // 10), measure(attempts)
    print(f"10 times the attempts cost {whole / tenth:.1f} times as much")
    print("Targets: built in under 30 s; a first page under 2 MB, and usable within a second.")


if __name__ == "__main__":
    main()
