"""File, update or reopen a fault's issue, and keep a pull request's comment, never doubling one.

Each is found again by a hidden mark in its text, so no home needs to remember it.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import msgspec

from flaky_tracker.drafts import Draft
from flaky_tracker.github.api import GitHubApi, Posting
from nightowl_base.errors import InputError

LABEL = "ci-failure"  # as vLLM's form sets it
_FAULT_MARK = re.compile(r"^<!-- nightowl fault (\w+) -->", re.MULTILINE)
_END_MARK = "<!-- nightowl end -->"
_PULL_REQUEST = re.compile(r"(?:https://[^/]+/)?([^/#]+/[^/#]+)(?:#|/pull/)(\d{1,12})/?")

Action = Literal["draft", "create", "update", "reopen", "keep", "defer"]


@dataclass(frozen=True)
class WantedIssue:
    signatures: list[str]  # today's first, then its former ones
    draft: Draft
    last_seen: datetime


class Upkeep(msgspec.Struct, frozen=True, kw_only=True):
    """What was done about one issue or comment, or would be in a dry run."""

    action: Action
    why: str = ""
    url: str | None = None
    signature: str | None = None
    title: str = ""
    body: str = ""


def keep_issues(
    api: GitHubApi, wanted: Iterable[WantedIssue], most_new: int, *, dry_run: bool
) -> Iterator[Upkeep]:
    filed = _filed_issues(api)
    for issue in wanted:
        # When a signature is split, the first of its heirs takes the issue.
        existing = next((filed.pop(name) for name in issue.signatures if name in filed), None)
        signature, title = issue.signatures[0], issue.draft.title.replace("@", "@\u2060")
        body = f"<!-- nightowl fault {signature} -->\n{issue.draft.body}\n\n{_END_MARK}"
        action: Action
        if existing:
            body = _spliced(_text(existing), body)
            action, why = _decide(existing, body, issue.last_seen, is_own=api.is_own(existing))
        else:
            most_new -= 1
            action, why = ("create", "") if most_new >= 0 else ("defer", "past --limit")
        if not dry_run and action == "create":
            existing = api.write("POST", "issues", title=title, body=body, labels=[LABEL])
        elif not dry_run and existing and action != "keep":
            state = {"state": "open", "state_reason": "reopened"} if action == "reopen" else {}
            api.write("PATCH", f"issues/{existing.number}", body=body, **state)
        url = existing.html_url if existing else None
        yield Upkeep(action=action, why=why, url=url, signature=signature, title=title, body=body)


def pull_request_of(text: str) -> tuple[GitHubApi, int]:
    """Read `OWNER/REPOSITORY#N` or an address. Its host is ignored: the API's is configured."""
    if not (found := _PULL_REQUEST.fullmatch(text.strip())):
        raise InputError(f'--comment "{text}" is no pull request, as vllm-project/vllm#123')
    return GitHubApi(found[1]), int(found[2])


def keep_comment(
    api: GitHubApi, number: int, markdown: str, *, has_news: bool, dry_run: bool
) -> Upkeep:
    """Write the pull request's one comment. Without news, none is begun."""
    mark = "<!-- nightowl triage -->\n"
    body, path = mark + markdown.strip(), f"issues/{number}/comments"
    own = (found for found in api.listing(path) if api.is_own(found))
    existing = next((found for found in own if _text(found).startswith(mark)), None)
    action: Action = "update" if existing else "create"
    if (existing and _text(existing) == body) or not (existing or has_news):
        action = "keep"
    elif existing and not dry_run:
        api.write("PATCH", f"issues/comments/{existing.id}", body=body)
    elif not dry_run:
        existing = api.write("POST", path, body=body)
    return Upkeep(action=action, url=existing.html_url if existing else None, body=body)


def _filed_issues(api: GitHubApi) -> dict[str, Posting]:
    """Find each fault's issue. Search lags by minutes, so the issues are listed instead.

    A label is dropped without push access, and the account may have changed, so both are tried.
    """
    found = [
        *api.listing("issues", state="all", creator=api.login),
        *api.listing("issues", state="all", labels=LABEL),
    ]
    filed: dict[str, Posting] = {}
    for issue in sorted(found, key=lambda i: (not api.is_own(i), i.state != "open", i.number)):
        if not issue.pull_request and (mark := _FAULT_MARK.search(_text(issue))):
            filed.setdefault(mark[1], issue)
    return filed


def _decide(issue: Posting, body: str, last_seen: datetime, *, is_own: bool) -> tuple[Action, str]:
    if not is_own:
        return "keep", "another account filed it"
    if issue.state == "open":
        return ("keep", "it is up to date") if body == _text(issue) else ("update", "")
    if issue.state_reason == "duplicate":
        return "keep", "it was closed as a duplicate"
    if issue.closed_at and last_seen <= issue.closed_at:
        return "keep", "the fault has not been seen since it was closed"
    return "reopen", "the fault was seen after it was closed"


def _spliced(old: str, own: str) -> str:
    """Replace Nightowl's part of a body, and keep what people wrote around it."""
    mark = _FAULT_MARK.search(old)
    assert mark is not None
    _, end, after = old[mark.start() :].rpartition(_END_MARK)
    return old[: mark.start()] + own + (after if end else "")


def _text(posting: Posting) -> str:
    return (posting.body or "").replace("\r\n", "\n").rstrip()  # a browser's edit changes these
