import json
import os
import sys
from unittest import mock

import pytest

from harness.cli.main import main
from tests.support.cli import Result
from tests.support.repos import Repo


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "repo")


class Runs:
    """The commits at which `check.sh` ran, as it noted them itself."""

    def __init__(self, path):
        self.path = path

    def __call__(self):
        return self.path.read_text().splitlines() if self.path.exists() else []


@pytest.fixture
def runs(nightowl):
    nightowl.env["RUNS"] = str(nightowl.folder / "runs")
    return Runs(nightowl.folder / "runs")


@pytest.fixture
def hunt(nightowl, runs, capsys, monkeypatch):
    """The program's `main` in this process, which saves its start-up; as the `nightowl` fixture."""

    def call(*arguments, cwd=None, env=None):
        monkeypatch.chdir(cwd or nightowl.folder)
        capsys.readouterr()
        with (
            mock.patch.dict(os.environ, nightowl.env | (env or {}), clear=True),
            mock.patch.object(sys, "argv", ["nightowl", *map(str, arguments)]),
            mock.patch("signal.signal"),
            pytest.raises(SystemExit) as ended,
        ):
            main()
        return Result(int(ended.value.code or 0), *capsys.readouterr())

    return call


@pytest.fixture
def recorded(nightowl):
    """Every attempt in the home, as stored."""

    def read():
        files = sorted(nightowl.home.glob("bundles/*/attempts.jsonl"))
        attempts = [json.loads(line) for path in files for line in path.read_text().splitlines()]
        return sorted(attempts, key=lambda attempt: attempt["started_at"])

    return read
