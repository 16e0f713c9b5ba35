"""Record every execution of every test, for `nightowl import`.

One file, for Python 3.9+ and pytest 6+, with nothing else installed:

    PYTHONPATH=. pytest -p nightowl_recorder [--nightowl-record FILE]
    nightowl import nightowl-recording.jsonl --lane l4

The file gains a JSON line per session, and lines per execution as it begins and ends, so that
a kill loses nothing that had finished. The last line about an execution is the one that holds.
"""

from __future__ import annotations

import json
import os
import re
import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path
from typing import Any

FORMAT_VERSION = 1
# As JSON, a character can take twelve bytes, and Nightowl reads lines of up to 16 MiB.
MAX_OUTPUT_CHARACTERS = 1_000_000
_SECRET_NAME = re.compile(r"(?:^|_)(?:TOKEN|SECRET|PASSWORD|CREDENTIALS?|(?:API)?KEY)(?:$|_)", re.I)
_SHORTEST_SECRET = 8


def pytest_addoption(parser: Any) -> None:
    parser.addoption(
        "--nightowl-record",
        metavar="FILE",
        default=os.environ.get("NIGHTOWL_RECORD") or "nightowl-recording.jsonl",
        help="append each test's executions to FILE (default: %(default)s)",
    )


def pytest_configure(config: Any) -> None:
    # Under xdist the controller hears of every test, also of one whose worker crashed.
    if hasattr(config, "workerinput") or config.getoption("collectonly") or config.option.help:
        return
    path = Path(config.invocation_params.dir, config.getoption("nightowl_record"))
    try:
        recorder = Recorder(path)
    except OSError as error:
        import pytest

        raise pytest.UsageError(f"cannot record to {path}: {error.strerror}") from None
    config.pluginmanager.register(recorder, "nightowl-recording")
    config.add_cleanup(recorder.close)


class Recorder:
    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("ab", buffering=0)
        self._session = uuid.uuid4().hex[:16]
        self._secrets = _secrets()
        self._announced: dict[str, list[dict[str, Any]]] = {}  # begun, and not yet reported on
        self._running: dict[tuple[str, Any], dict[str, Any]] = {}  # by test and worker
        if self._file.tell():
            self._file.write(b"\n")  # ends a line that a kill may have torn
        session = {"nightowl_recorder": FORMAT_VERSION, "session": self._session}
        self._write({**session, **_surroundings()})

    def close(self) -> None:
        self._file.close()

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        # Some versions of pytest-rerunfailures report no teardown for an execution they rerun.
        for key, running in list(self._running.items()):
            if key[0] == nodeid and running.get("rerun"):
                del self._running[key]
        execution = self._new_execution(nodeid)
        self._announced.setdefault(nodeid, []).append(execution)
        self._write({**execution, "outcome": "missing", "message": "pytest ended while it ran"})

    def pytest_runtest_logreport(self, report: Any) -> None:
        key = (report.nodeid, getattr(report, "node", None))
        if key not in self._running:
            announced = self._announced.get(report.nodeid)
            self._running[key] = announced.pop(0) if announced else self._new_execution(key[0])
        execution = self._running[key]
        self._take_in(execution, report)
        # xdist reports a crashed worker's test in a phase of its own.
        finished = report.when not in ("setup", "call")
        if finished:
            del self._running[key]
        # A failure is written at once, since teardown may hang or crash after it.
        if finished or _failed(report):
            self._write(execution)

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            execution = self._new_execution(report.nodeid or "collection")
            self._take_in(execution, report)
            self._write(execution)

    def _new_execution(self, node_id: str) -> dict[str, Any]:
        return {
            "id": uuid.uuid4().hex[:24],
            "session": self._session,
            "node_id": _encodable(node_id),
            "started": time.time(),
            "outcome": "missing",
            "message": "its body never ran",
            "duration_seconds": 0.0,
        }

    def _take_in(self, execution: dict[str, Any], report: Any) -> None:
        is_subtest = hasattr(report, "context")
        if not is_subtest:
            execution["duration_seconds"] += getattr(report, "duration", 0.0)
        if _failed(report):
            text = report.longreprtext
            if execution["outcome"] != "failed":
                crash = getattr(report.longrepr, "reprcrash", None)
                message = crash.message if crash else text.strip().rpartition("\n")[2]
                execution.update(outcome="failed", message=self._clean(message)[:2000])
                text += "".join(f"\n--- {title} ---\n{body}" for title, body in report.sections)
            execution["output"] = self._clean(f"{execution.get('output', '')}\n{text}".strip())
            execution["rerun"] = report.outcome == "rerun"
        elif execution["outcome"] == "failed" or is_subtest:
            return
        elif report.skipped:
            execution.update(outcome="skipped", message=self._clean(_skip_reason(report))[:2000])
        elif report.when == "call":
            execution.update(outcome="passed", message="")

    def _clean(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        if len(text) > MAX_OUTPUT_CHARACTERS:
            half = MAX_OUTPUT_CHARACTERS // 2
            text = f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"
        return _encodable(text)

    def _write(self, record: dict[str, Any]) -> None:
        """One unbuffered write, so that sessions can share a file. It never fails the suite."""
        if self._file.closed:
            return
        try:
            self._file.write(json.dumps(record).encode() + b"\n")
        except OSError as error:
            print(f"nightowl_recorder: stopped recording: {error}", file=sys.stderr)
            self.close()


def _failed(report: Any) -> bool:
    return report.outcome in ("failed", "rerun")


def _skip_reason(report: Any) -> str:
    if hasattr(report, "wasxfail"):
        return f"expected to fail: {report.wasxfail}".rstrip(": ")
    reason = report.longrepr[-1] if isinstance(report.longrepr, (tuple, list)) else report.longrepr
    return str(reason).removeprefix("Skipped: ")


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _secrets() -> list[str]:
    declared = os.environ.get("NIGHTOWL_MASK", "").replace(",", " ").split()
    values = (v for name, v in os.environ.items() if name in declared or _SECRET_NAME.search(name))
    return sorted((v for v in values if len(v) >= _SHORTEST_SECRET), key=len, reverse=True)


def _surroundings() -> dict[str, str | None]:
    def first(*names: str) -> str | None:
        values = (os.environ.get(name, "") for name in names)
        return next((value for value in values if value not in ("", "false", "HEAD")), None)

    github_pull = re.match(r"refs/pull/(\d+)/", os.environ.get("GITHUB_REF", ""))
    build, job = first("BUILDKITE_BUILD_URL"), first("BUILDKITE_JOB_ID")
    return {
        "host": first("BUILDKITE_AGENT_NAME", "RUNNER_NAME") or socket.gethostname(),
        "lane": first("NIGHTOWL_LANE"),
        "commit": first("NIGHTOWL_COMMIT", "BUILDKITE_COMMIT", "GITHUB_SHA") or _head(),
        "branch": first("BUILDKITE_BRANCH", "GITHUB_HEAD_REF", "GITHUB_REF_NAME"),
        "pull_request": github_pull[1] if github_pull else first("BUILDKITE_PULL_REQUEST"),
        "run_id": first("BUILDKITE_BUILD_ID", "GITHUB_RUN_ID"),
        "url": f"{build}#{job}" if build and job else build,
    }


def _head() -> str | None:
    try:
        git = subprocess.run(["git", "rev-parse", "HEAD"], capture_output=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return git.stdout.decode().strip() if git.returncode == 0 else None
