"""Judge each check of a change that did not pass, and give the evidence."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import get_args

from msgspec.structs import replace

from flaky_tracker.culprits import Culprit, culprits_among
from flaky_tracker.diagnosis import known_fault
from flaky_tracker.hunts import load_hunts
from flaky_tracker.other_faults import failed_cases, other_faults
from flaky_tracker.quarantine.cover import SIZED_FAILURES
from flaky_tracker.quarantine.sizes import bounds_of, excess, figures
from flaky_tracker.records import Attempt, Diagnosis
from flaky_tracker.scope import tracked_branches
from flaky_tracker.states.likelihoods import Integers
from flaky_tracker.states.rules import FAILING_FAILURES
from flaky_tracker.store import Store
from flaky_tracker.triage.base import BaseHistory, merge_base, resolved
from flaky_tracker.triage.decide import OnChange, OnMain, Ruling, reruns_to_settle, rule_on, worst
from flaky_tracker.triage.places import places_of
from flaky_tracker.triage.results import Triage, TriageRow
from nightowl_base.counts import Counts
from nightowl_base.git import COMMIT_HASH, known_repository
from nightowl_base.intervals import describe_rate, percent, wilson_interval
from nightowl_base.wording import counted, listed, short

_UNDIAGNOSED = known_fault("unknown", "a failure without a diagnosis", symptom=True)
# A flake is "far above its rate" at twice that rate, and no less than this much above it.
_FAR_ABOVE = 0.1


def triage_attempts(
    attempts: Sequence[Attempt],
    own_store: Store,
    store: Store,
    *,
    base: str | None = None,
    branch: str | None = None,
    repo: Path | None = None,
    own_runs: Collection[str] = (),
) -> Triage:
    """Judge a change's attempts, which `own_store` holds, by the history in `store`."""
    repo, branches = known_repository(repo), tracked_branches(branch)
    heads = {attempt.commit for attempt in attempts if COMMIT_HASH.fullmatch(attempt.commit)}
    if repo and base:
        base = resolved(repo, base)
    elif repo and len(heads) == 1:
        base = merge_base(repo, heads.pop(), branches)
    runs = {*own_runs, *(attempt.run_id for attempt in attempts if attempt.run_id)}
    history = BaseHistory(store, base, branches, repo, runs)
    by_check = defaultdict(list)
    for attempt in attempts:
        by_check[history.renames.current(attempt.check), attempt.lane].append(attempt)
    judge = _Judge(history, own_store, culprits_among(load_hunts(store.home)[0]), by_check)
    rows = sorted(filter(None, (judge.row(*key) for key in sorted(by_check))), key=_rank)
    was_checked = any(attempt.outcome in ("passed", "failed") for attempt in attempts)
    return Triage(
        verdict=worst(row.verdict for row in rows)
        if rows
        else "passed"
        if was_checked
        else "infra",
        summary=_summary(rows, len(by_check), history.base, was_checked=was_checked),
        base=history.base,
        rows=rows,
        warnings=[*history.warnings, *dict.fromkeys(map(str, store.problems))],
    )


class _Judge:
    def __init__(
        self,
        history: BaseHistory,
        own_store: Store,
        culprits: list[Culprit],
        by_check: dict[tuple[str, str], list[Attempt]],
    ) -> None:
        self._history, self._own_store = history, own_store
        self._culprits, self._by_check = culprits, by_check

    def row(self, check: str, lane: str) -> TriageRow | None:
        attempts = self._by_check[check, lane]
        rows, by_fault = [], defaultdict(list)
        for attempt in (attempt for attempt in attempts if attempt.outcome == "failed"):
            cases = failed_cases(attempt, self._own_store)
            rows += [self._of_case(check, case) for case in cases]
            if not cases:
                by_fault[(attempt.diagnosis or _UNDIAGNOSED).signature].append(attempt)
        rows += [self._of_fault(check, failures, attempts) for failures in by_fault.values()]
        if rows or any(attempt.outcome == "passed" for attempt in attempts):
            return min(rows, key=_rank, default=None)
        unrun = next((a for a in attempts if a.outcome in ("infra", "missing")), None)
        if unrun is None:
            return None
        title = unrun.diagnosis.title if unrun.diagnosis else unrun.message or "it never reported"
        evidence = "It could not be judged; run it again."
        return TriageRow(
            check=check, lane=lane, verdict="infra", evidence=evidence, title=title, url=unrun.url
        )

    def _of_case(self, check: str, case: Attempt) -> TriageRow:
        found = self.row(self._history.renames.current(case.check), case.lane)
        assert found is not None  # it failed
        return replace(
            found, check=check, evidence=f"It takes the verdict of its case {found.check}."
        )

    def _of_fault(self, check: str, failures: list[Attempt], attempts: list[Attempt]) -> TriageRow:
        history, last = self._history, failures[-1]
        fault, outcomes = last.diagnosis or _UNDIAGNOSED, Counter(a.outcome for a in attempts)
        judged = outcomes["passed"] + outcomes["failed"]
        own = OnChange(Counts(judged, len(failures)), outcomes["passed"])
        window = history.window(check, last.lane, last.config_hash)
        main = history.summed_up(window.up_to_base, fault)
        ruling, reruns, advice = rule_on(main, own, symptom=fault.symptom), None, ""
        if main.rate.failures and (unlike := self._unlike_main(failures, fault, window.up_to_base)):
            ruling, advice = "new", f"But {unlike}."
        elif not main.rate.failures and history.seen(window.following, fault).any():
            ruling, reruns = "unsure", 1
            advice = "Main failed with it just after the base; run it once at the base, or rebase."
        elif ruling == "unsure":
            reruns, can_pass = reruns_to_settle(main, own, symptom=fault.symptom)
            advice = _rerun_advice(reruns, can_pass=can_pass)
            if main.may_have_broken and not own.passes:
                advice = (
                    f"Main may just have broken; {counted(reruns, 'rerun')} at the base would tell."
                )
        elif ruling == "new" and main.rate.failures:
            advice = "That is far above its rate."
        elif ruling == "broken_on_main" and fault.symptom:
            known = self._sightings(fault, window.up_to_base)
            ruling, reruns, advice = self._beyond_the_symptom(failures, known)
        elif ruling == "known_flaky":
            advice = _not_ruled_out(own.rate, main.rate, symptom=fault.symptom)
        here = f"It failed {own.rate.failures:,} of {counted(judged, 'attempt')} here."
        return TriageRow(
            check=check,
            lane=last.lane,
            verdict=ruling,
            evidence=f"{here} {self._of_main(check, last.lane, main)} {advice}".rstrip(),
            title=fault.title,
            signature=fault.signature,
            own=own.rate,
            main=main.rate,
            reruns=reruns,
            culprit=self._culprit(check, last.lane, fault) if main.rate.failures else None,
            url=last.url,
            rate_at_most=_highest_rate(own.rate) if ruling == "known_flaky" else None,
        )

    def _sightings(self, fault: Diagnosis, indices: Integers) -> list[Attempt]:
        """Give main's latest failures with this fault."""
        return self._history.records(indices[self._history.seen(indices, fault)][-SIZED_FAILURES:])

    def _beyond_the_symptom(
        self, own: list[Attempt], known: list[Attempt]
    ) -> tuple[Ruling, int | None, str]:
        """Rule on a symptom that main always shows. It is main's if its place or size is too."""
        theirs = set[str]().union(*(places_of(each, self._history.store) for each in known))
        ours = [places for each in own if (places := places_of(each, self._own_store))]
        if alike := next((places for places in ours if places <= theirs), None):
            return "broken_on_main", None, f"Both fail in {listed(sorted(alike), 'and')}."
        if not theirs or not ours:
            if figures(own[-1]) and figures(known[-1]):  # a larger one was `new` already
                return "broken_on_main", None, "Both fail by about as much."
            side = "at the base" if ours else "here" if theirs else "here and at the base"
            why = "But other faults share this symptom, and no log shows where it happened"
            return "unsure", 1, f"{why}. 1 rerun {side}, with its whole log, would tell."
        here, there = (listed(sorted(places), "and") for places in (ours[-1] - theirs, theirs))
        differs = f"But other faults share this symptom, and it is in {here}; main's is in {there}."
        if (reruns := FAILING_FAILURES - len(ours)) <= 0:
            return "new", None, differs
        return "unsure", reruns, f"{differs} {counted(reruns, 'rerun')} would settle it."

    def _unlike_main(self, own: list[Attempt], fault: Diagnosis, indices: Integers) -> str | None:
        """Say how the failures are more than the known one: larger, or with a second fault."""
        history, known = self._history, self._sightings(fault, indices)
        for failure in own:
            if larger := excess(failure, bounds_of(known)):
                return larger
            for other in other_faults(failure, self._own_store):
                beside = (o.signature for a in known for o in other_faults(a, history.store))
                if not history.seen(indices, other).any() and not any(
                    map(other.answers_to, beside)
                ):
                    return f'it also failed with "{other.title}", which main has not shown'
        return None

    def _of_main(self, check: str, lane: str, main: OnMain) -> str:
        rate, lanes = main.rate, self._history.lanes_of(check)
        if main.is_broken:
            return f"Main failed with it in its last {counted(main.streak, 'attempt')}."
        if rate.attempts:
            share = describe_rate(rate.failures, rate.attempts)
            return f"Main failed with it in {rate.failures:,} of {rate.attempts:,} ({share})."
        if lane in lanes:
            return "Main has no history of this configuration up to the base."
        elsewhere = f", only on {listed(lanes, 'and')} (see --lane)" if lanes else ""
        return f"Main has no history of this check on this lane{elsewhere}."

    def _culprit(self, check: str, lane: str, fault: Diagnosis) -> Culprit | None:
        current = self._history.renames.current
        found = (c for c in self._culprits if (current(c.check), c.lane) == (check, lane))
        return next((c for c in found if c.commits and fault.answers_to(c.signature or "")), None)


def _rank(row: TriageRow) -> int:
    return get_args(Ruling).index(row.verdict)


def _highest_rate(own: Counts) -> float:
    """Give the top of the interval of a change's rate, less the failure that made anybody ask."""
    return wilson_interval(own.failures - 1, own.attempts - 1)[1]


def _not_ruled_out(own: Counts, main: Counts, *, symptom: bool) -> str:
    """Say what the few attempts of a change that is excused as a flake could still hide."""
    doubts, usual = [], main.failures / main.attempts
    if (highest := _highest_rate(own)) > usual + max(usual, _FAR_ABOVE):
        doubts.append(
            f"So few attempts do not rule out a rise to {percent(highest)}; "
            "if the change touches this code, rerun it 20 times and ask again."
        )
    if symptom:
        doubts.append("Other faults share this symptom, so one could hide behind it.")
    return " ".join(doubts)


def _rerun_advice(reruns: int, *, can_pass: bool) -> str:
    settles = f"{counted(reruns, 'rerun')} would settle it"
    if can_pass:
        return f"{settles}: it is the known flake only if it also passes."
    return f"{settles} if it keeps failing; if not, main needs more attempts."


def _summary(rows: list[TriageRow], checks: int, base: str | None, *, was_checked: bool) -> str:
    if not rows:
        return "Nothing failed." if was_checked else "Nothing was checked: everything was skipped."
    lead = {
        "new": "This change has failures that main does not",
        "unsure": "It is too early to say whose these failures are",
        "infra": "No failure is this change's so far, but not everything ran",
    }.get(rows[0].verdict, "These failures are not this change's")
    counts = Counter(row.verdict.replace("_", " ") for row in rows)
    tally = ", ".join(f"{count:,} {verdict}" for verdict, count in counts.items())
    against = f"main at {short(base)}" if base else "the newest history of main"
    return f"{lead}: of {counted(checks, 'check')}, {tally}. Judged against {against}."
