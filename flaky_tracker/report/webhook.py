"""Tell a Slack-compatible webhook of changes of state, once each. Its URL is a secret."""

import os
from contextlib import suppress
from pathlib import Path

import msgspec
import requests

from flaky_tracker.culprits import Culprit
from flaky_tracker.home import Home
from flaky_tracker.markup import clipped, more, slack_text, web_url
from flaky_tracker.report.findings import Findings
from flaky_tracker.report.silence import silence_advice
from flaky_tracker.report.summary import SIMULATED, describe_move, site_link
from nightowl_base.errors import InfraError, InputError
from nightowl_base.retries import TransientError, is_transient, with_retries
from nightowl_base.textfile import MIB, read_bytes, write_atomically

URL_VARIABLE = "NIGHTOWL_WEBHOOK_URL"
# Slack advises at most 4,000 characters in a message, and cuts it at 40,000.
MOST_LINES = 10
_TIMEOUT_SECONDS = (5, 15)
_TRIES = 3
_LONGEST_WAIT_SECONDS = 30


class Told(msgspec.Struct):
    """What the channel knows."""

    verdict: str = "passed"  # so a first night that passes is no news
    absent_lanes: list[str] = []
    changes: list[str] = []  # those of the night that was last told


def webhook_url() -> str:
    url = os.environ.get(URL_VARIABLE, "").strip()
    if not web_url(url):
        cause = "is not an http(s) address" if url else "is not set, and --notify needs it"
        raise InputError(cause, URL_VARIABLE)
    return url


def notify(findings: Findings, home: Home, url: str) -> bool:
    """Whether there was anything to tell. What could not be sent is sent by the next call."""
    path = home.folder / "notified.json"
    text, told = compose(findings, _recall(path))
    if text:
        post(url, text)
    home.folder.mkdir(parents=True, exist_ok=True)
    write_atomically(path, msgspec.json.encode(told))
    return bool(text)


def post(url: str, text: str) -> None:
    try:
        with_retries(lambda: _post(url, text), _TRIES)
    except TransientError as error:
        raise InfraError(str(error)) from None


def compose(findings: Findings, told: Told) -> tuple[str, Told]:
    """The message, which is empty if nothing changed, and what the channel knows after it."""
    verdict = findings.verdict
    absent = [lane.lane for lane in verdict.lanes if lane.standing == "missing"]
    changes = {
        f"{describe_move(n)}: {n.subject}": n.detail
        for n in findings.lone_news
        if n.about != "lane"
    }
    culprits = {f"{c.hunt} {c.script}": c for c in findings.survey.culprits}
    incidents = {
        f"{i.state} {i.commit or i.host} {i.started_at:%Y-%m-%d}": i
        for i in findings.survey.incidents
    }
    known = Told(verdict.word, absent, [*culprits, *incidents, *changes])
    lines = [_culprit_line(findings, c) for key, c in culprits.items() if key not in told.changes]
    lines += [
        f"Incident, {found.state}: {clipped(found.sentence, 200)} {found.next_step}"
        for key, found in incidents.items()
        if key not in told.changes
    ]
    lines += [
        f"{lane.lane} did not report. {silence_advice(lane)}"
        for lane in verdict.lanes
        if lane.standing == "missing" and lane.lane not in told.absent_lanes
    ]
    lines += [
        f"{lane.lane} reports again."
        for lane in verdict.lanes
        if lane.lane in told.absent_lanes and lane.standing in ("passed", "failed", "incomplete")
    ]
    earlier = set(told.changes)
    lines += [f"{change}. {detail}" for change, detail in changes.items() if change not in earlier]
    if not lines and verdict.word == told.verdict:
        return "", known
    site = findings.options.site_url
    parts = [
        SIMULATED if findings.simulated else "",
        slack_text(f"{findings.options.title}: {verdict.sentence}"),
        *(f"• {slack_text(line)}" for line in lines[:MOST_LINES]),
        more(len(lines), MOST_LINES, "change"),
        site and site.replace("&", "&amp;"),
    ]
    return "\n".join(filter(None, parts)), known


def _culprit_line(findings: Findings, culprit: Culprit) -> str:
    page = findings.script_page(culprit)
    script = page and f"{culprit.script_sentence[:-1]}: {site_link(findings, page) or page}"
    return f"{clipped(culprit.sentence, 250)} {script or ''}".rstrip()


def _recall(path: Path) -> Told:
    with suppress(InputError, msgspec.DecodeError):  # at worst, something is told twice
        return msgspec.json.decode(read_bytes(path, 64 * MIB), type=Told)
    return Told()


def _post(url: str, text: str) -> None:
    # With `mrkdwn` off, the * and _ of a check's name stay as they are.
    message = {"text": text, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
    try:
        with requests.post(
            url, json=message, timeout=_TIMEOUT_SECONDS, allow_redirects=False, stream=True
        ) as response:
            status, wait = response.status_code, response.headers.get("Retry-After", "")
    except (requests.RequestException, ValueError) as error:  # whose text holds the URL
        raise InfraError(f"the webhook cannot be reached ({type(error).__name__})") from None
    trouble = f"the webhook answered HTTP {status}; check {URL_VARIABLE}"
    if is_transient(status):
        seconds = int(wait) if wait.isdecimal() else 1
        raise TransientError(trouble, min(seconds, _LONGEST_WAIT_SECONDS))
    if not 200 <= status < 300:
        raise InfraError(trouble)
