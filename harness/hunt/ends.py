"""A bisection's footing: that its two ends behave as they are said to."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace

from flaky_tracker.records import FAILURE_KINDS, Attempt
from harness.hunt.bisection import Standing
from harness.hunt.decide.contrast import chance_of_excess
from harness.hunt.decide.graph import CommitGraph
from harness.hunt.decide.left_out import weigh_clustering
from harness.hunt.decide.rounds import Pairing
from harness.hunt.evidence import ANY, HuntEvidence, Lead, is_mute
from harness.hunt.history import recorded_fault
from harness.hunt.rounds import RoundLog
from harness.hunt.ruling import Ruling
from nightowl_base.counts import Counts
from nightowl_base.intervals import attempts_to_see

# A good commit that fails 1 run in 2 does so this often in a row once in 256 hunts.
_FAILURES_ALIKE = 8
# While the fault has not shown, the good commit gets one run for every so many at the bad one.
_BAD_RUNS_PER_GOOD = 10
# Of each end, before "nothing changed" may be said of the two.
_LEAST_RUNS = 10
# The good commit may fail for a reason of its own, so the bad one first gets a chance to.
_RUNS_BEFORE_A_FALL = attempts_to_see(0.05)
# A fall is looked into at the first of these chances; before `no_change`, at the second.
_LIKELY_FALL, _POSSIBLE_FALL = 0.02, 0.15
_CERTAIN_FALL = 0.002
_MOST_ROUNDS = 100
# The wait for a recorded failure ends here. One of 1 in 100 has then shown 998 times in 1,000.
_MOST_RUNS_UNSEEN = 600


@dataclass(frozen=True)
class Ends:
    graph: CommitGraph
    evidence: HuntEvidence
    rounds: RoundLog
    recorded: Attempt | None
    is_good_first: bool = False

    def objection(
        self, standing: Standing, unbuildable: Collection[str], pending: Collection[str]
    ) -> Ruling | None:
        """What the ends call for before the search goes on, or gives its conclusion."""
        good, bad = self.graph.good, self.graph.bad
        undecided = replace(standing, conclusion=None)
        for end in (good, bad) if self.is_good_first else (bad, good):
            is_due = not self.evidence.attempts.get(end) and end not in pending
            if is_due and end not in standing.unjudgeable:
                return Ruling(undecided, wanted=end)
        is_cleared = standing.conclusion is not None and standing.conclusion.verdict == "no_change"
        at_good, at_bad = (standing.own.get(end, Counts()) for end in (good, bad))
        if good not in unbuildable and bad not in standing.unjudgeable:
            if ruling := self._fail_alike(standing) or self._fall(standing, is_cleared):
                return ruling
            is_behind = (at_good.attempts + 1) * _BAD_RUNS_PER_GOOD <= at_bad.attempts
            is_free = good not in standing.unjudgeable and good not in pending
            if is_behind and is_free and not at_bad.failures:
                return Ruling(undecided, wanted=good)
        is_runnable = bad not in standing.unjudgeable
        is_hidden = is_runnable and standing.belief.no_change > 0.5
        if (is_cleared or is_hidden) and self._is_unseen(standing.lead):
            is_due = is_runnable and len(self.evidence.attempts[bad]) < _MOST_RUNS_UNSEEN
            if is_cleared or not any(counts.failures for counts in standing.own.values()):
                return Ruling(standing, "unseen", wanted=bad if is_due else None)
        return self._against_no_change(standing) if is_cleared else None

    def _is_unseen(self, lead: Lead) -> bool:
        if lead.wanted not in (None, ANY, *FAILURE_KINDS):  # a signature comes from a record too
            return lead.example is None
        return bool(self.recorded) and not self.evidence.has_shown(recorded_fault(self.recorded))

    def _fail_alike(self, standing: Standing) -> Ruling | None:
        """With no pass at all, the check may never have reached the code under test."""
        ends = {end: standing.own.get(end, Counts()) for end in (self.graph.good, self.graph.bad)}
        if self.evidence.has_passed or not all(counts.failures for counts in ends.values()):
            return None
        fault = recorded_fault(self.recorded)
        if fault and not is_mute(fault) and standing.lead.matches(fault):
            return None  # it failed in the same words outside a checkout
        behind = min(ends, key=lambda end: ends[end].attempts)
        is_due = ends[behind].attempts < _FAILURES_ALIKE and behind not in standing.unjudgeable
        return Ruling(standing, "fail_alike", wanted=behind if is_due else None)

    def _fall(self, standing: Standing, is_cleared: bool) -> Ruling | None:
        good, bad, lead = self.graph.good, self.graph.bad, standing.lead
        if lead.example is None and not lead.wanted:
            if standing.own.get(bad, Counts()).attempts < _RUNS_BEFORE_A_FALL:
                return None
            lead = self.evidence.leads([good], "at the good commit")[0]
        at_good, at_bad = self.evidence.counts(good, lead), self.evidence.counts(bad, lead)
        chance = chance_of_excess(at_good, at_bad) if at_good.failures else 1
        if chance > (_POSSIBLE_FALL if is_cleared else _LIKELY_FALL):
            return None
        pairing = Pairing(good, (bad,))
        rounds = self.rounds.outcomes(pairing, self.evidence, lead)
        if chance <= _CERTAIN_FALL and pairing.is_confirmed(rounds):
            own = {commit: self.evidence.counts(commit, lead) for commit in standing.own}
            unjudgeable = {c: why for c, why in standing.unjudgeable.items() if c != good}
            return Ruling(replace(standing, lead=lead, own=own, unjudgeable=unjudgeable), "fell")
        if len(rounds) >= _MOST_ROUNDS:
            return None
        return Ruling(replace(standing, conclusion=None), rounds=pairing)

    def _against_no_change(self, standing: Standing) -> Ruling | None:
        # Each fault that showed has been cleared on its own, so only unjudged runs are in question.
        runs = {
            end: replace(self.evidence.runs(end, standing.lead), otherwise=Counter())
            for end in (self.graph.good, self.graph.bad)
        }
        runnable = [end for end in runs if end not in standing.unjudgeable]
        behind = min(runnable, key=lambda end: runs[end].runs, default=None)
        for end, other in zip(runs, reversed(runs), strict=True):
            if (weight := weigh_clustering(runs[end], runs[other])) != "harmless":
                wanted = behind if weight == "open" else None
                return Ruling(standing, "left_out", wanted=wanted, doubted=end, compared=other)
        if behind and runs[behind].runs < _LEAST_RUNS:
            return Ruling(replace(standing, conclusion=None), wanted=behind)
        return None
