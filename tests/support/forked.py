"""The program, forked from a process that has already imported it.

It starts in milliseconds, where a new Python spends a second on imports. So hundreds of calls fit
into `make test`, and a kill at a random moment lands in the program's work.
"""

import multiprocessing
import os
import sys
import tempfile
import time
from pathlib import Path

_PRELOADED = [
    "tests.support.forked",
    "harness.cli.main",
    "harness.cli.verdicts",
    "harness.run.sealed",
    "harness.hunt.bisect",
    "flaky_tracker.diagnosis.logs",
    "flaky_tracker.importers.paths",
    "flaky_tracker.states.survey",
    "sqlalchemy.dialects.sqlite",
    "jinja2",
    "requests",
    "typer._adapters",
]
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(_PRELOADED)


def _become_nightowl(command, cwd, env, streams):
    from nightowl.__main__ import main

    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for descriptor in range(3):
        flags = os.O_WRONLY | os.O_APPEND if descriptor else os.O_RDONLY
        os.dup2(os.open(Path(streams, str(descriptor)), flags), descriptor)
    sys.stdin = os.fdopen(0, closefd=False)
    sys.argv = command
    main()


class Forked:
    def __init__(self, command, cwd, env, stdin=b""):
        self._streams = tempfile.TemporaryDirectory()
        for descriptor, content in enumerate([stdin, b"", b""]):
            Path(self._streams.name, str(descriptor)).write_bytes(content)
        details = [command, cwd, env, self._streams.name]
        self._process = _FORKS.Process(target=_become_nightowl, args=details)
        self._process.start()
        self.pid = self._process.pid
        self._started = time.monotonic()

    def wait(self, kill_after):
        """Its exit status, output and errors. It gets SIGKILL if it runs for longer."""
        self._process.join(kill_after)
        self.was_killed = self._process.exitcode is None
        self._process.kill()
        self._process.join()
        self.seconds = time.monotonic() - self._started
        with self._streams as streams:
            return self._process.exitcode, *(Path(streams, name).read_bytes() for name in "12")
