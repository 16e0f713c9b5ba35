"""Histories written as text: `.` passed, `X` failed, `!` infra, `-` skipped."""

from flaky_tracker.records import Diagnosis
from flaky_tracker.states.survey import survey
from flaky_tracker.store import Store
from tests.support.records import attempt, record

IMA = Diagnosis(kind="illegal_memory_access", title="illegal memory access", signature="0123")
OOM = Diagnosis(kind="out_of_memory", title="out of memory", signature="beef")
FIVE_OF_48 = "....X........X.......X..........X..........X...."
_OUTCOMES = {".": "passed", "X": "failed", "!": "infra", "-": "skipped"}


def history(marks, first=0, hours=1, fault=IMA, **fields):
    """One attempt a commit. A field may be a function of the attempt's number."""
    fields = {"commit": lambda n: f"c{n}"} | fields
    return [
        attempt(
            _OUTCOMES[mark],
            n * hours,
            diagnosis=fault if mark in "X!" else None,
            **{name: value(n) if callable(value) else value for name, value in fields.items()},
        )
        for n, mark in enumerate(marks, first)
    ]


def stored(home, *histories):
    record(home, [made for attempts in histories for made in attempts])
    store = Store(home)
    store.sync()
    return store


def surveyed(home, *histories, **options):
    return survey(stored(home, *histories), **{"branch": "main"} | options)
