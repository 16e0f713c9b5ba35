"""The pytest plugin of the controlling process: it writes the plan and gives the verdict."""

import os
import pickle
import signal
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pytest

from harness.matrix import load_matrix
from harness.process.progress import Display, Event
from harness.process.signals import on_ending_signals
from harness.run.items import Items, JobItem
from harness.run.order import RunOptions, order_matrix
from harness.run.relay import Relay
from harness.run.session import Run, worker_for
from harness.run.summary import summary_lines
from harness.run.verdict import Verdict
from nightowl_base import WORKER_INPUT
from nightowl_base.errors import InfraError, InputError
from nightowl_base.exits import Exit, exit_for_error
from nightowl_base.wording import printable


class Conductor:
    def __init__(self, run: Run, anchor: Path, report: Callable[[Event], None]) -> None:
        self.run = run
        self._anchor = anchor
        self._report = report
        self._relay: Relay | None = None
        self._ids_by_label = {job.label: key for key, job in run.order.jobs.items()}

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        if getattr(config.option, "dist", "no") != "no" and not _only_lists(config):
            config.option.dist = "loadgroup"
            self._relay = Relay(self._report)
            config.add_cleanup(self._relay.close)
        else:
            worker = worker_for(self.run.order, self.run.preparer, self._report)
            config.pluginmanager.register(
                Items(self.run.order, self._anchor, worker, is_xdist=False)
            )

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        assert self._relay is not None
        node.workerinput[WORKER_INPUT] = pickle.dumps(
            (self.run.order, self._anchor, self._relay.port)
        )

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if not _only_lists(session.config):
            self._begin([item.attempt_id for item in session.items if isinstance(item, JobItem)])

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._begin([key for node_id in ids if (key := self._attempt_id(node_id))])

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str) -> None:
        if (attempt_id := self._attempt_id(crashitem)) and not self.run.interrupted:
            self.run.record_lost_worker(attempt_id)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Say why an attempt could not even be recorded, as on a full disk."""
        attempt_id, bundle = self._attempt_id(report.nodeid), self.run.bundle
        if report.failed and attempt_id and bundle and not bundle.find(attempt_id):
            crash = getattr(report.longrepr, "reprcrash", None)
            cause = f"not recorded: {crash.message if crash else report.longrepr}"
            label = self.run.order.jobs[attempt_id].label
            self.run.display.show(Event(label, cause, finished=True))

    @pytest.hookimpl(tryfirst=True)
    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # xdist ends a session under `-x` with a subclass.
        if excinfo.type is KeyboardInterrupt:
            self.run.interrupt()

    def _begin(self, attempt_ids: list[str]) -> None:
        if self.run.bundle is None:
            try:
                self.run.begin(attempt_ids)
            except (InputError, OSError) as error:
                pytest.exit(str(error), returncode=Exit.BAD_INPUT)

    def _attempt_id(self, node_id: str) -> str | None:
        path, _, label = node_id.partition("::")
        if path and Path(path).name != self._anchor.name:
            return None
        # xdist appends `@group` in places.
        return self._ids_by_label.get(label) or self._ids_by_label.get(label.rpartition("@")[0])


def _only_lists(config: pytest.Config) -> bool:
    return any(config.getoption(name, False) for name in ("collectonly", "setuponly", "setupplan"))


class _OwnPytest:
    """When the user calls pytest, the verdict goes into its summary and its exit status."""

    def __init__(self, run: Run, is_only_a_matrix: bool) -> None:
        self._run = run
        self._is_only_a_matrix = is_only_a_matrix
        self._verdict: Verdict | None = None

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._run.bundle is not None:
            self._verdict = self._run.finish()
            if self._is_only_a_matrix or session.exitstatus == pytest.ExitCode.OK:
                session.exitstatus = self._verdict.exit_status

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._verdict:
            terminalreporter.section("nightowl")
            for line in summary_lines(self._verdict):
                terminalreporter.line(printable(line))


def conduct_matrix(config: pytest.Config, matrices: list[Path]) -> None:
    paths = {str(argument).partition("::")[0] for argument in matrices}
    if len(paths) > 1:
        raise pytest.UsageError("name one Nightowl matrix at a time")
    path = Path(paths.pop())
    named = [str(argument).partition("::")[2] for argument in matrices]
    options = RunOptions(
        **{
            name: config.getoption(f"nightowl_{name}")
            for name in ("home", "lane", "engine", "commit")
        }
    )
    try:
        matrix = load_matrix(path)
        order = order_matrix(matrix, options, named if set(named) <= set(matrix.checks) else ())
    except (InputError, InfraError) as error:
        pytest.exit(str(error), returncode=exit_for_error(error))
    on_ending_signals(signal.default_int_handler)
    run = Run(order, Display(plain=True))
    anchor = Path(os.path.normpath(path.absolute()))
    config.pluginmanager.register(Conductor(run, anchor, report=lambda event: None))
    config.pluginmanager.register(_OwnPytest(run, len(matrices) == len(config.args)))
