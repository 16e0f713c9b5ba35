"""Run arms in turn against one reference arm, until each is known to move a number or not."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from harness.hunt.decide.graph import CommitGraph
from harness.hunt.decide.levels import LEAST_RUNS, LevelPlanner
from harness.hunt.numbers.series import MetricSeries, is_luck

Effect = Literal["moved", "unchanged", "undecided", "unjudgeable"]


class Contrasts:
    def __init__(self, series: MetricSeries, reference: str, others: Sequence[str]) -> None:
        self._series = series
        self._reference = reference
        self._planners = {arm: LevelPlanner(CommitGraph.line([reference, arm])) for arm in others}
        self._begun: Counter[str] = Counter()

    def effect(self, arm: str) -> Effect:
        series, pair = self._series, (self._reference, arm)
        if series.unjudgeable.keys() & pair:
            return "unjudgeable"
        has_run = all(len(series.among([each])) >= LEAST_RUNS for each in pair)
        if has_run and is_luck(series.paired(*pair)):
            return "unchanged"
        conclusion = self._planners[arm].weigh(series.among(pair)).conclusion
        return "undecided" if conclusion is None else "moved" if conclusion.commits else "unchanged"

    def next_arm(self, pending: int) -> str | None:
        """Choose the arm that has run least, among the undecided ones and the reference."""
        undecided = [arm for arm in self._planners if self.effect(arm) == "undecided"]
        if not undecided or (pending and not self._series.values):  # a wrong name costs one run
            return None
        arm = min([self._reference, *undecided], key=self._begun.__getitem__)
        self._begun[arm] += 1
        return arm
