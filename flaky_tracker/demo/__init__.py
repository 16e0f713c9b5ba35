"""A simulated month, in a home of its own, and its dashboard."""

import shutil
from contextlib import closing
from datetime import timedelta
from pathlib import Path

from flaky_tracker.demo import cases, hunts, night_hunts
from flaky_tracker.demo.month import Month
from flaky_tracker.home import Home
from flaky_tracker.quarantine import Entry, Quarantine
from flaky_tracker.records import now
from flaky_tracker.report.findings import ReportOptions
from flaky_tracker.report.site import Report, write_report
from flaky_tracker.store import Store
from nightowl_base.errors import InputError

_MARK = "simulated.txt"


def write_demo(folder: Path) -> tuple[Report, Home]:
    home = _fresh_home(folder)
    month = Month(home, now())
    month.record(cases.CHECKS)
    crash = month.first_fault(cases.MOE)
    hunts.record_hunts(month, crash)
    shrinking = night_hunts.record_night_hunts(month, crash)
    entry = Entry(
        check=cases.MOE,
        lane="l4",
        signature=crash.signature,
        reason="Bisected to the Marlin MoE kernel; its owner is on it",
        expires=now().date() + timedelta(days=9),
        rate=0.2,
    )
    options = ReportOptions(Quarantine(Path("quarantine.yaml"), (entry,)), branch="main")
    # Not `open_store`, which would add these attempts to a fleet's shared index.
    with shrinking.running(), closing(Store(home)) as store:
        store.sync()
        return write_report(store, folder, options), home


def _fresh_home(folder: Path) -> Home:
    home = folder / "simulated-home"
    if (home / _MARK).is_file():
        shutil.rmtree(home)
    elif home.exists() or (folder / "index.html").exists():
        raise InputError("holds something other than a demo; name another --out", folder)
    home.mkdir(parents=True)
    (home / _MARK).write_text("`nightowl demo` made this folder up, and replaces it each time.\n")
    return Home(home)
