"""`repro --metric`: a number's level and spread, beside the failure rate."""

from collections.abc import Sequence

from msgspec.structs import replace

from flaky_tracker.hunts import Hunt
from flaky_tracker.records import Attempt
from harness.hunt.core.session import Answer, Question
from harness.hunt.numbers.series import MetricSeries
from harness.matrix.job import Job
from nightowl_base.wording import counted


class WithMetric:
    def __init__(self, question: Question, series: MetricSeries) -> None:
        self._question = question
        self._series = series

    def note(self, attempt: Attempt) -> None:
        self._question.note(attempt)
        self._series.add("", attempt)

    def next_job(self, pending: Sequence[Job]) -> Job | None:
        return self._question.next_job(pending)

    def status(self) -> str:
        return self._question.status()

    def answer(self, hunt: Hunt) -> Answer:
        answer, series = self._question.answer(hunt), self._series
        values, level = [each.value for each in series.values], series.level("")
        notes = series.notes()
        if level is not None:
            spread = f"from {min(values):.5g} to {max(values):.5g} in {counted(len(values), 'run')}"
            notes.insert(0, f"{series.metric} has a median of {level:.5g}, and ranges {spread}.")
        details = {"metric": series.metric, "level": level, "values": values}
        return Answer(
            replace(answer.hunt, notes=[*notes, *answer.hunt.notes]), answer.details | details
        )
