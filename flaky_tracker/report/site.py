"""Render the findings as a static site, with its summaries beside it."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from importlib.resources import files
from itertools import chain
from pathlib import Path
from typing import Any

import jinja2
import msgspec
from markupsafe import Markup

from flaky_tracker import hunt_offers
from flaky_tracker import markup as text
from flaky_tracker.culprit_text import led_by
from flaky_tracker.culprits import commit_span
from flaky_tracker.hunts import Hunt
from flaky_tracker.report.caveats import beyond_title, caveats
from flaky_tracker.report.check_page import check_pages, facts
from flaky_tracker.report.compiled import COMPILED
from flaky_tracker.report.failures import FailureLists
from flaky_tracker.report.faults import list_faults
from flaky_tracker.report.findings import Findings, Gatherer, ReportOptions
from flaky_tracker.report.hosts import HostPages, rank_hosts
from flaky_tracker.report.hunt_page import hunt_page, hunt_word
from flaky_tracker.report.logs import Logs
from flaky_tracker.report.marks import Marks
from flaky_tracker.report.matrix import StateGrid
from flaky_tracker.report.names import name_html, shortened
from flaky_tracker.report.night_page import ListedNight, night_page, night_path
from flaky_tracker.report.nights import MOST_NIGHTS
from flaky_tracker.report.past import earlier_findings
from flaky_tracker.report.publish import publish
from flaky_tracker.report.shrinks import Shrinks
from flaky_tracker.report.signature_page import SignaturePages
from flaky_tracker.report.strips import strip_of
from flaky_tracker.report.summary import MOST_CULPRITS, SIMULATED, json_summary, markdown_summary
from flaky_tracker.report.templating import PageEnvironment
from flaky_tracker.report.verdict import OVERDUE_SECONDS, describe_outcomes
from flaky_tracker.report.violations import exercised
from flaky_tracker.states import sentences, shifts
from flaky_tracker.store import Store
from nightowl_base import intervals, wording
from nightowl_base.advice import command_line
from nightowl_base.wording import listed, short

# The worst get pages of their own. These keep a site within what GitHub Pages takes.
MOST_CHECK_PAGES = 20_000
MOST_SIGNATURE_PAGES = 2000
MOST_HUNT_PAGES = 500
# Each is published as one file, made of these.
_ASSETS = {
    "nightowl.css": ("nightowl.css", "evidence.css", "night.css"),
    "nightowl.js": ("nightowl.js", "matrix.js", "marks.js"),
}


@dataclass(frozen=True)
class Report:
    index: Path
    findings: Findings
    summary: dict[str, Any]

    def as_json(self) -> dict[str, Any]:
        return {"index": self.index, "markdown": self.index.with_name("summary.md")} | self.summary


def write_report(store: Store, folder: Path, options: ReportOptions) -> Report:
    gatherer = Gatherer(store, options)
    site = Site(gatherer.chosen(), store, gatherer)
    publish(folder, site.files())
    return Report(folder / "index.html", site.findings, site.summary)


# These two would be macros, but a large site has a million of them.
@lru_cache(maxsize=256)
def _tag(word: str) -> Markup:
    return Markup('<span class="tag {}">{}</span>').format(word.replace(" ", "-"), word)


@lru_cache(maxsize=4096)
def _commit(name: str) -> Markup:
    return Markup('<code class="commit">{}</code>').format(text.one_line(short(name), 40))


class Site:
    def __init__(self, findings: Findings, store: Store, gatherer: Gatherer | None = None) -> None:
        self.findings, self.store, self._gatherer = findings, store, gatherer
        self._scripts: dict[str, str] = {}
        self.faults = list_faults(findings)
        self.summary = json_summary(findings, self.faults)
        self.matrix = StateGrid(findings)
        self.hosts = rank_hosts(findings)
        # One hunt may have been copied under two names.
        self.hunts = list({hunt.id: hunt for hunt in findings.hunts}.values())[:MOST_HUNT_PAGES]
        self.hunts_by_check: dict[str, list[Hunt]] = {}
        for hunt in self.hunts:
            for check in {row.check for row in hunt.rows} or {hunt.check}:
                self.hunts_by_check.setdefault(findings.renames.current(check), []).append(hunt)
        self.logs, self.shrinks = Logs(store), Shrinks(store.home)
        checks = [check for check in self.matrix.checks if check in findings.rows_by_check]
        self._checks = dict.fromkeys(checks[:MOST_CHECK_PAGES])
        self.marks = Marks(findings, self.matrix)
        self.failures = FailureLists(findings, list(self._checks))
        self.host_pages = HostPages(findings, self.hosts)
        signed = [(f.signature.signature, f) for f in self.faults if f.signature]
        self._signatures = dict(signed[:MOST_SIGNATURE_PAGES])
        assets = files(__package__) / "assets"
        self._assets = {
            name: "".join((assets / part).read_text("utf-8") for part in parts)
            for name, parts in _ASSETS.items()
        }
        self._templates = {root: self._environment(root) for root in ("", "../")}

    def check_path(self, check: str) -> str | None:
        check = self.findings.renames.current(check)
        return text.page_path("checks", check) if check in self._checks else None

    def signature_path(self, signature: str) -> str | None:
        return text.page_path("signatures", signature) if signature in self._signatures else None

    def host_path(self, host: str) -> str | None:
        return self.host_pages.path(host)

    def hunt_path(self, hunt: Hunt) -> str:
        return text.page_path("hunts", hunt.id)

    def hunt_word(self, hunt: Hunt) -> str:
        return hunt_word(hunt, self.store.home)

    def files(self) -> Iterator[tuple[str, str]]:
        findings = self.findings
        # The first page is rendered first, so that its logs are within the budget, and put last.
        first = self._render("index.html", "night", page=night_page(findings, self.faults, None))
        for page in chain(self._pages(), self._night_pages()):
            yield page
            for copy in self.logs.take_copies():
                yield self._render(copy.path, "log", copy=copy)
        yield from ((f"assets/{name}", content) for name, content in self._assets.items())
        yield from self._scripts.items()
        yield "summary.md", markdown_summary(findings, self.faults)
        yield "summary.json", msgspec.json.format(msgspec.json.encode(self.summary)).decode()
        yield first

    def _pages(self) -> Iterator[tuple[str, str]]:
        for name in ("matrix", "faults", "hunts", "hosts"):
            yield self._render(f"{name}.html", name)
        for hunt in self.hunts:
            page_of_hunt = hunt_page(hunt, self.hunt_word(hunt), simulated=self.findings.simulated)
            for culprit in self.findings.survey.culprits:
                if culprit.hunt == hunt.id:
                    script = self.findings.scripts.get(culprit.script or "")
                    draft = led_by(page_of_hunt.draft, culprit, script)
                    page_of_hunt = replace(page_of_hunt, draft=draft)
            yield self._render(self.hunt_path(hunt), "hunt", page=page_of_hunt)
        yield from self.shrinks.scripts(self.hunts)
        signatures = SignaturePages(self.findings, self.store)
        for name, fault in self._signatures.items():
            page = signatures.page(fault, self.findings.signatures[name])
            yield self._render(text.page_path("signatures", name), "signature", page=page)
        for found in check_pages(self.findings, self.store, self.logs, list(self._checks)):
            yield self._render(text.page_path("checks", found.check), "check", page=found)
        for host in self.host_pages.pages(self.store):
            yield self._render(host.path, "host", page=host)
        for failures in self.failures.pages(self.store):
            yield self._render(failures.path, "failures", page=failures)
        yield from self.marks.files(self.store, self.logs, self)

    def _night_pages(self) -> Iterator[tuple[str, str]]:
        """Render each night, newest first, and then their list."""
        latest, following, listed = self.findings, None, []
        gatherer = self._gatherer or Gatherer(self.store, latest.options)
        for findings in chain([latest], earlier_findings(gatherer, latest)):
            for culprit in findings.survey.culprits:
                if script := findings.script_page(culprit):
                    self._scripts[script] = findings.scripts[culprit.script or ""]
            if night := findings.nights.tonight:
                faults = self.faults if findings is latest else list_faults(findings)
                page, path = (
                    night_page(findings, faults, following),
                    night_path(findings.nights, night),
                )
                yield self._render(path, "night", findings=findings, page=page)
                leads = page.leads.shown if findings.verdict.word == "failed" else []
                listed.append(ListedNight(path, findings.verdict, leads[0].title if leads else ""))
                following = night
        yield self._render("nights.html", "nights", nights=listed)

    def _render(self, path: str, template: str, **values: Any) -> tuple[str, str]:
        templates = self._templates["../" if "/" in path else ""]
        return path, templates.get_template(f"{template}.html").render(values)

    def _environment(self, root: str) -> jinja2.Environment:
        """`root` leads from a page to the top of the site."""
        environment = PageEnvironment(
            loader=jinja2.PackageLoader(__package__),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            finalize=lambda value: text.visible(value) if type(value) is str else value,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
            bytecode_cache=COMPILED,
        )
        environment.filters |= {
            "age": text.age,
            "facts": facts,
            "caveats": caveats,
            "beyond_title": beyond_title,
            "clipped": text.clipped,
            "clipped_within": text.clipped_within,
            "counted": wording.counted,
            "day": text.day,
            "day_and_time": text.day_and_time,
            "duration": wording.duration,
            "exercised": exercised,
            "figure": text.figure,
            "interval": text.interval,
            "listed": listed,
            "name": name_html,
            "outcomes": describe_outcomes,
            "percent": intervals.percent,
            "rough_duration": text.rough_duration,
            "short": short,
            "shortened": shortened,
            "web_url": text.web_url,
        }
        environment.globals |= {
            "root": root,
            "site": self,
            "findings": self.findings,
            "assets": {name: Markup(content) for name, content in self._assets.items()},
            "assets_version": hashlib.sha256(repr(self._assets).encode()).hexdigest()[:8],
            "describe_rate": intervals.describe_rate,
            "commit": _commit,
            "commit_span": commit_span,
            "how_sure": intervals.how_sure,
            "MOST_CULPRITS": MOST_CULPRITS,
            "MOST_NIGHTS": MOST_NIGHTS,
            "command_line": command_line,
            "hunt_offers": hunt_offers,
            "tag": _tag,
            "more": text.more,
            "sentences": sentences,
            "shifts": shifts,
            "strip_of": strip_of,
            "wilson_interval": intervals.wilson_interval,
            "OVERDUE_SECONDS": OVERDUE_SECONDS,
            "page_path": text.page_path,
            "SIMULATED": SIMULATED,
        }
        return environment
