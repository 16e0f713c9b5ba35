"""Run an order under a pytest that is sealed off from the user's own."""

import contextlib
import io
import os
from pathlib import Path
from unittest import mock

import pytest

from harness.run.conductor import Conductor
from harness.run.session import Run

_INI = Path(__file__).with_name("sealed.ini")
_SEAL = {
    "PYTEST_ADDOPTS": "",
    "PYTEST_PLUGINS": "",
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    "PYTHONSAFEPATH": "1",  # a worker must not import from the current folder
}


def run_under_pytest(run: Run, workers: int) -> None:
    """The run must have begun. Engines and commands still get the user's own environment."""
    arguments = [str(_INI), "-c", str(_INI), "--rootdir", str(_INI.parent), "--noconftest"]
    arguments += ["--capture=no", "--assert=plain", "--tb=line"]
    arguments += ["-p", "no:cacheprovider", "-p", "no:faulthandler", "-p", "no:warnings"]
    workers = min(workers, len(run.order.jobs))
    if workers > 1:
        arguments += ["-p", "xdist.plugin", "-p", "nightowl.plugin", "-n", str(workers)]
    chatter = io.StringIO()
    with mock.patch.dict(os.environ, _SEAL), contextlib.redirect_stdout(chatter):
        status = pytest.main(arguments, plugins=[Conductor(run, _INI, run.display.show)])
    broken = (pytest.ExitCode.INTERNAL_ERROR, pytest.ExitCode.USAGE_ERROR)
    if status in broken and not run.interrupted:
        run.display.tell(chatter.getvalue())
