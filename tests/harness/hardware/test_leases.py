import fcntl
import multiprocessing
import os
import random
import signal
import stat
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from harness.hardware import leases
from harness.hardware.host import cpu_host
from harness.hardware.lanes import LaneHardware, choose_lane
from harness.hardware.locks import DeviceRequest, LockFolder, WaitCancelledError, grant
from nightowl_base.errors import InfraError
from tests.support.gpu_outputs import mig_uuid
from tests.support.gpus import A100, L4, MI300X


class WouldWaitError(Exception):
    pass


def refuse_to_wait():
    raise WouldWaitError


def lease(count=1, vendor="nvidia", before_waiting=refuse_to_wait):
    host = choose_lane({"lane": LaneHardware(vendor=vendor)}, "lane").host
    deadline = time.monotonic() + 30
    return leases.acquire(
        host,
        vendor,
        count,
        before_waiting=before_waiting,
        cancelled=lambda: time.monotonic() > deadline,
    )


def patient_lease(count=1, vendor="nvidia"):
    return lease(count, vendor, before_waiting=lambda: None)


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def work(number, journal):
    """Lease again and again. Workers 0 and 1 die by SIGKILL in the middle of their third lease."""
    chance = random.Random(number)
    for turn in range(6):
        held = patient_lease(chance.choice([1, 1, 2]))
        devices = held.environment["CUDA_VISIBLE_DEVICES"]
        os.write(journal, f"take {devices}\n".encode())
        time.sleep(chance.uniform(0.005, 0.03))
        os.write(journal, f"leave {devices}\n".encode())
        if number < 2 and turn == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        held.release()


def test_eight_processes_never_share_one_of_four_devices_though_holders_are_killed(
    install, tmp_path
):
    install(*[L4] * 4)
    journal = os.open(tmp_path / "journal", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    fork = multiprocessing.get_context("fork")
    workers = [fork.Process(target=work, args=(number, journal)) for number in range(8)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [-9, -9] + [0] * 6

    held, most, lines = set(), 0, (tmp_path / "journal").read_text().splitlines()
    for action, devices in map(str.split, lines):
        assert action == "leave" or held.isdisjoint(devices.split(","))
        held ^= set(devices.split(","))
        most = max(most, len(held))
    assert (len(lines), most) == (2 * (6 * 6 + 2 * 3), 4)
    assert len(lease(4).devices) == 4


def test_threads_take_turns_on_the_cpu(install):
    install()
    inside = threading.Lock()

    def use(_):
        held = patient_lease(vendor="cpu")
        alone = inside.acquire(blocking=False)
        time.sleep(0.002)
        inside.release()
        held.release()
        return alone, held.devices, held.environment

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(use, range(12))) == [(True, ["cpu"], {})] * 12


def test_a_request_for_two_is_not_overtaken(install):
    install(L4, L4)
    first = lease()
    assert not first.is_wanted()
    with ThreadPoolExecutor(1) as pool:
        pair = pool.submit(patient_lease, 2)
        until(first.is_wanted)
        with pytest.raises(WouldWaitError):
            lease()
        first.release()
        assert pair.result().environment == {
            "CUDA_VISIBLE_DEVICES": "0,1",
            "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
        }
        assert not pair.result().is_wanted()


def test_those_ahead_reserve_only_what_they_can_use():
    ahead = [DeviceRequest(("a", "b"), 1), DeviceRequest(("z",), 1)]
    assert grant(DeviceRequest(("a", "b", "c"), 2), ["a", "b", "c"], ahead) == ["b", "c"]
    assert grant(DeviceRequest(("a", "b"), 2), ["a", "b"], ahead) is None


@pytest.mark.parametrize("fate", ["killed", "suspended"])
def test_a_waiter_that_is_gone_holds_nobody_up(install, fate):
    gpus = install(L4, L4)
    first = lease()
    waiter = multiprocessing.get_context("fork").Process(target=patient_lease, args=(2,))
    waiter.start()
    try:
        until(first.is_wanted)
        if fate == "killed":
            waiter.kill()
            waiter.join()
        else:
            suspend_between_polls(waiter.pid)
            os.utime(next((gpus.folder / "locks").glob("wait-*")), (0, 0))
        assert not first.is_wanted()
        assert lease().devices == [gpus.id(1)]
    finally:
        waiter.kill()
        waiter.join()


def suspend_between_polls(pid):
    with (LockFolder().path / "turn").open() as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        os.kill(pid, signal.SIGSTOP)
        os.waitid(os.P_PID, pid, os.WSTOPPED)


def test_giving_up_ones_own_idle_engine_ends_the_wait(install):
    install()
    idle, calls = lease(vendor="cpu"), []
    lease(vendor="cpu", before_waiting=lambda: calls.append(idle.release()))
    assert len(calls) == 1


def test_the_device_stays_leased_while_a_process_has_its_descriptor(install):
    install(L4)
    held = lease()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, pass_fds=held.descriptors):
        held.release()
        with pytest.raises(WouldWaitError):
            lease()
    assert lease().total_memory_bytes == [23034 * 1024**2]


def test_a_cancelled_wait_leaves_nothing_behind(install):
    install()
    held = lease(vendor="cpu")
    with pytest.raises(WaitCancelledError):
        leases.acquire(cpu_host(), "cpu", 1, before_waiting=lambda: None, cancelled=held.is_wanted)
    assert not held.is_wanted()


def test_runs_with_different_masks_lock_the_same_device(install, monkeypatch):
    gpus = install(*[MI300X] * 3)
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "2")
    held = lease(vendor="amd")
    assert held.devices == [gpus.id(2)]
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "2,0")
    monkeypatch.setenv("NIGHTOWL_GPU_PROBES", "rocminfo")
    held = lease(vendor="amd")
    assert held.devices == [gpus.id(0)]
    assert held.environment == {"HIP_VISIBLE_DEVICES": "1", "CUDA_VISIBLE_DEVICES": "1"}


def test_mig_slices_are_leased_singly(install):
    install(replace(A100, mig=("1g.10gb", "1g.10gb")))
    assert [lease().environment["CUDA_VISIBLE_DEVICES"] for _ in range(2)] == [
        mig_uuid(0, 0),
        mig_uuid(0, 1),
    ]
    with pytest.raises(InfraError, match=r"needs 2 whole nvidia devices, and .* has 0"):
        lease(2)


def test_it_waits_for_memory_to_return(install, monkeypatch):
    monkeypatch.setattr(leases, "MEMORY_POLL_SECONDS", 0.01)
    gpus = install(replace(L4, used_mib=20000))
    assert lease(before_waiting=lambda: gpus.change(0, used_mib=0)).devices == [gpus.id(0)]
    assert gpus.cards[0].used_mib == 0


def test_fit_devices_are_preferred_without_a_wait(install):
    gpus = install(replace(L4, used_mib=20000), L4, replace(L4, errors=1), L4)
    assert lease(2).devices == [gpus.id(1), gpus.id(3)]


def test_a_busy_fit_device_is_better_than_a_free_broken_one(install):
    gpus = install(replace(L4, errors=1), L4)
    assert lease(before_waiting=lease().release).devices == [gpus.id(1)]


@pytest.mark.parametrize(
    ("card", "state", "message"),
    [
        (L4, {"used_mib": 3072}, r"is occupied \(3.0 GiB in use"),
        (MI300X, {"used_mib": 5120}, r"is occupied \(5.0 GiB in use"),
        (L4, {"errors": 2}, r"uncorrected ECC errors \(2\)"),
        (MI300X, {"errors": 1}, r"uncorrected ECC errors \(1\)"),
    ],
)
def test_an_unfit_device_is_infra_and_is_let_go(install, monkeypatch, card, state, message):
    monkeypatch.setenv("NIGHTOWL_MEMORY_WAIT_SECONDS", "0")
    gpus = install(card, replace(card, **state))
    with pytest.raises(InfraError, match=f"GPU {gpus.id(1)} .*{message}") as raised:
        lease(2, card.vendor)
    assert raised.value.kind == "hardware"
    gpus.change(1, used_mib=2000, errors=0)
    assert len(lease(2, card.vendor).devices) == 2


def test_other_users_can_use_the_lock_folder_whatever_the_umask(install):
    gpus = install()
    before = os.umask(0o077)
    try:
        lease(vendor="cpu")
    finally:
        os.umask(before)
    assert stat.S_IMODE((gpus.folder / "locks").stat().st_mode) == 0o1777
    assert {stat.S_IMODE(path.stat().st_mode) for path in gpus.folder.glob("locks/*")} == {0o666}


def test_a_lock_folder_that_cannot_be_made_is_named(install):
    (install().folder / "locks").touch()
    with pytest.raises(InfraError, match=r"cannot lock devices in .*NIGHTOWL_LOCK_DIR"):
        lease(vendor="cpu")


def test_the_folder_that_docker_made_for_root_is_opened_to_all(tmp_path, monkeypatch):
    monkeypatch.setattr("harness.hardware.locks.DEFAULT_FOLDER", tmp_path)
    monkeypatch.delenv("NIGHTOWL_LOCK_DIR", raising=False)
    tmp_path.chmod(0o755)
    os.close(LockFolder().try_take(DeviceRequest(("0",), 1), lambda: False)["0"])
    assert tmp_path.stat().st_mode & 0o7777 == 0o1777
