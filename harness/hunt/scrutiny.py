"""The checks between the planner's conclusion and a verdict, and the choice of the next run.

The planner takes runs to be independent, the good end to be good, and the rate to rise once. Each
of those is tested here before its conclusion is given out.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from flaky_tracker.records import Attempt
from harness.hunt.bisection import Bisection, Standing, pooled
from harness.hunt.decide.bisect import Conclusion
from harness.hunt.decide.left_out import weigh_left_out
from harness.hunt.decide.rounds import Pairing
from harness.hunt.decide.second_rise import commit_to_probe, find_rise
from harness.hunt.ends import Ends
from harness.hunt.rounds import PlannedRun, RoundLog
from harness.hunt.ruling import Ruling

# Rounds begin once one commit is this likely: they then also serve to rule out its neighbours.
ROUNDS_FROM = 0.5
# When so many commits, both ends among them, gave no evidence and none gave any, none will.
_HOPELESS_COMMITS = 8


class Scrutiny:
    def __init__(self, bisection: Bisection, recorded: Attempt | None = None) -> None:
        """`recorded` is the failure that the hunt is about, if there is one."""
        self.bisection = bisection
        self._graph, self._evidence = bisection.planner.graph, bisection.evidence
        self._rounds = RoundLog()
        self._ends = Ends(self._graph, self._evidence, self._rounds, recorded, bisection.rerun_good)

    def note(self, attempt: Attempt) -> None:
        self._evidence.add(attempt.commit, attempt)
        self._rounds.note(attempt)

    def next_run(
        self,
        unbuildable: Mapping[str, str],
        pending: Sequence[PlannedRun],
        built: Collection[str],
        build_cost: float,
        workers: int = 1,
    ) -> PlannedRun | None:
        """None while the pending runs are all that is needed; with none pending, it is over."""
        if run := self._rounds.continued(pending, unbuildable):
            return run
        begun = [run.commit for run in pending]
        ruling = self.ruling(unbuildable, begun)
        standing = ruling.standing
        if ruling.rounds:
            return self._rounds.begin(ruling.rounds, pending)
        if commit := ruling.wanted:
            return PlannedRun(commit)
        if ruling.doubt or standing.conclusion or self._is_hopeless(standing):
            return None
        commit = standing.belief.next_for_workers(workers, built, build_cost, begun)
        return PlannedRun(commit) if commit else None

    def ruling(self, unbuildable: Mapping[str, str], pending: Collection[str] = ()) -> Ruling:
        standing = self.bisection.standing(unbuildable)
        ruling = self._ends.objection(standing, unbuildable, pending) or self._blame(standing)
        if ruling.doubt:
            return replace(ruling, standing=replace(ruling.standing, conclusion=None))
        return ruling

    def _blame(self, standing: Standing) -> Ruling:
        conclusion, (leader, probability) = standing.conclusion, standing.belief.leader
        if standing.wanted or (conclusion and conclusion.verdict == "no_change"):
            return Ruling(standing, wanted=standing.wanted)
        if not conclusion and probability < ROUNDS_FROM:
            return Ruling(standing)
        blamed = conclusion.commits if conclusion else (leader,)
        if (pairing := self._pairing(blamed, standing.unjudgeable)) is None:
            return Ruling(standing, "unconfirmed" if conclusion else None, doubted=leader)
        rounds = self._rounds.outcomes(pairing, self._evidence, standing.lead)
        if not pairing.is_confirmed(rounds):
            doubted = Ruling(standing, "unconfirmed", doubted=leader) if conclusion else None
            return replace(doubted or Ruling(standing), rounds=pairing)
        if not conclusion:
            return Ruling(standing)
        standing = replace(standing, conclusion=self._widened(conclusion, pairing))
        ruling = self._left_out(standing, pairing) or self._second_rise(standing, pairing)
        return replace(ruling, in_rounds=pairing.tally(rounds))

    def _pairing(self, blamed: Sequence[str], unjudgeable: Collection[str]) -> Pairing | None:
        """The first commit with all of the blamed that can be run, and the nearest ones without."""
        graph = self._graph
        is_plain = len(blamed) == 1 and blamed[0] not in unjudgeable
        faulty = blamed if is_plain else self.bisection.sides(set(blamed))[1]
        suspect = next((commit for commit in faulty if commit not in unjudgeable), None)
        if suspect is None:
            return None
        controls, reached = [], list(graph.parents[suspect])
        for commit in reached:  # which grows
            if commit in unjudgeable or commit in blamed:
                reached += [p for p in graph.parents.get(commit, ()) if p not in reached]
            else:
                controls.append(commit)
        if not controls and graph.good not in unjudgeable and not graph.parents[suspect]:
            controls = [graph.good]  # the root of a history that was merged in
        return Pairing(suspect, tuple(controls)) if controls else None

    def _widened(self, conclusion: Conclusion, pairing: Pairing) -> Conclusion:
        """History may single out a commit that the rounds cannot tell from its neighbours."""
        graph = self._graph
        between = graph.ancestors(graph.position[pairing.suspect])
        for control in pairing.controls:
            between &= ~graph.ancestors(graph.position.get(control, 0))
        commits = tuple(
            c for c, is_between in zip(graph.commits, between, strict=True) if is_between
        )
        return Conclusion("range" if commits[1:] else "culprit", commits, conclusion.confidence)

    def _left_out(self, standing: Standing, pairing: Pairing) -> Ruling | None:
        failing = self._evidence.runs(pairing.suspect, standing.lead, only_alike=True)
        for control in pairing.controls:
            cleared = self._evidence.runs(control, standing.lead, only_alike=True)
            if (weight := weigh_left_out(cleared, failing)) != "harmless":
                rounds = pairing if weight == "open" else None
                return Ruling(
                    standing, "left_out", rounds=rounds, doubted=control, compared=pairing.suspect
                )
        return None

    def _second_rise(self, standing: Standing, pairing: Pairing) -> Ruling:
        """The verdict stands meanwhile: the culprit is one, even if there is another."""
        assert standing.conclusion
        graph, counts = self._graph, pooled(standing.own, standing.earlier)
        for side in self.bisection.sides(set(standing.conclusion.commits)):
            if rise := find_rise(side, counts):
                return Ruling(standing, second_rise=rise)
        for ends in ((graph.good, pairing.controls[0]), (pairing.suspect, graph.bad)):
            is_runnable = all(end in counts and end not in standing.unjudgeable for end in ends)
            if is_runnable and (commit := commit_to_probe(*ends, counts)):
                return Ruling(standing, wanted=commit)
        return Ruling(standing)

    def _is_hopeless(self, standing: Standing) -> bool:
        return (
            len(standing.unjudgeable) >= _HOPELESS_COMMITS
            and self._graph.bad in standing.unjudgeable
            and not any(counts.attempts for counts in standing.own.values())
        )
