import os
import signal
import sys

from harness.process.guarded import GuardedProcess
from harness.process.tree_watch import TreeWatch
from tests.support.engines import wait_until

# An engine core with a fork that keeps its title, and a worker that sets its own.
CORE = """
import ctypes, os, signal, time
title = lambda name: ctypes.CDLL(None).prctl(15, name, 0, 0, 0)
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
title(b"VLLM::Core")
if os.fork() and not os.fork():
    title(b"VLLM::Worker")
time.sleep(60)
"""


def test_a_fork_that_only_inherited_its_title_may_end(tmp_path):
    command, log = [sys.executable, "-IS", "-c", CORE], tmp_path / "log"
    with GuardedProcess(command, environment={}, cwd=tmp_path, log_path=log) as core:
        watch = TreeWatch(core.guardian_pid)
        names = ["VLLM::Core", "VLLM::Core", "VLLM::Worker"]
        wait_until(lambda: not watch.departures() and sorted(watch.living().values()) == names)

        fatal = {}
        for pid, name in watch.living().items():
            if pid != core.pid:
                os.kill(pid, signal.SIGKILL)
                [gone] = wait_until(watch.departures)
                fatal[name] = gone.fatal

    assert fatal == {"VLLM::Core": False, "VLLM::Worker": True}
