import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.hardware.ballast import Ballast, capped_utilization, exceeds_cap
from harness.in_engine import ballast as in_engine
from nightowl_base.errors import InfraError

MIB, GIB = 1024**2, 1024**3
PYTHON = Path(sys.executable)
BUDGET = 200 * MIB
# Its memory is in a child, as a real engine's is in its workers.
ENGINE = """
import os, sys
if os.fork():
    sys.exit(os.wait()[1])
weights = b"w" * 80 * 1024**2
if sys.argv[1] == "True":
    del weights
print("asleep", flush=True)
sys.stdin.read()
"""


@contextmanager
def sleeping_engine(releases):
    command = [sys.executable, "-S", "-c", ENGINE, str(releases)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as engine:
        assert engine.stdout.readline() == b"asleep\n"
        yield engine.pid


def take(ballast):
    status = subprocess.run(ballast.take_command(), check=False).returncode
    report = ballast.read_report()
    assert (status == 0) == (report.status == "ok")
    return report


@pytest.mark.parametrize(("releases", "status"), [(True, "ok"), (False, "out_of_memory")])
def test_taking_most_of_a_budget_shows_whether_the_engine_let_go(tmp_path, releases, status):
    with sleeping_engine(releases) as pid:
        report = take(Ballast(PYTHON, "cpu", tmp_path / "report.json", BUDGET, pid))
    assert report.status == status
    assert "180 MiB" in report.message


def test_an_engine_that_is_gone_has_not_been_shown_to_let_go(tmp_path):
    with sleeping_engine(releases=False) as pid:
        pass
    assert take(Ballast(PYTHON, "cpu", tmp_path / "report.json", BUDGET, pid)).status == "error"


def test_held_memory_is_resident_until_the_ballast_is_stopped(tmp_path):
    ballast = Ballast(PYTHON, "cpu", tmp_path / "report.json", BUDGET)
    with ballast.hold(0.125, environment=os.environ, log_path=tmp_path / "log") as process:
        assert ballast.read_report().devices[0].taken_bytes == 72 * MIB
        assert psutil.Process(process.pid).memory_info().rss > 72 * MIB
        assert process.wait(0.05) is None
    assert not psutil.pid_exists(process.pid)


def test_it_refuses_what_the_host_cannot_spare(monkeypatch):
    monkeypatch.setattr(in_engine, "host_memory", lambda: (520 * MIB, GIB))
    monkeypatch.setattr(in_engine.Path, "write_text", lambda *_: None)  # pytest's own OOM score
    memory = in_engine.HostMemory(budget=BUDGET, engine_pid=None)
    with pytest.raises(in_engine.BallastError, match="can spare only 8 MiB") as raised:
        memory.take(9 * MIB)
    assert (raised.value.status, memory.blocks) == ("refused", [])


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/job/step",
            "sys/fs/cgroup/job/step/memory.max": "max",
            "sys/fs/cgroup/job/memory.max": 1000,
            "sys/fs/cgroup/job/memory.current": 700,
            "sys/fs/cgroup/job/memory.stat": "anon 500\ninactive_file 100",
        },
        {
            "proc/self/cgroup": "5:cpu:/\n4:memory:/docker/f00",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": 1000,
            "sys/fs/cgroup/memory/memory.usage_in_bytes": 700,
            "sys/fs/cgroup/memory/memory.stat": "total_inactive_file 100",
        },
    ],
)
def test_a_containers_limit_counts(tmp_path, files):
    for name, content in (files | {"proc/meminfo": "MemTotal: 9 kB\nMemAvailable: 8 kB"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert in_engine.host_memory(tmp_path) == (400, 1000)


@pytest.mark.parametrize(
    ("engine", "status", "message"),
    [
        ({"devices": 2, "free_gib": 23}, "ok", "took 21.6 GiB and 21.6 GiB"),
        ({"devices": 2, "free_gib": 10}, "out_of_memory", "had 10.0 GiB of 24.0 GiB free"),
        ({"devices": 1, "free_gib": 0}, "out_of_memory", "out of memory"),
        ({"devices": 0}, "error", "sees no GPU"),
    ],
)
def test_taking_a_share_of_each_gpu(tmp_path, fake_engine, engine, status, message):
    fake_engine(hip="7.2", **engine)
    report = take(Ballast(PYTHON, "amd", tmp_path / "report.json"))
    assert report.status == status
    assert message in report.message


def test_a_cap_that_cannot_be_held_is_infra(tmp_path, fake_engine):
    fake_engine(devices=0)
    ballast = Ballast(PYTHON, "nvidia", tmp_path / "report.json")
    with pytest.raises(InfraError, match=r"cannot cap free memory at 22 GiB: .*sees no GPU"):
        ballast.hold(22, environment=os.environ, log_path=tmp_path / "log")


@given(st.integers(24, 300), st.integers(4, 22), st.floats(0.1, 1))
def test_a_capped_engine_asks_for_what_it_would_on_the_small_card(total, cap, utilization):
    asked = total * capped_utilization(total * GIB, cap, utilization)
    assert cap * utilization - 0.031 < asked <= cap * utilization + 1e-9


def test_a_card_of_the_caps_size_is_left_alone():
    assert not exceeds_cap(23034 * MIB, 22)
    assert capped_utilization(23034 * MIB, 22) == 0.92
    assert capped_utilization(80 * GIB, 22) == 0.253
