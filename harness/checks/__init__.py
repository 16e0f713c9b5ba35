"""One file per kind of check. A new kind is a subclass of `Check`, named in `KINDS`."""

from harness.checks.base import Check
from harness.checks.command import CommandCheck
from harness.checks.gsm8k import Gsm8kCheck
from harness.checks.lm_eval import LmEvalCheck
from harness.checks.load import LoadCheck
from harness.checks.logprobs import LogprobsCheck
from harness.checks.platform import PlatformCheck
from harness.checks.pytest_suite import PytestCheck
from harness.checks.replay import ReplayCheck
from harness.checks.sleep_wake import SleepWakeCheck
from harness.checks.throughput import ThroughputCheck
from harness.checks.traffic import TrafficCheck

KINDS: dict[str, type[Check]] = {
    "gsm8k": Gsm8kCheck,
    "lm_eval": LmEvalCheck,
    "logprobs": LogprobsCheck,
    "load": LoadCheck,
    "sleep_wake": SleepWakeCheck,
    "platform": PlatformCheck,
    "throughput": ThroughputCheck,
    "traffic": TrafficCheck,
    "replay": ReplayCheck,
    "pytest": PytestCheck,
    "command": CommandCheck,
}
