import os
import sys
from unittest import mock

import pytest

from harness.attempt import eviction
from harness.cli.main import main
from tests.support.cli import Result
from tests.support.fake_slurm import FakeSlurm


@pytest.fixture
def slurm(monkeypatch):
    monkeypatch.setattr(eviction, "_PASS_WAIT_SECONDS", 0)
    monkeypatch.setattr(eviction, "_FAILURE_WAIT_SECONDS", 0)
    return FakeSlurm(monkeypatch)


@pytest.fixture
def call(nightowl, capsys, monkeypatch):
    """`nightowl COMMAND --on slurm --json ...` in this process, where the stand-in is."""

    def run(command, *arguments, env=None):
        monkeypatch.chdir(nightowl.folder)
        words = ["nightowl", command, "--on", "slurm", "--json", *map(str, arguments)]
        with (
            mock.patch.dict(os.environ, nightowl.env | (env or {}), clear=True),
            mock.patch.object(sys, "argv", words),
            mock.patch("signal.signal"),
            pytest.raises(SystemExit) as ended,
        ):
            main()
        return Result(int(ended.value.code or 0), *capsys.readouterr())

    return run
