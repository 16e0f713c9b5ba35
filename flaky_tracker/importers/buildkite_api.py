"""Buildkite's REST API: paging, rate limits and retries. The token goes to one origin only."""

import codecs
import re
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any
from urllib.parse import quote, urlencode, urljoin

import msgspec
import requests

from flaky_tracker.importers.source import Output
from nightowl_base.api_tokens import bearer_for, may_use_proxy, origin_of
from nightowl_base.errors import InfraError, InputError
from nightowl_base.retries import TransientError, is_transient, with_retries
from nightowl_base.textfile import MIB

DEFAULT_URL = "https://api.buildkite.com"
TOKEN_VARIABLE = "BUILDKITE_API_TOKEN"
# The API allows 100, but every build embeds its jobs, of which vLLM's have hundreds.
BUILDS_PER_PAGE = 30
MAX_PAGE_BYTES = 256 * MIB
MAX_LOG_CHARACTERS = 64 * MIB  # kept; of a longer log, the start and the end
MAX_LOG_BYTES = 2048 * MIB  # read
_TIMEOUT_SECONDS = (10, 120)  # to connect, and between bytes
_RATE_WINDOW_SECONDS = 60  # Buildkite counts requests by the minute
_TRIES = 6  # with doubling pauses, rides out half a minute of errors or five rate windows
_MAX_REDIRECTS = 5
_DEEPEST_PAGE = 10  # Buildkite answers deep pages slowly, and then with HTTP 400


class Agent(msgspec.Struct):
    name: str | None = None
    hostname: str | None = None
    meta_data: list[str] | None = None


class BuildkiteJob(msgspec.Struct):
    id: str
    type: str = "script"
    name: str | None = None
    step_key: str | None = None
    command: str | None = None
    state: str | None = None
    exit_status: int | str | None = None
    signal_reason: str | None = None
    soft_failed: bool | None = None
    agent_query_rules: list[str] | None = None
    agent: Agent | None = None
    parallel_group_index: int | None = None
    matrix: Any = None
    web_url: str | None = None
    started_at: datetime | None = None
    finished_at: datetime | None = None
    retried: bool | None = None


class BuildkiteBuild(msgspec.Struct):
    number: int
    created_at: datetime
    commit: str | None = None
    branch: str | None = None
    pull_request: dict[str, Any] | None = None
    jobs: list[BuildkiteJob] = []
    message: str | None = None
    env: dict[str, Any] | None = None


class ElsewhereError(InfraError):
    """The server pointed at another origin, where the token must not go."""


class BuildkiteApi:
    def __init__(
        self,
        pipeline: str,
        token: str,
        url: str = DEFAULT_URL,
        *,
        progress: Callable[[str], None],
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        slugs = re.fullmatch(r"(?:https://buildkite\.com/)?(\w[\w-]*)/(\w[\w-]*)/?", pipeline)
        if not slugs:
            raise InputError(f'--buildkite "{pipeline}" is not ORGANIZATION/PIPELINE, as vllm/ci')
        if not re.fullmatch(r"[!-~]+", token):
            scopes = "the scopes read_builds and read_build_logs"
            raise InputError(f"set {TOKEN_VARIABLE} to an API access token with {scopes}")
        self.pipeline = f"{slugs[1]}/{slugs[2]}"
        self._origin, self._session = origin_of(url), requests.Session()
        self._session.auth, self._session.trust_env = bearer_for(url, token), may_use_proxy(url)
        root = url.rstrip("/").removesuffix("/v2")
        self._builds_url = f"{root}/v2/organizations/{slugs[1]}/pipelines/{slugs[2]}/builds"
        self._progress, self._sleep = progress, sleep
        self._pause = 0.0  # owed before the next request

    def builds(self, since: datetime, branch: str | None) -> Iterator[BuildkiteBuild]:
        """Newest first, with the jobs that were retried."""
        query = {
            "include_retried_jobs": "true",
            "per_page": BUILDS_PER_PAGE,
            "created_from": f"{since:%Y-%m-%dT%H:%M:%SZ}",
        }
        query |= {"branch": branch} if branch else {}
        url = f"{self._builds_url}?{urlencode(query)}"
        visited, depth = set(), 0
        while url not in visited:
            visited.add(url)
            builds, following = self._page(url)
            yield from builds
            if not following:
                return
            url, depth = _join(url, following), depth + 1
            if depth >= _DEEPEST_PAGE and builds:
                # The bound is exclusive, and other builds may share the oldest one's second.
                until = min(b.created_at.astimezone(UTC) for b in builds) + timedelta(seconds=1)
                window = query | {"created_to": f"{until:%Y-%m-%dT%H:%M:%SZ}"}
                if (first := f"{self._builds_url}?{urlencode(window)}") not in visited:
                    url, depth = first, 0
        raise InfraError("Buildkite's pages lead back to an earlier page")

    def build(self, number: int) -> BuildkiteBuild:
        """Fetch one build, with the jobs that were retried."""
        url = f"{self._builds_url}/{number}?include_retried_jobs=true"
        response, body = self._get(url, _read_page)
        if response.status_code == 404:
            raise InputError(f'this token sees no build {number} of "{self.pipeline}" at Buildkite')
        if response.status_code != 200:
            raise self._refusal(response, "read_builds")
        try:
            return msgspec.json.decode(body, type=BuildkiteBuild)
        except msgspec.DecodeError as error:
            raise InfraError(f"Buildkite's answer is not a build: {error}") from None

    def _page(self, url: str) -> tuple[list[BuildkiteBuild], str | None]:
        """Its builds, and the link to the next."""
        response, body = self._get(url, _read_page)
        if response.status_code != 200:
            raise self._refusal(response, "read_builds")
        try:
            builds = msgspec.json.decode(body, type=list[BuildkiteBuild])
        except msgspec.DecodeError as error:
            raise InfraError(f"Buildkite's answer is not a list of builds: {error}") from None
        return builds, response.links.get("next", {}).get("url")

    def log(self, build: BuildkiteBuild, job: BuildkiteJob) -> str | None:
        """None if it has been deleted or has expired."""
        url = f"{self._builds_url}/{build.number}/jobs/{quote(job.id, safe='')}/log.txt"
        response, text = self._get(url, _read_log)
        if response.status_code in (404, 410):
            return None
        if response.status_code != 200:
            raise self._refusal(response, "read_build_logs; or pass --no-logs")
        return text

    def _get(
        self, url: str, read: Callable[[requests.Response], str]
    ) -> tuple[requests.Response, str]:
        for _ in range(_MAX_REDIRECTS):
            if (origin := origin_of(url)) != self._origin:
                place = "{}://{}:{}".format(*origin)
                raise ElsewhereError(f"Buildkite pointed at {place}, where the token is not sent")
            self._wait(self._pause)
            try:
                response, body = with_retries(partial(self._ask, url, read), _TRIES, self._wait)
            except TransientError as error:
                raise InfraError(f"Buildkite failed {_TRIES} times in a row ({error})") from None
            self._pause = _rate_limit_pause(response)
            if not response.is_redirect:
                return response, body
            url = _join(url, response.headers["Location"])
        raise InfraError(f"Buildkite redirected more than {_MAX_REDIRECTS} times")

    def _ask(
        self, url: str, read: Callable[[requests.Response], str]
    ) -> tuple[requests.Response, str]:
        try:
            with self._session.get(
                url, timeout=_TIMEOUT_SECONDS, allow_redirects=False, stream=True
            ) as response:
                body = read(response) if response.status_code == 200 else ""
        except (requests.RequestException, ValueError) as error:
            raise TransientError(type(error).__name__) from None
        if is_transient(status := response.status_code):
            seconds = _rate_limit_pause(response) if status == 429 else None
            raise TransientError(f"HTTP {status}", seconds)
        return response, body

    def _wait(self, seconds: float) -> None:
        if seconds:
            self._progress(f"Waiting {seconds:g} s for Buildkite.")
            self._sleep(seconds)

    def _refusal(self, response: requests.Response, scope: str) -> InputError:
        causes = {
            401: f"Buildkite does not accept the token in {TOKEN_VARIABLE}",
            403: f"the token in {TOKEN_VARIABLE} needs this organization, and the scope {scope}",
            404: f'Buildkite has no pipeline "{self.pipeline}" that this token can see',
        }
        cause = causes.get(response.status_code, "Buildkite refused the request")
        return InputError(f"{cause} (HTTP {response.status_code})")


def _rate_limit_pause(response: requests.Response) -> float:
    """The organization has a limit and so has the user, each with headers of its own."""
    headers = response.headers
    spent = [n for n in ("RateLimit", "RateLimit-User") if headers.get(f"{n}-Remaining") == "0"]
    if response.status_code != 429 and not spent:
        return 0
    resets = [headers.get(f"{name}-Reset") for name in spent or ["RateLimit"]]
    seconds = max(
        int(reset) if re.fullmatch("[0-9]{1,12}", reset) else _RATE_WINDOW_SECONDS
        for reset in (given or headers.get("Retry-After", "") for given in resets)
    )
    # The header is in whole seconds, so the window may outlast it by up to one.
    return min(seconds, _RATE_WINDOW_SECONDS) + 1


def _read_page(response: requests.Response) -> str:
    body = bytearray()
    for block in response.iter_content(MIB):
        body += block
        if len(body) > MAX_PAGE_BYTES:
            raise InfraError(f"a page of builds is over the limit of {MAX_PAGE_BYTES // MIB} MiB")
    return body.decode(errors="replace")


def _read_log(response: requests.Response) -> str:
    output, size = Output(MAX_LOG_CHARACTERS), 0
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    for block in response.iter_content(MIB):
        output.add(decoder.decode(block))
        if (size := size + len(block)) > MAX_LOG_BYTES:
            break
    return output.text()


def _join(url: str, link: str) -> str:
    try:
        return urljoin(url, link)
    except ValueError:
        raise InfraError("Buildkite's answer has a link that is not a URL") from None
