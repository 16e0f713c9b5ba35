"""The program, forked from a process that has already imported it.

It starts in milliseconds, so a kill at a random moment lands in its work and not in its imports.
"""

import json
import multiprocessing
import os
import signal
import sys
import time
from contextlib import suppress

_PRELOADED = [
    "tests.support.forked",
    "harness.cli.main",
    "harness.cli.verdicts",
    "harness.run.sealed",
    "harness.hunt.bisect",
    "flaky_tracker.importers.paths",
    "flaky_tracker.states.survey",
    "typer._adapters",
]
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(_PRELOADED)


def _become_nightowl(arguments, folder, environment, stem):
    from harness.cli.main import main

    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, suffix in ((1, ".out"), (2, ".err")):
        os.dup2(os.open(stem + suffix, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), descriptor)
    sys.argv = ["nightowl", *arguments]
    main()


class Forked:
    def __init__(self, nightowl, *arguments, name="forked"):
        self._stem = nightowl.folder / name
        for suffix in (".out", ".err"):
            self._stem.with_suffix(suffix).write_text("")
        details = [list(map(str, arguments)), nightowl.folder, nightowl.env, str(self._stem)]
        self._process = _FORKS.Process(target=_become_nightowl, args=details)
        self._process.start()
        self._started = time.monotonic()

    def wait(self, kill_after=None):
        self._process.join(120 if kill_after is None else kill_after)
        self.was_killed = self._process.exitcode is None
        if self.was_killed:
            with suppress(ProcessLookupError):
                os.kill(self._process.pid, signal.SIGKILL)
            self._process.join()
        self.seconds = time.monotonic() - self._started
        self.status = self._process.exitcode
        self.err = self._stem.with_suffix(".err").read_text()
        assert "Traceback" not in self.err, self.err
        return self

    @property
    def json(self):
        return json.loads(self._stem.with_suffix(".out").read_text())
