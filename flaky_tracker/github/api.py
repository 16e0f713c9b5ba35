"""GitHub's REST API for issues and comments. The token goes to the configured host only."""

import os
import re
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cached_property, partial
from typing import Any, TypeVar
from urllib.parse import urlencode, urljoin

import msgspec
import requests

from flaky_tracker.markup import one_line
from nightowl_base.api_tokens import bearer_for, may_use_proxy, origin_of
from nightowl_base.errors import InfraError, InputError
from nightowl_base.retries import TransientError, is_transient, with_retries

TOKEN_VARIABLE = "GITHUB_TOKEN"
LOGIN_VARIABLE = "NIGHTOWL_GITHUB_LOGIN"
_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
_TIMEOUT_SECONDS = (10, 60)
_TRIES = 4
_MOST_REDIRECTS = 3
_MOST_PAGES = 200
_RATE_WINDOW_SECONDS = 60  # the least that GitHub asks for, when it names no time
_LONGEST_PAUSE_SECONDS = 300
_SECONDS_BETWEEN_WRITES = 1  # as GitHub asks

Answer = TypeVar("Answer")


class GitHubUser(msgspec.Struct):
    login: str


class _Refusal(msgspec.Struct):
    message: str


class Posting(msgspec.Struct):
    """An issue or a comment."""

    id: int
    html_url: str
    body: str | None = None
    user: GitHubUser | None = None
    number: int = 0
    state: str = "open"
    state_reason: str | None = None
    closed_at: datetime | None = None
    pull_request: Any = None  # GitHub lists pull requests among the issues


class GitHubApi:
    def __init__(self, repository: str, sleep: Callable[[float], None] = time.sleep) -> None:
        if not re.fullmatch(r"\w[\w-]*/(?!\.+$)[\w.-]+", repository, re.ASCII):
            raise InputError(f'"{repository}" is not OWNER/REPOSITORY, as vllm-project/vllm')
        token = os.environ.get(TOKEN_VARIABLE, "").strip()
        if not re.fullmatch(r"[!-~]+", token):
            raise InputError(f"set {TOKEN_VARIABLE} to a token that may read and write issues")
        self.repository, self._sleep, self._has_written = repository, sleep, False
        self._limited = 0  # times in a row that GitHub has named its rate limit
        self._root = (os.environ.get("GITHUB_API_URL") or "https://api.github.com").rstrip("/")
        self._session = requests.Session()
        self._session.auth = bearer_for(self._root, token)
        self._session.trust_env = may_use_proxy(self._root)
        self._session.headers.update(_HEADERS)

    @cached_property
    def login(self) -> str:
        """Name the account that posts. GitHub does not tell an app's token who it is."""
        if given := os.environ.get(LOGIN_VARIABLE):
            return given
        response = self._send("GET", f"{self._root}/user")
        if response.status_code != 403:
            return self._decoded(response, GitHubUser).login
        if os.environ.get("GITHUB_ACTIONS"):
            return "github-actions[bot]"
        raise InputError(f"set {LOGIN_VARIABLE} to the account of this token, as my-app[bot]")

    def is_own(self, posting: Posting) -> bool:
        return bool(posting.user and posting.user.login.casefold() == self.login.casefold())

    def listing(self, path: str, **query: str) -> Iterator[Posting]:
        url = f"{self._root}/repos/{self.repository}/{path}?{urlencode(query | {'per_page': 100})}"
        for _ in range(_MOST_PAGES):
            response = self._send("GET", url)
            yield from self._decoded(response, list[Posting])
            if "next" not in response.links:
                return
            url = urljoin(url, response.links["next"]["url"])
        raise InfraError(f"GitHub lists more than the limit of {_MOST_PAGES} pages of {path}")

    def write(self, method: str, path: str, **fields: object) -> Posting:
        if self._has_written:
            self._sleep(_SECONDS_BETWEEN_WRITES)
        self._has_written = True
        response = self._send(method, f"{self._root}/repos/{self.repository}/{path}", fields)
        posting = self._decoded(response, Posting)
        if method == "POST" and posting.user and not self.is_own(posting):
            raise InputError(
                f"posted {posting.html_url} as {posting.user.login}; set {LOGIN_VARIABLE} to that, "
                "or it will not be found again"
            )
        return posting

    def _send(self, method: str, url: str, fields: object = None) -> requests.Response:
        for _ in range(_MOST_REDIRECTS):
            if origin_of(url) != origin_of(self._root):
                raise InfraError("GitHub pointed at another host, where the token is not sent")
            try:
                response = with_retries(
                    partial(self._ask, method, url, fields), _TRIES, self._sleep
                )
            except TransientError as error:
                raise InfraError(f"GitHub failed {_TRIES} times in a row ({error})") from None
            if not response.is_redirect:
                return response
            url = urljoin(url, response.headers["Location"])  # the repository was renamed
        raise InfraError(f"GitHub redirected more than {_MOST_REDIRECTS} times")

    def _ask(self, method: str, url: str, fields: object) -> requests.Response:
        try:
            response = self._session.request(
                method, url, json=fields, timeout=_TIMEOUT_SECONDS, allow_redirects=False
            )
        except (requests.RequestException, ValueError) as error:
            trouble = type(error).__name__
        else:
            seconds = _rate_limit_pause(response, self._limited)
            self._limited = 0 if seconds is None else self._limited + 1
            if seconds is not None:
                raise TransientError("its rate limit", seconds)
            if not is_transient(response.status_code):
                return response
            trouble = f"HTTP {response.status_code}"
        if method == "POST":  # it may have gone through, and a repeat would double it
            raise InfraError(f"GitHub did not confirm a post ({trouble}); it is safe to run again")
        raise TransientError(trouble)

    def _decoded(self, response: requests.Response, kind: type[Answer]) -> Answer:
        if not response.ok:
            cause = {
                401: f"GitHub does not accept the token in {TOKEN_VARIABLE}",
                403: f"the token in {TOKEN_VARIABLE} may not write issues and pull requests there",
                404: f"GitHub has no such place in {self.repository} that this token can see",
                410: f"{self.repository} has its issues turned off",
            }.get(response.status_code, "GitHub refused the request")
            raise InputError(f"{cause} (HTTP {response.status_code}{_reason(response)})")
        try:
            return msgspec.json.decode(response.content, type=kind)
        except msgspec.DecodeError as error:
            raise InfraError(f"GitHub's answer cannot be read: {error}") from None


def _reason(response: requests.Response) -> str:
    """Quote GitHub's own words, which tell an archived repository or a locked issue apart."""
    try:
        return f": {one_line(msgspec.json.decode(response.content, type=_Refusal).message, 200)}"
    except msgspec.DecodeError:
        return ""


def _rate_limit_pause(response: requests.Response, earlier: int) -> float | None:
    """Give the pause that GitHub asks for. It may ban a client that asks again sooner."""
    headers, status = response.headers, response.status_code
    if status not in (403, 429):
        return None
    if headers.get("Retry-After", "").isdecimal():
        if (seconds := int(headers["Retry-After"][:9])) > _LONGEST_PAUSE_SECONDS:
            raise InfraError(f"GitHub asks for a pause of {seconds} s; run again after it")
        return seconds
    if headers.get("X-RateLimit-Remaining") == "0":
        raise InfraError("the token's hourly limit at GitHub is spent; run again later")
    is_limit = status == 429 or "rate limit" in response.text
    return min(_RATE_WINDOW_SECONDS << earlier, _LONGEST_PAUSE_SECONDS) if is_limit else None
