"""One file per kind of check. A new kind is a subclass of `Check`, named in `KINDS`."""

from harness.checks.base import Check
from harness.checks.command import CommandCheck
from harness.checks.gsm8k import Gsm8kCheck
from harness.checks.load import LoadCheck
from harness.checks.logprobs import LogprobsCheck
from harness.checks.sleep_wake import SleepWakeCheck

KINDS: dict[str, type[Check]] = {
    "gsm8k": Gsm8kCheck,
    "logprobs": LogprobsCheck,
    "load": LoadCheck,
    "sleep_wake": SleepWakeCheck,
    "command": CommandCheck,
}
