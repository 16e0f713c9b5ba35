"""What a bisection believes, from its own runs and from history, and where it needs a run next.

The planner weighs counts. This decides which counts it gets: which fault they are of, and whether
history, recorded in other surroundings, may still be trusted.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from harness.hunt.decide.bisect import Belief, BisectPlanner, Conclusion
from harness.hunt.decide.branches import check_bases
from harness.hunt.decide.contrast import chance_of_excess
from harness.hunt.evidence import HuntEvidence, Lead
from harness.hunt.history import PriorAttempts
from nightowl_base.counts import Counts

# History helps to place a change, but the hunt's own runs must show that there is one. Three
# failures against three passes give exactly 1 in 20.
_CORROBORATED = 0.051
# Own runs that are this unlikely beside history's show that the surroundings have changed.
_CONTRADICTED = 0.01
# What own runs must make of "nothing changed" before history may settle it.
_NO_CHANGE_CORROBORATED = 0.9


@dataclass(frozen=True)
class Standing:
    lead: Lead
    belief: Belief
    conclusion: Conclusion | None
    own: Mapping[str, Counts]
    earlier: Mapping[str, Counts]
    unjudgeable: Mapping[str, str]
    wanted: str | None = None  # the commit to run, where that is not the planner's choice
    is_history_stale: bool = False


@dataclass
class Bisection:
    planner: BisectPlanner
    evidence: HuntEvidence
    history: PriorAttempts
    trigger: str | None = None  # the id of the failure that started the hunt
    rerun_good: bool = False  # run the good commit as soon as the fault has shown
    _earlier: dict[Lead, dict[str, Counts]] = field(default_factory=dict, init=False, repr=False)

    def standing(self, unbuildable: Mapping[str, str]) -> Standing:
        """On the first fault whose rate may have risen; with none such, on the likeliest."""
        graph = self.planner.graph
        leads = self.evidence.leads([graph.bad], "at the bad commit")
        if leads[0].example is None and graph.bad in self._unjudgeable(leads[0], unbuildable):
            leads = self.evidence.leads(graph.commits[1:], "in the range")
        cleared = []
        for lead in leads:
            standing = self._opened(self._weighed(lead, unbuildable))
            if standing.conclusion is None or standing.conclusion.verdict != "no_change":
                return standing
            cleared.append(standing)
        return cleared[0]

    def sides(self, blamed: Collection[str]) -> tuple[list[str], list[str]]:
        """The commits that have none of the blamed, and those that have all; oldest first."""
        graph = self.planner.graph
        marks = np.array([commit in blamed for commit in graph.commits], dtype=np.float64)
        held = list(zip(graph.commits, graph.sum_over_ancestors(marks).round(), strict=True))
        return [c for c, n in held if not n], [c for c, n in held if n == len(blamed)]

    def _unjudgeable(self, lead: Lead, unbuildable: Mapping[str, str]) -> dict[str, str]:
        return {**self.evidence.unjudgeable(lead), **unbuildable}

    def _weighed(self, lead: Lead, unbuildable: Mapping[str, str]) -> Standing:
        own = {commit: self.evidence.counts(commit, lead) for commit in self.evidence.attempts}
        graph, unjudgeable = self.planner.graph, self._unjudgeable(lead, unbuildable)
        bases = check_bases(graph, own, unjudgeable)
        unjudgeable = {**bases.set_aside, **unjudgeable}

        def is_weighed(commit: str) -> bool:
            return commit in graph.position and commit not in bases.set_aside

        own = {commit: counts for commit, counts in own.items() if is_weighed(commit)}

        def with_history(earlier: Mapping[str, Counts]) -> Standing:
            earlier = {commit: counts for commit, counts in earlier.items() if is_weighed(commit)}
            belief = self.planner.assess(pooled(own, earlier), unjudgeable)
            return Standing(lead, belief, belief.conclusion, own, earlier, unjudgeable)

        if lead not in self._earlier:
            self._earlier[lead] = self.history.counts(lead, self.trigger)
        standing = with_history(self._earlier[lead])
        if bases.wanted:
            return replace(standing, conclusion=None, wanted=bases.wanted)
        if not standing.earlier or standing.conclusion is None:
            return standing
        alone = with_history({})
        if standing.conclusion.verdict == "no_change":
            return standing if alone.belief.no_change >= _NO_CHANGE_CORROBORATED else alone
        clean, faulty = self.sides(set(standing.conclusion.commits))
        if chance_of_excess(total(own, faulty), total(own, clean)) <= _CORROBORATED:
            return standing
        has_risen = (
            chance_of_excess(total(own, clean), total(standing.earlier, clean)) <= _CONTRADICTED
        )
        has_fallen = (
            chance_of_excess(total(standing.earlier, faulty), total(own, faulty)) <= _CONTRADICTED
        )
        if has_risen or has_fallen:
            return replace(alone, is_history_stale=True)
        # Next to the culprit, so that the runs test its place as well.
        side = min(clean[::-1], faulty, key=lambda commits: total(own, commits).attempts)
        wanted = next((commit for commit in side if commit not in unjudgeable), None)
        return replace(standing, conclusion=None, wanted=wanted) if wanted else alone

    def _opened(self, standing: Standing) -> Standing:
        """The bad commit runs until it fails, since that tells which fault is meant."""
        graph, lead = self.planner.graph, standing.lead
        at_bad, at_good = (standing.own.get(end, Counts()) for end in (graph.bad, graph.good))
        if graph.bad in standing.unjudgeable:
            return standing
        if lead.example is None and not lead.wanted:
            is_cleared = standing.conclusion and standing.conclusion.verdict == "no_change"
            return standing if is_cleared else replace(standing, conclusion=None, wanted=graph.bad)
        if self.rerun_good and not at_good.attempts and graph.good not in standing.unjudgeable:
            return replace(standing, conclusion=None, wanted=graph.good)
        if not at_bad.attempts and not lead.wanted:  # the recorded fault may have gone stale
            return replace(standing, conclusion=None, wanted=graph.bad)
        return standing


def pooled(own: Mapping[str, Counts], earlier: Mapping[str, Counts]) -> dict[str, Counts]:
    return {**own, **{commit: n + own.get(commit, Counts()) for commit, n in earlier.items()}}


def total(counts: Mapping[str, Counts], commits: Collection[str]) -> Counts:
    return sum((counts[commit] for commit in commits if commit in counts), Counts())
