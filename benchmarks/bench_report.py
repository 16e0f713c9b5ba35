"""The report on a year of a large fleet, and on a tenth of it. Its pages need Chromium.

python -m benchmarks.bench_report [ATTEMPTS]
"""

import sys
import tempfile
import time
from pathlib import Path

from benchmarks.bench_scale import CHECKS, record_night, run_nightowl
from flaky_tracker.home import Home
from tests.support.browser import chromium

# The page has loaded, its script has run, and a frame has been drawn since.
_USABLE = """async () => {
  await new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));
  return performance.now() / 1000;
}"""


def measure_pages(site: Path) -> None:
    with chromium() as browser:
        for name in ("index.html", "matrix.html"):
            page = browser.new_page(viewport={"width": 1440, "height": 900})
            seconds = []
            for _ in range(5):
                page.goto((site / name).as_uri())
                seconds.append(page.evaluate(_USABLE))
            size = (site / name).stat().st_size / 1e6
            print(f"  {name}: {size:.2f} MB, usable in {min(seconds):.2f} to {max(seconds):.2f} s")
        start = time.perf_counter()
        page.fill("[name=q]", "test_case[42")
        page.evaluate(_USABLE)
        print(f"  a search of the matrix takes {time.perf_counter() - start:.2f} s")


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
