"""A time-out says whether the engine hung, was slow, or was crowded out of its host."""

import os
import subprocess
import sys

import pytest

from flaky_tracker.diagnosis import known_fault
from flaky_tracker.home import Home
from harness.attempt.failure import Ending
from harness.attempt.pulse import HostLoad, Pulse
from harness.attempt.stall import Stall
from harness.engine.vllm_dialect import VLLM
from tests.support.engines import gsm8k_check, write_matrix

QUIET, CROWDED = HostLoad(1.0, 2, 0.05), HostLoad(9.0, 2, 0.8)
COUNTER = "vllm:generation_tokens_total"


def run_out_of_time(quick, tmp_path, monkeypatch, *options, **keys):
    monkeypatch.setattr(Pulse, "host_load", lambda _: CROWDED)
    check = gsm8k_check(tmp_path, "--fault", "hang", *options, **keys)
    check["engine"]["dialect"] = "vllm"
    write_matrix(tmp_path, {"maths": check})
    quick("repro", "maths", "-n", 1)
    [bundle] = Home(quick.home).bundles()
    [attempt] = bundle.attempts()
    return attempt, {name: (bundle.folder / log).read_text() for name, log in attempt.logs.items()}


def test_a_hang_keeps_its_stacks_and_requests_however_crowded_the_host(
    quick, tmp_path, monkeypatch, journal
):
    options = ["--metrics", f"{COUNTER} 7"]
    config = {"request_timeout_seconds": 1, "max_concurrency": 1}

    attempt, logs = run_out_of_time(quick, tmp_path, monkeypatch, *options, config=config)

    assert (attempt.outcome, attempt.diagnosis.title) == ("failed", "the engine hung")
    assert attempt.diagnosis.answers_to(
        known_fault("timeout", "/v1/completions timed out").signature
    )
    stuck = journal.requests()[0]["body"]["prompt"].rpartition("Question: ")[2].partition("\n")[0]
    assert stuck in " ".join(attempt.notes)
    if "Permission Denied" in logs["stacks"]:
        pytest.skip("this host lets py-spy read no other process")
    assert "complete (" in logs["stacks"]


def test_an_engine_that_still_works_on_a_crowded_host_is_infra(
    quick, tmp_path, monkeypatch, journal
):
    options = ["--metrics", f"{COUNTER} {{clock}}"]
    attempt, _ = run_out_of_time(quick, tmp_path, monkeypatch, *options, timeout_seconds=3)
    assert attempt.outcome == "infra"
    assert "still producing tokens, the load was 9.0 on 2 cores" in attempt.message


def test_only_other_processes_excuse_a_slow_engine():
    late = Ending("failed", "late", known_fault("timeout", "late"))
    crash = Ending("failed", "crash", known_fault("segfault", "crash"))
    own_threads = HostLoad(9.0, 2, 0.05)

    slow, hung = Stall(True, QUIET).explain(late), Stall(False, QUIET).explain(late)

    assert (slow.outcome, Stall(True, own_threads).explain(late).outcome) == ("failed", "failed")
    assert len({ending.diagnosis.signature for ending in (slow, hung, late)}) == 3
    assert Stall(True, CROWDED).explain(crash) == crash
    assert Stall(None, CROWDED).explain(late) == late


# As vLLM calls its plugins, and as tvm_ffi's library takes the handler while it is imported.
SEGFAULT = """
import ctypes, importlib.metadata, signal, sys
def load_tvm():
    libc = ctypes.CDLL(None)
    libc.signal(signal.SIGSEGV, libc._exit)
    sys.modules["tvm_ffi.core"] = sys
def load_plugins():
    for plugin in importlib.metadata.entry_points(group="vllm.general_plugins"):
        plugin.load()()
def kernel():
    import colorsys
    ctypes.string_at(0)
"""


@pytest.mark.parametrize("order", ["load_tvm(); load_plugins()", "load_plugins(); load_tvm()"])
def test_a_segfault_prints_its_python_stack_and_then_reaches_tvms_handler(order):
    environment = VLLM.instrumented({**os.environ, "PYTHONFAULTHANDLER": "1"})
    command = [sys.executable, "-S", "-c", f"{SEGFAULT}{order}; kernel()"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert "in kernel" in done.stderr.partition("Current thread")[2]
    assert done.returncode == 11, "the handler that was found exits with the signal's number"
