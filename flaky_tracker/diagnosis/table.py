"""Every rule and every phrase that steers the reading, compiled into one matcher."""

from collections.abc import Sequence
from dataclasses import replace

from flaky_tracker.diagnosis.ci_rules import BUILD_RULES, RUNNER_RULES
from flaky_tracker.diagnosis.device_rules import DEVICE_RULES
from flaky_tracker.diagnosis.findings import ALARM_PHRASES
from flaky_tracker.diagnosis.host_rules import CONSEQUENCES, HOST_RULES
from flaky_tracker.diagnosis.kernels import REPORT_PHRASES
from flaky_tracker.diagnosis.lines import Level
from flaky_tracker.diagnosis.program_rules import PROGRAM_RULES, SCHEDULER_DEATH, WRAPPERS
from flaky_tracker.diagnosis.rule import Rule
from flaky_tracker.diagnosis.scanning import Matcher
from flaky_tracker.diagnosis.stacks import CRASHING_THREAD
from flaky_tracker.records import INFRA_KINDS

CHAIN_PHRASES = ("During handling of the above exception", "was the direct cause of the following")
# Lines that are no faults, but change what the lines around them mean.
EVENTS = {
    "kernel_report": REPORT_PHRASES,
    "crashing_thread": (CRASHING_THREAD,),
    "abort": ("Aborted", "Abort trap", "[New LWP "),  # ggml calls the debugger as it aborts
    "traceback": ("Traceback (most recent call last)",),
    "chain_link": CHAIN_PHRASES,
    "serving": ("Application startup complete", "is fired up", '" 400 Bad Request'),
    "finished": ("Processed prompts: 100%",),
    "shutdown": ("Shutting down", "Application shutdown", "Shutdown initiated", "SIGTERM"),
    "test_session": ("test session starts",),
    "test_summary": (" passed in ", " passed, ", " failed in "),
    "cpu_platform": ("device_config=cpu", "detected platform cpu"),
}


def event_indexes(*names: str) -> frozenset[int]:
    return frozenset(map(list(EVENTS).index, names))


def _later(*rules: Rule) -> list[Rule]:
    return [replace(rule, later=True) for rule in rules]


def _honest(rule: Rule) -> Rule:
    """A title that takes nothing from the log is the same for every fault of its sort."""
    is_fixed = rule.title and "{" not in rule.title and rule.kind not in INFRA_KINDS
    return replace(rule, symptom=True) if is_fixed and not rule.symptom else rule


class RuleTable:
    """The user's rules, then the built-in ones. On one line, the first that fits wins."""

    def __init__(self, user_rules: Sequence[Rule]) -> None:
        rules = (
            *user_rules,
            *_later(*RUNNER_RULES),
            *map(_honest, (*DEVICE_RULES, *HOST_RULES)),
            *_later(*BUILD_RULES, *PROGRAM_RULES),
            *CONSEQUENCES,
            *_later(SCHEDULER_DEATH, *WRAPPERS),
        )
        self._rules = dict(enumerate(rules, len(EVENTS)))
        self.in_quiet_lines = frozenset(
            index for index, rule in self._rules.items() if rule.lowest_level < Level.UNSTATED
        )
        self.matcher = Matcher(
            [*EVENTS.values(), *(rule.contains for rule in rules), ALARM_PHRASES],
            self.in_quiet_lines | event_indexes(*EVENTS),
        )

    def rules_at(self, indexes: frozenset[int]) -> list[Rule]:
        return [self._rules[index] for index in sorted(indexes) if index in self._rules]
