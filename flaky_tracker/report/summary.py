"""The night's verdict for a CI system's own page, in Markdown, and for programs, in JSON."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from flaky_tracker.culprit_text import culprit_blocks
from flaky_tracker.markup import interval, markdown_block, markdown_link, markdown_text, more
from flaky_tracker.records import Attempt
from flaky_tracker.report.caveats import caveats
from flaky_tracker.report.faults import FaultSummary, next_step
from flaky_tracker.report.findings import Findings
from flaky_tracker.report.news import News
from flaky_tracker.report.night_page import sort_tonight
from flaky_tracker.report.silence import silence_advice
from flaky_tracker.report.verdict import LaneVerdict, describe_outcomes
from flaky_tracker.states.results import Incident
from nightowl_base.wording import listed, short

SIMULATED = "Simulated data: nothing here ran on any hardware."
# Buildkite's annotations and GitHub's step summaries hold 1 MiB. With this many rows in each
# section, and every text cut to one short line, a summary cannot reach half of that.
MOST_ROWS = 15
MOST_CULPRITS = 3  # that lead a page; the list of faults names the others
_MOST_JSON_ROWS = 1000
_LONGEST_COMMAND = 2000


def markdown_summary(findings: Findings, faults: list[FaultSummary]) -> str:
    return "\n\n".join(filter(None, _blocks(findings, faults))) + "\n"


def json_summary(findings: Findings, faults: list[FaultSummary]) -> dict[str, Any]:
    verdict, step = findings.verdict, next_step(findings)
    return {
        "verdict": verdict.word,
        "summary": verdict.sentence,
        "simulated": findings.simulated,
        "written_at": findings.written_at,
        "started_at": verdict.started_at,
        "run_ids": verdict.run_ids,
        "commits": verdict.commits,
        "outcomes": verdict.outcomes,
        "culprits": findings.survey.culprits[:_MOST_JSON_ROWS],
        "incidents": findings.survey.incidents[:_MOST_JSON_ROWS],
        "next": step,
        "lanes": verdict.lanes,
        "changes": findings.news[:_MOST_JSON_ROWS],
        "faults": [_fault_json(fault) for fault in faults[:_MOST_JSON_ROWS] if fault.current],
        "caveats": [
            {"check": group[0].check, "lanes": _lanes(group), "caveats": caveats(group[0])}
            for group in sort_tonight(findings).weakened[:_MOST_JSON_ROWS]
        ],
        "suspects": findings.survey.suspects,
        "warnings": findings.warnings,
    }


def describe_move(news: News) -> str:
    return f"{news.before} → {news.after}" if news.before else news.after


def site_link(findings: Findings, path: str | None) -> str | None:
    site = findings.options.site_url
    return f"{site.removesuffix('index.html').rstrip('/')}/{path}" if site and path else None


def _fault_json(fault: FaultSummary) -> dict[str, Any]:
    found = fault.signature
    return {
        "signature": found and found.signature,
        "title": fault.title,
        "state": fault.state,
        "failures": fault.failures,
        "attempts": fault.attempts,
        "interval": fault.interval,
        "infra": found.infra if found else 0,
        "checks": fault.checks,
        "lanes": fault.lanes,
        "first_commit": fault.first_commit,
        "culprit": fault.culprit,
        "device_seconds_wasted": found and found.device_seconds_wasted,
        "repro": fault.command,
    }


def _blocks(findings: Findings, faults: list[FaultSummary]) -> Iterator[str]:
    verdict, tonight = findings.verdict, sort_tonight(findings)
    yield f"### {markdown_text(verdict.headline)}"
    yield f"**{SIMULATED}**" if findings.simulated else ""
    for culprit in findings.survey.culprits[:MOST_CULPRITS]:
        yield from culprit_blocks(culprit, page := findings.script_page(culprit))
        yield markdown_link("Download the script", site_link(findings, page))
    commits = listed([short(commit) for commit in verdict.commits], "and")
    yield markdown_text(f"{verdict.evidence} At {commits}." if commits else verdict.evidence)
    yield markdown_link("Open the dashboard", findings.options.site_url)
    if (
        (step := next_step(findings))
        and not findings.simulated
        and len(step.command) <= _LONGEST_COMMAND
    ):
        yield f"Run next, on {markdown_text(step.lane)}:"
        yield markdown_block(step.command, "sh")

    def attempt_line(attempt: Attempt) -> str:
        outcome = "quarantined" if findings.is_quarantined(attempt) else attempt.outcome
        text = markdown_text(f"{attempt.check} on {attempt.lane}: {attempt.message}".rstrip(": "))
        return f"- **{outcome}** {text} {markdown_link('job', attempt.url)}".rstrip()

    yield from _section("Incidents", "incident", findings.survey.incidents, _incident_line)
    yield from _section("Since the night before", "change", findings.lone_news, _news_line)
    yield from _section("Did not pass", "attempt", tonight.troubled, attempt_line)
    yield from _section("Passed, with caveats", "check", tonight.weakened, _caveat_line)
    header = "| Lane | Tonight | Attempts |\n|---|---|---|\n"
    yield from _section("Lanes", "lane", verdict.lanes, _lane_line, header)
    header = "| Fault | State | Failures | Lanes | Since |\n|---|---|---|---|---|\n"
    yield from _section("Faults", "fault", [f for f in faults if f.current], _fault_line, header)
    warnings = findings.warnings
    yield from _section("Warnings", "warning", warnings, lambda text: f"- {markdown_text(text)}")


def _section(
    title: str, noun: str, items: Sequence[Any], line: Callable[[Any], str], header: str = ""
) -> Iterator[str]:
    if items:
        yield f"#### {title}"
        yield header + "\n".join(map(line, items[:MOST_ROWS]))
        yield more(len(items), MOST_ROWS, noun)


def _lanes(attempts: list[Attempt]) -> list[str]:
    return sorted({attempt.lane for attempt in attempts})


def _incident_line(incident: Incident) -> str:
    checks = listed(sorted({check for check, _ in incident.checks}), "and")
    texts = (incident.sentence, f"Checks: {checks}.", incident.next_step)
    return f"- **{incident.state}** {' '.join(map(markdown_text, texts))}"


def _news_line(news: News) -> str:
    return f"- **{describe_move(news)}** {markdown_text(f'{news.subject}. {news.detail}')}"


def _caveat_line(group: list[Attempt]) -> str:
    where = f"{group[0].check} on {listed(_lanes(group), 'and')}"
    return f"- {markdown_text(where + ': ' + '; '.join(c.rstrip('.') for c in caveats(group[0])))}"


def _lane_line(lane: LaneVerdict) -> str:
    attempts = describe_outcomes(lane.outcomes)
    if lane.standing == "missing":
        attempts = f"{silence_advice(lane)} {attempts}".rstrip()
    if lane.silent_checks:
        attempts += f". Silent: {listed(lane.silent_checks, 'and')}"
    return f"| {markdown_text(lane.lane)} | {lane.standing} | {markdown_text(attempts)} |"


def _fault_line(fault: FaultSummary) -> str:
    rate = f"{fault.failures:,} of {fault.attempts:,} ({interval(fault.interval)})"
    if fault.signature and not fault.failures:
        rate = f"{fault.signature.infra:,} infra"
    title = f"{fault.title}, in {listed(fault.checks, 'and', 1)}"
    texts = (title, fault.state or "infra", rate, ", ".join(fault.lanes), fault.origin)
    return f"| {' | '.join(map(markdown_text, texts))} |"
