"""`isolate --metric`: which switch moves a number?"""

from collections.abc import Sequence
from dataclasses import replace as with_fields

import msgspec
from msgspec.structs import replace

from flaky_tracker.hunts import Finding, Hunt
from flaky_tracker.records import Attempt
from harness.hunt.core.session import Answer
from harness.hunt.decide.isolate import BASELINE
from harness.hunt.ladder import ARM_VARIABLE, Switch
from harness.hunt.numbers.contrasts import Contrasts
from harness.hunt.numbers.series import MetricSeries, describe_step
from harness.matrix.job import Job
from nightowl_base.wording import counted, listed


class MetricIsolate:
    def __init__(self, job: Job, switches: Sequence[Switch], series: MetricSeries) -> None:
        self._job = with_fields(job, baseline=None)
        self._switches = [Switch(BASELINE), *switches]
        self._series = series
        self._contrasts = Contrasts(series, "0", [str(n + 1) for n in range(len(switches))])

    def note(self, attempt: Attempt) -> None:
        self._series.add(attempt.environment[ARM_VARIABLE], attempt)

    def next_job(self, pending: Sequence[Job]) -> Job | None:
        if (arm := self._contrasts.next_arm(len(pending))) is None:
            return None
        job = self._switches[int(arm)].applied_to(self._job) if int(arm) else self._job
        return with_fields(job, environment={**job.environment, ARM_VARIABLE: arm})

    def status(self) -> str:
        return counted(len(self._series.values), "run")

    def answer(self, hunt: Hunt) -> Answer:
        series = self._series
        plain, *findings = (
            Finding(
                switch=switch.name,
                setting=switch.setting,
                effect=self._contrasts.effect(str(arm)) if arm else "baseline",
                runs=len(series.among([str(arm)])),
                failures=0,
                level=series.level(str(arm)),
            )
            for arm, switch in enumerate(self._switches)
        )
        level = plain.level or 0
        moves = [
            f"With {each.switch}, {series.metric} {describe_step(level, each.level or 0)}."
            for each in findings
            if each.effect == "moved"
        ]
        if moves:
            verdict, sentence = "isolated", " ".join(moves)
        elif open_ones := [each.switch for each in findings if each.effect != "unchanged"]:
            verdict = "inconclusive"
            sentence = f"Inconclusive: too little is known of {listed(open_ones, 'and')}."
        else:
            verdict, sentence = "not_isolated", f"No switch moves {series.metric} beyond its noise."
        notes = [*hunt.notes, *series.notes()]
        hunt = replace(
            hunt, verdict=verdict, sentence=sentence, notes=notes, findings=[plain, *findings]
        )
        details = {
            "findings": [msgspec.structs.asdict(finding) for finding in findings],
            "baseline": {"attempts": plain.runs, "failures": 0, "level": plain.level},
            "metric": series.metric,
        }
        return Answer(hunt, details)
