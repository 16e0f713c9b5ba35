"""Probes, leases, ballast and the memory cap."""

import json
import os
import subprocess

import msgspec
import pytest

from harness.engine.launch import ServerRequest
from harness.engine.memory_cap import MemoryCap
from harness.hardware.ballast import Ballast
from harness.hardware.host import GIB
from harness.hardware.lanes import LaneHardware, choose_lane
from harness.hardware.leases import acquire
from harness.hardware.locks import WaitCancelledError
from harness.hardware.probes import nvidia_smi, nvml
from harness.hardware.probes.base import ToolMissingError
from harness.hardware.probes.engine_torch import ask_engine

FREE = "import torch; print(torch.cuda.mem_get_info()[0])"
# A process's own context, which is about 0.2 GiB on an L4 and 0.6 GiB on an H100.
CONTEXT_GIB = 1.5


def take(count, **options):
    host = choose_lane({"gpu": LaneHardware(vendor="nvidia")}, "gpu").host
    return acquire(host, "nvidia", count or len(host.devices), before_waiting=print, **options)


@pytest.fixture
def lease(rig):
    lease = take(1)
    yield lease
    lease.release()


def test_the_probes_agree(rig, monkeypatch):
    real = nvidia_smi.run_tool

    def keeping(name, *arguments):
        answer = real(name, *arguments)
        rig.keep(f"{name}{arguments[0].partition('=')[0]}.txt", answer)
        return answer

    monkeypatch.setattr(nvidia_smi, "run_tool", keeping)
    inventories = {}
    for probe in (nvidia_smi, nvml):
        try:
            inventories[probe.NAME] = probe.read()
        except ToolMissingError:
            continue
    rig.keep("inventories.json", json.dumps(msgspec.to_builtins(inventories), indent=1))

    assert inventories
    for inventory in inventories.values():
        (found,) = (gpu.device for gpu in inventory.gpus if gpu.device.id == rig.device.id)
        assert found.architecture == rig.device.architecture
        assert found.total_memory_bytes == pytest.approx(rig.device.total_memory_bytes, rel=0.05)


def test_doctor_offers_a_lane_that_matches(rig, tmp_path):
    line = rig.nightowl("doctor", "--json", cwd=tmp_path).json["lane_to_add"]
    name = line.partition(":")[0]
    check = f"{{kind: command, command: ['true'], lanes: [{name}]}}"
    (tmp_path / "m.yaml").write_text(f"version: 1\nlanes: {{{line}}}\nchecks: {{a: {check}}}")

    (attempt,) = rig.nightowl("run", "--json", "--matrix", tmp_path / "m.yaml").json["attempts"]

    assert (attempt["lane"], attempt["outcome"], len(attempt["devices"])) == (name, "passed", 1)


def test_a_lease_keeps_others_out_and_shows_torch_one_card(rig, lease):
    with pytest.raises(WaitCancelledError):
        take(None, cancelled=lambda: True)
    view = ask_engine(rig.python, os.environ | lease.environment, "--torch-only")
    rig.keep("torch.json", json.dumps(msgspec.to_builtins(view), indent=1))

    (seen,) = view.devices
    # The driver keeps a few percent for itself.
    assert seen.total_memory_bytes == pytest.approx(lease.total_memory_bytes[0], rel=0.07)


def test_a_cap_takes_the_memory_and_gives_it_back(rig, lease, tmp_path):
    environment, total = os.environ | lease.environment, lease.total_memory_bytes[0]
    cap = MemoryCap(min(22, total // GIB // 2), None)
    ballast = Ballast(rig.python, "nvidia", tmp_path / "taken.json")

    def take_three_quarters():
        subprocess.run(ballast.take_command(0.75), env=environment, timeout=60)
        report = ballast.read_report()
        rig.keep(f"ballast-{report.status}.txt", report.message)
        return report.status

    assert cap.applies("nvidia", lease)
    holder = cap.hold("nvidia", lease, rig.python, environment, tmp_path / "cap.log")
    try:
        free = int(subprocess.check_output([rig.python, "-c", FREE], env=environment, timeout=60))
        assert cap.gib - CONTEXT_GIB < free / GIB <= cap.gib
        assert take_three_quarters() == "out_of_memory"
    finally:
        holder.stop()
    assert take_three_quarters() == "ok"
    share = float(cap.scale(ServerRequest("m"), "nvidia", lease).arguments[-1])
    assert share * total / GIB == pytest.approx(0.92 * cap.gib, rel=0.01)
