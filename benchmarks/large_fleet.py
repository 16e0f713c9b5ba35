"""A made-up year of a large fleet, and the cost of a call of the program on it."""

import os
import sys
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from random import Random

from flaky_tracker.bundle import Bundle, new_plan
from flaky_tracker.home import Home
from flaky_tracker.records import Attempt, Diagnosis

CHECKS = 5000
LANES = ("l4", "a100", "mi300", "cpu")
FAULTS = [Diagnosis(kind="unknown", title=f"fault {n}", signature=f"{n:012x}") for n in range(500)]


def failure_rate(check: int, night: int, nights: int) -> float:
    """One check in 10 is flaky, one in 100 breaks for a while, and all fail now and then."""
    if check % 100 == 1 and 0.6 < night / nights < 0.6 + check / CHECKS:
        return 0.8
    return 0.1 if check % 10 == 0 else 0.005


def night_by_lane(night: int, nights: int) -> Iterator[list[Attempt]]:
    random, start = Random(night), datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=night)
    commit = f"{random.getrandbits(160):040x}"
    for first, lane in enumerate(LANES):
        attempts = []
        for check in range(first, CHECKS, len(LANES)):
            failed = random.random() < failure_rate(check, night, nights)
            attempts.append(
                Attempt(
                    id=f"{random.getrandbits(64):016x}",
                    check=f"tests/kernels/test_{check // 50}.py::test_case[{check}]",
                    lane=lane,
                    commit=commit,
                    outcome="failed" if failed else "passed",
                    started_at=start + timedelta(seconds=check),
                    purpose="nightly",
                    run_id=f"night-{night}",
                    branch="main",
                    config_hash=f"{check:016x}",
                    host=f"{lane}-{random.randrange(25)}",
                    devices=[str(random.randrange(4))],
                    duration_seconds=100 * random.random(),
                    diagnosis=FAULTS[check % len(FAULTS)] if failed else None,
                )
            )
        yield attempts


def record_night(home: Home, night: int, nights: int) -> None:
    for attempts in night_by_lane(night, nights):
        Bundle.create(home.bundles_folder, new_plan("nightly")).append(attempts, durable=False)


def run_nightowl(name: str, home: Home, label: str, *arguments: str) -> float:
    """Prints what one call cost, and returns its seconds by the clock."""
    command = [sys.executable, "-m", "harness", name, *arguments, "--home", str(home.folder)]
    environment = {k: v for k, v in os.environ.items() if not k.startswith("NIGHTOWL_")}
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    start = time.perf_counter()
    _, status, usage = os.wait4(
        os.posix_spawn(command[0], command, environment, file_actions=quiet), 0
    )
    if status:
        sys.exit(f"{name} failed on {label}")
    wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    print(f"{label:<42}{cpu:6.1f} s CPU {wall:6.1f} s wall {usage.ru_maxrss / 1024:6.0f} MiB")
    return wall
