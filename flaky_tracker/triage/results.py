"""What triage answers: plain records, ready for JSON."""

from typing import Literal

import msgspec

from flaky_tracker.culprits import Culprit
from flaky_tracker.triage.decide import Ruling
from nightowl_base.counts import Counts


class TriageRow(msgspec.Struct, frozen=True, kw_only=True):
    """One check on one lane that did not pass, judged by the worst of its faults."""

    check: str
    lane: str
    verdict: Ruling
    evidence: str
    title: str = ""
    signature: str | None = None
    own: Counts | None = None  # the fault's failures among the change's attempts
    main: Counts | None = None  # and among the tracked branch's, at the base
    reruns: int | None = None  # that would settle `unsure`
    culprit: Culprit | None = None
    url: str | None = None  # the CI job
    rate_at_most: float | None = None  # for `known_flaky`: the top of the change's own interval


class Triage(msgspec.Struct, frozen=True, kw_only=True):
    verdict: Ruling | Literal["passed"]
    summary: str
    base: str | None  # None: the newest of the tracked branch
    rows: list[TriageRow]  # worst first
    warnings: list[str]
