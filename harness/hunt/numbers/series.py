"""The values of one metric over a hunt's runs. An arm is what the hunt varies."""

from collections import Counter, defaultdict
from collections.abc import Collection
from statistics import median

from evals.gates import FALSE_ALARM_RATE
from evals.gates.drift import measure_drift
from evals.gates.measurement import Measurement, difference, pool
from evals.gates.paired import PairedTest, pair_grades
from flaky_tracker.bundle import Bundle
from flaky_tracker.records import Attempt
from harness.baselines.measurements import read_measurement
from harness.checks.command import not_finite
from harness.hunt.decide.levels import ArmValue
from nightowl_base.errors import InputError
from nightowl_base.wording import counted

SECONDS, DRIFT = "seconds", "drift"
# What the engine computes, as against how fast or in how much memory, which a fork would change.
COMPUTED = (DRIFT, "nll", "accuracy")
# An arm is given up after so many runs in a row without a value.
_MOST_GAPS = 5
_NOT_FINITE = "it was not finite"
_LARGEST = 1e100  # squares of more would overflow


class MetricSeries:
    def __init__(self, metric: str, bundle: Bundle) -> None:
        self.metric = metric
        self.values: list[ArmValue] = []  # in order of time
        self._bundle = bundle
        self._gaps: Counter[str] = Counter()  # by cause
        self._streaks: defaultdict[str, list[str]] = defaultdict(list)  # of gaps, by arm
        self._measured: defaultdict[str, list[Measurement]] = defaultdict(list)
        self._first: Measurement | None = None  # what `drift` is measured from

    def add(self, arm: str, attempt: Attempt) -> None:
        """Take an attempt's value. Raises InputError if the target gives no such metric."""
        measurement = read_measurement(attempt, self._bundle)
        if measurement:
            self._measured[arm].append(measurement)
            self._first = self._first or measurement
        given = self._given_by(attempt, measurement)
        if abs(value := given.get(self.metric, _LARGEST)) < _LARGEST:
            self.values.append(ArmValue(arm, value))
            self._streaks.pop(arm, None)
            return
        is_named = self.metric in given or not_finite(self.metric) in attempt.notes
        is_whole = attempt.outcome == "passed" or measurement is not None
        if is_whole and not is_named and not self.values and not self._gaps[_NOT_FINITE]:
            raise InputError(
                f'"{attempt.check}" gives no metric "{self.metric}"; it gives '
                f"{', '.join(sorted(given))}. A command prints its own as NAME=NUMBER on a line"
            )
        cause = _NOT_FINITE if is_named else "it was absent" if is_whole else attempt.message
        self._gaps[cause] += 1
        self._streaks[arm].append(cause)

    @property
    def unjudgeable(self) -> dict[str, str]:
        return {
            arm: f"it gave no {self.metric} {counted(len(causes), 'time')} in a row: {causes[-1]}"
            for arm, causes in self._streaks.items()
            if len(causes) >= _MOST_GAPS
        }

    @property
    def missing(self) -> int:
        return self._gaps.total()

    def among(self, arms: Collection[str]) -> list[ArmValue]:
        return [each for each in self.values if each.arm in arms]

    def level(self, arm: str) -> float | None:
        return median(each.value for each in found) if (found := self.among([arm])) else None

    def notes(self) -> list[str]:
        if not self.missing:
            return []
        cause = self._gaps.most_common(1)[0][0]
        return [f"Left out, with no {self.metric}: {counted(self.missing, 'run')} ({cause})."]

    def paired(self, before: str, after: str) -> PairedTest | None:
        """Compare two arms question by question, if the metric is a score that has questions."""
        old, new = self._measured[before], self._measured[after]
        if not old or not new or self.metric not in new[-1].grades or difference(new[-1], old[0]):
            return None
        return pair_grades(new[-1].grades[self.metric], pool(old), self.metric, FALSE_ALARM_RATE)

    def _given_by(self, attempt: Attempt, measurement: Measurement | None) -> dict[str, float]:
        if attempt.outcome == "infra":
            return {}
        given = dict(attempt.metrics)
        if attempt.outcome == "passed":  # a crash ends early
            given.setdefault(SECONDS, attempt.timings.get("check", attempt.duration_seconds or 0))
        if measurement and measurement.texts and self._first:
            given[DRIFT] = measure_drift([self._first.texts], measurement.texts, 0).change
        return given


def is_luck(test: PairedTest | None) -> bool:
    """Tell whether two arms' questions differ no more than any change of rounding makes them."""
    return test is not None and not test.is_drop() and not test.is_rise()


def describe_pairs(test: PairedTest) -> str:
    low, high = test.interval()
    return (
        f"{test.lost:,.0f} of {counted(test.questions, 'question')} were lost and "
        f"{test.gained:,.0f} gained (95% interval {100 * low:+.1f} to {100 * high:+.1f} points)"
    )


def describe_step(before: float, after: float) -> str:
    share = f" ({after / before - 1:+.1%})" if before > 0 else ""
    return f"{'rose' if after > before else 'fell'} from {before:.5g} to {after:.5g}{share}"
