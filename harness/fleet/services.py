"""What a running step asks of its CI service."""

import os
import shutil
import subprocess
import tempfile
import uuid
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from flaky_tracker.records import now
from harness.fleet.build_plan import EARLIER, PLAN, REPORT, RESULTS, step_key
from nightowl_base.errors import InfraError, InputError
from nightowl_base.textfile import MIB

_MOST_SUMMARY_BYTES = MIB - 1024  # both services take 1 MiB
_AGENT_SECONDS = 1800  # for the artifacts of a whole night
_ENDED = {"finished", "canceled", "ignored"}  # of the seven states of a Buildkite step
_MOST_ARTIFACTS = 4000  # of the 5,000 that Buildkite takes from one job
DOWNLOAD_VARIABLE = "NIGHTOWL_RESULTS_DOWNLOAD"  # how the workflow's own step for that ended


class Service:
    """Any other CI, which moves the folders between steps and orders the steps itself."""

    retries_jobs = False  # so a shard retries its attempts in place

    def run_id(self) -> str:
        return f"{now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:6]}"

    def is_rerun(self) -> bool:
        """Whether someone has started the lanes and the report again, together."""
        return False

    def tell_later_steps(self, values: Mapping[str, str]) -> None:
        pass

    def fetch_plan(self) -> None:
        pass

    def fetch_results(self, shard: str | None = None) -> None:
        """All results, or those of a shard's earlier jobs."""

    def hand_over(self, folder: Path) -> None:
        """Upload now, for the agent may not last until the end of the job."""

    def unfinished(self, shard_counts: Mapping[str, int]) -> list[str]:
        return []

    def refusal(self, lane: str) -> str | None:
        """Why the service would not take the lane's step."""
        return None

    def cancel_lanes(self, lanes: Collection[str]) -> None:
        pass

    def keep_report(self) -> None:
        """Upload the site, before an annotation links to it."""

    def cancel_build(self) -> None:
        raise InputError("this step is for GitHub Actions, where a queued job keeps a run open")

    def annotate(self, markdown: str, *, passed: bool, has_report: bool) -> None:
        pass


class Buildkite(Service):
    retries_jobs = True
    _report = f"{REPORT}/index.html"

    def run_id(self) -> str:
        return f"{_variable('BUILDKITE_PIPELINE_SLUG')}-{_variable('BUILDKITE_BUILD_NUMBER')}"

    def upload_steps(self, pipeline: str, variables: Mapping[str, str]) -> None:
        _agent("pipeline", "upload", stdin=pipeline.encode(), variables=variables)

    def fetch_plan(self) -> None:
        _agent("artifact", "download", f"{PLAN}/*", ".")

    def fetch_results(self, shard: str | None = None) -> None:
        if shard and os.environ.get("BUILDKITE_RETRY_COUNT", "0") == "0":
            return
        query, target = (f"{RESULTS}/{shard}/*", EARLIER) if shard else (f"{RESULTS}/*", RESULTS)
        with tempfile.TemporaryDirectory() as scratch:
            try:
                _agent("artifact", "download", query, scratch, "--include-retried-jobs")
            except InfraError as error:
                if "no artifacts found" not in str(error).casefold():
                    raise
            else:
                shutil.copytree(scratch / RESULTS, target, dirs_exist_ok=True)

    def hand_over(self, folder: Path) -> None:
        _agent("artifact", "upload", f"{folder}/**/*")

    def unfinished(self, shard_counts: Mapping[str, int]) -> list[str]:
        return [lane for lane in shard_counts if not self._has_ended(lane)]

    def note_refusal(self, lane: str, cause: str) -> None:
        _agent("meta-data", "set", f"{step_key(lane)}-refused", stdin=cause.encode())

    def refusal(self, lane: str) -> str | None:
        with suppress(InfraError):  # which is also the answer for a key that was never set
            return _agent("meta-data", "get", f"{step_key(lane)}-refused")
        return None

    def keep_report(self) -> None:
        """A site of too many files goes as one archive."""
        if str(REPORT) in os.environ.get("BUILDKITE_ARTIFACT_PATHS", ""):
            return  # a pipeline of an earlier release, whose step uploads it
        if sum(path.is_file() for path in REPORT.rglob("*")) > _MOST_ARTIFACTS:
            shutil.make_archive(str(REPORT), "zip", REPORT)
            self._report = f"{REPORT}.zip"
            _agent("artifact", "upload", self._report)
        else:
            self.hand_over(REPORT)

    def cancel_lanes(self, lanes: Collection[str]) -> None:
        """It needs an agent of 3.85 or newer."""
        for lane in lanes:
            _agent("step", "cancel", "--step", step_key(lane))

    def annotate(self, markdown: str, *, passed: bool, has_report: bool) -> None:
        link = f'<a href="artifact://{self._report}">The whole report</a>\n\n' * has_report
        style = "success" if passed else "error"
        _agent("annotate", "--context", "nightowl", "--style", style, stdin=_fit(link + markdown))

    def _has_ended(self, lane: str) -> bool:
        try:
            return _agent("step", "get", "state", "--step", step_key(lane)) in _ENDED
        except InfraError:
            if self.refusal(lane):
                return True
            raise


class GitHub(Service):
    """Artifacts are moved by the workflow's own steps."""

    def run_id(self) -> str:
        return f"github-{_variable('GITHUB_RUN_ID')}-{_variable('GITHUB_RUN_ATTEMPT')}"

    def is_rerun(self) -> bool:
        return _variable("GITHUB_RUN_ATTEMPT") != "1"

    def fetch_results(self, shard: str | None = None) -> None:
        if not shard and os.environ.get(DOWNLOAD_VARIABLE) == "failure":
            raise InfraError("the workflow's download of them failed; run its report job again")

    def tell_later_steps(self, values: Mapping[str, str]) -> None:
        with Path(_variable("GITHUB_OUTPUT")).open("a") as stream:
            stream.writelines(f"{name}={value}\n" for name, value in values.items())

    def unfinished(self, shard_counts: Mapping[str, int]) -> list[str]:
        """A job that is not listed yet has not finished. One of a matrix is named `KEY (0)`."""
        jobs: list[dict[str, Any]] = []
        while True:
            page = self._ask("GET", f"jobs?per_page=100&page={len(jobs) // 100 + 1}")["jobs"]
            jobs += page
            if len(page) < 100:
                break
        ended = [job["name"].partition(" ")[0] for job in jobs if job["status"] == "completed"]
        return [lane for lane, n in shard_counts.items() if ended.count(step_key(lane)) < n]

    def cancel_lanes(self, lanes: Collection[str]) -> None:
        """Only a whole run can be cancelled, so that is left to the report's last step."""
        self.tell_later_steps({"unfinished": "true"})

    def cancel_build(self) -> None:
        self._ask("POST", "cancel")

    def annotate(self, markdown: str, *, passed: bool, has_report: bool) -> None:
        Path(_variable("GITHUB_STEP_SUMMARY")).write_bytes(_fit(markdown))

    def _ask(self, method: str, path: str) -> Any:
        import requests

        run = f"repos/{_variable('GITHUB_REPOSITORY')}/actions/runs/{_variable('GITHUB_RUN_ID')}"
        url = f"{_variable('GITHUB_API_URL')}/{run}/{path}"
        headers = {"Authorization": f"Bearer {_variable('GITHUB_TOKEN')}"}
        try:
            response = requests.request(method, url, headers=headers, timeout=30)
            if not response.ok:
                raise InfraError(f"{url} answered HTTP {response.status_code}")
            return response.json()
        except requests.RequestException as error:
            raise InfraError(f"{url} gave no answer ({type(error).__name__})") from None


def current_service() -> Service:
    if os.environ.get("BUILDKITE"):
        return Buildkite()
    return GitHub() if os.environ.get("GITHUB_ACTIONS") else Service()


def _variable(name: str) -> str:
    if value := os.environ.get(name):
        return value
    raise InputError(f"{name} is not set, and this step of the pipeline needs it")


def _fit(markdown: str) -> bytes:
    return markdown.encode(errors="replace")[:_MOST_SUMMARY_BYTES].decode(errors="ignore").encode()


def _agent(*arguments: str, stdin: bytes = b"", variables: Mapping[str, str] | None = None) -> str:
    name = f"buildkite-agent {' '.join(arguments[:2])}"
    try:
        done = subprocess.run(
            ["buildkite-agent", *arguments],
            input=stdin,
            capture_output=True,
            env={**os.environ, **(variables or {})},
            timeout=_AGENT_SECONDS,
        )
    except FileNotFoundError:
        raise InfraError("buildkite-agent is not on PATH; a container must mount it") from None
    except subprocess.TimeoutExpired:
        raise InfraError(f"{name} did not end within {_AGENT_SECONDS} s") from None
    if done.returncode:
        said = " ".join(done.stderr.decode(errors="replace").split())
        raise InfraError(f"{name} failed: {said[-500:]}")
    return done.stdout.decode(errors="replace").strip()
