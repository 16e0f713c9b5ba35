"""Play a month of nights into bundles, as a fleet would have left them."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from random import Random

from msgspec.structs import replace

from flaky_tracker.bundle import FORMAT_VERSION, Bundle, Plan
from flaky_tracker.demo import logs
from flaky_tracker.diagnosis import diagnose_failure
from flaky_tracker.home import Home
from flaky_tracker.records import (
    INFRA_KINDS,
    SIMULATED_RUN,
    Attempt,
    BrokenRule,
    Diagnosis,
    Outcome,
    Step,
)

NIGHTS = 30
TONIGHT = NIGHTS - 1
HOSTS = {"l4": 4, "a100": 2, "mi300": 2, "wsl-rocm": 1, "cpu": 1}
# The WSL machine joined late, and is switched off tonight.
_WSL_NIGHTS = range(17, TONIGHT)
_SICK_HOST, _SICK_NIGHTS = "l4-3", range(14, 24)


@dataclass(frozen=True)
class Turn:
    """Where and when a check runs."""

    night: int
    lane: str
    repeat: int
    random: Random


@dataclass(frozen=True)
class DemoResult:
    message: str = ""
    log: str = ""  # of a crash, to be diagnosed as any log is
    gate: Diagnosis | None = None  # of a gate that failed
    skipped: bool = False
    metrics: dict[str, float] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)
    flipped: str = ""
    violations: list[BrokenRule] = field(default_factory=list)
    violations_log: str = ""


@dataclass(frozen=True)
class DemoCheck:
    name: str
    lanes: Sequence[str]
    minutes: float
    play: Callable[[Turn], DemoResult]
    repeat: int = 1
    devices: int = 1


def made_up_hash(name: object) -> str:
    return hashlib.sha256(f"simulated {name}".encode()).hexdigest()[:40]


class Month:
    def __init__(self, home: Home, now: datetime) -> None:
        self.home = home
        self._last_start = (now - timedelta(hours=5)).replace(
            hour=1, minute=0, second=0, microsecond=0
        )
        self._faults: dict[str, Diagnosis] = {}

    def start(self, night: int) -> datetime:
        return self._last_start - timedelta(days=TONIGHT - night)

    def first_fault(self, check: str) -> Diagnosis:
        return self._faults[check]

    def record(self, checks: Sequence[DemoCheck]) -> None:
        for night in range(NIGHTS):
            name = f"{SIMULATED_RUN}{night + 1:02}"
            plan = Plan(
                format=FORMAT_VERSION,
                id=name,
                purpose="nightly",
                created_at=self.start(night),
                run_id=name,
            )
            bundle = Bundle.create(self.home.bundles_folder, plan)
            attempts = []
            for lane in HOSTS if night in _WSL_NIGHTS else [x for x in HOSTS if x != "wsl-rocm"]:
                clock = plan.created_at
                for check in (check for check in checks if lane in check.lanes):
                    for repeat in range(check.repeat):
                        turn = Turn(
                            night, lane, repeat, Random(f"{check.name} {night} {lane} {repeat}")
                        )
                        attempts.append(self._attempt(bundle, check, turn, clock))
                        clock += timedelta(seconds=attempts[-1].duration_seconds or 0)
            bundle.append(attempts, durable=False)

    def _attempt(self, bundle: Bundle, check: DemoCheck, turn: Turn, clock: datetime) -> Attempt:
        random, result = turn.random, check.play(turn)
        host = f"{turn.lane}-{random.randint(1, HOSTS[turn.lane])}"
        minutes = check.minutes * random.uniform(0.9, 1.1)
        healthy = not (result.log or result.gate or result.skipped)
        if healthy and host == _SICK_HOST and turn.night in _SICK_NIGHTS:
            result, minutes = DemoResult(log=logs.UNCORRECTABLE_ECC), 1.5
        attempt_id = f"{random.getrandbits(64):016x}"
        diagnosis, texts = (
            result.gate,
            {"flipped": result.flipped, "violations": result.violations_log},
        )
        if result.log:
            texts["engine"] = logs.engine_log(result.log, random.randrange(1000, 60000), clock)
            diagnosis = replace(
                diagnose_failure(texts["engine"], fallback_title="crash"), log="engine"
            )
        outcome: Outcome = "skipped" if result.skipped else "passed"
        if diagnosis:
            outcome = "infra" if diagnosis.kind in INFRA_KINDS else "failed"
        if diagnosis and outcome == "failed":
            self._faults.setdefault(check.name, diagnosis)
        paths = {}
        for name, text in texts.items():
            if text:
                paths[name] = f"logs/{attempt_id}/{name}.log"
                (bundle.log_folder(attempt_id) / f"{name}.log").write_text(text, "utf-8")
        return Attempt(
            id=attempt_id,
            check=check.name,
            lane=turn.lane,
            commit=made_up_hash(turn.night),
            outcome=outcome,
            started_at=clock,
            purpose="nightly",
            run_id=bundle.folder.name,
            branch="main",
            host=host,
            devices=[] if turn.lane == "cpu" else [str(n) for n in range(check.devices)],
            facts={"simulated": "by nightowl demo"},
            duration_seconds=0 if result.skipped else round(60 * minutes, 1),
            metrics=result.metrics,
            steps=result.steps,
            message=result.message or (diagnosis.title if diagnosis else ""),
            diagnosis=diagnosis,
            logs=paths,
            violations=result.violations,
        )
