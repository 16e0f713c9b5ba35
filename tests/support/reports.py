"""Recent nights written as text, and a reader for the pages that they make."""

from datetime import timedelta
from html.parser import HTMLParser
from pathlib import Path

from flaky_tracker.quarantine import Quarantine
from flaky_tracker.records import now
from flaky_tracker.report.findings import ReportOptions, gather
from flaky_tracker.report.site import write_report
from tests.support.histories import history, stored

HOSTILE = "<img src=x onerror=alert(1)>'; $(touch pwned) | [a](javascript:x) @here ../`"
_TONIGHT = now() - timedelta(hours=1)


def nights(marks, ago=0, **fields):
    """One attempt a night, as `history` reads them; the last is `ago` nights before tonight."""

    def age(n):
        return len(marks) - 1 - n + ago

    defaults = {
        "started_at": lambda n: _TONIGHT - timedelta(days=age(n)),
        "run_id": lambda n: f"night-{age(n)}",
        "commit": lambda n: f"c{1000 - age(n)}",
    }
    return history(marks, **defaults | fields)


def _options(quarantine=(), **options):
    return ReportOptions(Quarantine(Path(), tuple(quarantine)), branch="main", **options)


def found(home, *histories, **options):
    return gather(stored(home, *histories), _options(**options))


def reported(home, *histories, **options):
    return write_report(stored(home, *histories), home.report_folder, _options(**options))


class Page(HTMLParser):
    """What a browser would make of a page: its elements, its links and its visible text."""

    def __init__(self, path):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(path.read_text("utf-8"))
        self.links = [v for _, attrs in self.elements for k, v in attrs if k in ("href", "src")]

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, attrs))

    def handle_data(self, data):
        if self.cdata_elem is None:
            self.text += data
