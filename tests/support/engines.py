"""Matrices, data and scripted engines for tests."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import yaml

from evals.client import Client, RequestError
from harness.engine.launch import free_port

SCRIPTED_ENGINE = Path(__file__).with_name("scripted_engine.py")
GSM8K_CONFIG = {
    "model_name": "scripted",
    "accuracy_threshold": 0.9,
    "num_questions": 20,
    "num_fewshot": 2,
}


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


def living(pids):
    found = []
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            if psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                found.append(pid)
    return found


class Journal:
    """What scripted engines noted: their starts, and the requests that they got."""

    def __init__(self, folder):
        self.path = folder / "journal.jsonl"

    def events(self, key):
        lines = self.path.read_text().split("\n")[:-1] if self.path.exists() else []
        return [event for event in map(json.loads, lines) if key in event]

    def starts(self):
        return self.events("started")

    def requests(self):
        return self.events("route")

    def survivors(self):
        return living(pid for start in self.starts() for pid in start["started"])


def scripted_command(folder, *options):
    journal = ["--journal", str(Journal(folder).path)]
    return [sys.executable, "-IS", str(SCRIPTED_ENGINE), *journal, *map(str, options)]


def scripted(folder, *options):
    """A check's `engine:` that is the scripted one."""
    return {"kind": "command", "command": scripted_command(folder, "--port", "{port}", *options)}


@contextmanager
def serving(folder, *options):
    """A scripted engine that Nightowl did not start; its URL."""
    port = free_port()
    client = Client(f"http://127.0.0.1:{port}", "scripted")

    def is_up():
        with suppress(RequestError):
            return client.request("GET", "/health") == b""

    with subprocess.Popen(scripted_command(folder, "--port", port, *options)) as process:
        try:
            wait_until(is_up)
            yield client.url
        finally:
            process.kill()


def write_sums(folder, rows=40):
    """Sums in GSM8K's format, which the scripted engine gets right."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, first in (("train.jsonl", 1000), ("test.jsonl", 1)):
        problems = (
            {"question": f"What is {n} plus 7?", "answer": f"Add them.\n#### {n + 7}"}
            for n in range(first, first + rows)
        )
        (folder / name).write_text("".join(json.dumps(problem) + "\n" for problem in problems))
    return folder


def write_matrix(folder, checks, lanes=None, **settings):
    """Write `ci/matrix.yaml`. A check runs on `cpu` unless it says otherwise."""
    checks = {name: {"lanes": ["cpu"], **check} for name, check in checks.items()}
    content = {"version": 1, "lanes": lanes or {"cpu": {"vendor": "cpu"}}, "checks": checks}
    path = folder / "ci" / "matrix.yaml"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(content | settings, sort_keys=False))
    return path


def gsm8k_check(folder, *options, config=None, **keys):
    engine = scripted(folder, *options)
    return {"kind": "gsm8k", "config": GSM8K_CONFIG | (config or {}), "engine": engine, **keys}


def model_check(kind, folder, *options, **keys):
    return {"kind": kind, "model": "scripted", "engine": scripted(folder, *options), **keys}


def command_check(code, **keys):
    return {"kind": "command", "command": [sys.executable, "-IS", "-c", code], **keys}
