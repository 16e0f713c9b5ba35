"""The program's entry point within the test's process, which saves a second of imports a call."""

import os
import signal
import sys

import pytest

from harness.cli.main import main
from tests.support.cli import Result


class InProcess:
    """Called like `Nightowl`, for commands that start no process and read no standard input."""

    def __init__(self, program, capsys):
        self.folder, self.home = program.folder, program.home
        self._env = program.env
        self._capsys = capsys

    def __call__(self, *args, env=None):
        with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stopped:  # noqa: PT012
            patch.chdir(self.folder)
            patch.setattr(os, "environ", self._env | (env or {}))
            patch.setattr(sys, "argv", ["nightowl", *map(str, args)])
            patch.setattr(signal, "signal", lambda *_: None)
            main()
        return Result(int(stopped.value.code or 0), *self._capsys.readouterr())
