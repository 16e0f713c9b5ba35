"""A bisection's standing as a verdict: its sentence, its evidence and the next step."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from flaky_tracker.hunts import Commit, Hunt
from harness.hunt.bisection import Bisection, Standing, total
from harness.hunt.core.session import Answer
from harness.hunt.decide.repro import rate_ruled_out
from harness.hunt.doubts import describe_doubt, describe_second_rise, failed_of
from harness.hunt.repro import describe_unjudged
from harness.hunt.ruling import Ruling
from nightowl_base.counts import Counts
from nightowl_base.intervals import how_sure, percent
from nightowl_base.wording import counted

_SUSPECTS_LISTED = 10


def bisect_answer(
    hunt: Hunt,
    bisection: Bisection,
    standing: Standing,
    subjects: Mapping[str, str],
    ruling: Ruling | None = None,
) -> Answer:
    ruling = ruling or Ruling(standing)
    graph, conclusion, lead = bisection.planner.graph, standing.conclusion, standing.lead
    narrowed = conclusion or standing.belief.credible_range()
    verdict, blamed = conclusion.verdict if conclusion else "inconclusive", narrowed.commits
    step: str | None
    if ruling.doubt:
        sentence, step = describe_doubt(ruling, bisection)
    elif verdict == "no_change":
        sentence, step = _no_change(bisection, standing, narrowed.confidence)
    elif conclusion:
        sentence, step = _blame(bisection, standing, blamed, narrowed.confidence, subjects)
    else:
        sentence, step = _inconclusive(standing, graph.bad, blamed, narrowed.confidence), None
    probability = dict(standing.belief.suspects())
    commits = [
        Commit(
            commit=commit,
            subject=subjects[commit],
            probability=probability.get(commit),
            runs=standing.own.get(commit, Counts()).attempts,
            failures=standing.own.get(commit, Counts()).failures,
            earlier_runs=standing.earlier.get(commit, Counts()).attempts,
            earlier_failures=standing.earlier.get(commit, Counts()).failures,
            unjudgeable=standing.unjudgeable.get(commit),
        )
        for commit in graph.commits
    ]
    hunt = replace(
        hunt,
        verdict=verdict,
        sentence=sentence,
        next_step=step,
        notes=[*hunt.notes, *_notes(hunt, bisection, ruling)],
        signature=lead.example.signature if lead.example else None,
        title=lead.example.title if lead.example else None,
        confidence=narrowed.confidence,
        blamed=list(blamed),
        commits=commits,
    )
    rise, arms = ruling.second_rise, list(bisection.evidence.attempts)
    details = bisect_details(hunt) | {
        "earlier_runs": total(standing.earlier, graph.commits).attempts,
        "skipped": standing.unjudgeable,  # a merged branch's base too
        "left_out": sum(bisection.evidence.runs(arm, lead).left_out for arm in arms),
        "doubt": ruling.doubt,
        "second_rise": {"good": rise.good, "bad": rise.bad} if rise else None,
    }
    return Answer(hunt, details)


def bisect_details(hunt: Hunt) -> dict[str, Any]:
    """Give what `--json` says of any bisection, from its record."""
    span = hunt.blamed or [commit.commit for commit in hunt.commits[1:]]
    ranked = sorted(hunt.commits[1:], key=lambda commit: -(commit.probability or 0))
    return {
        "commit": span[0] if hunt.verdict == "culprit" else None,
        "range": [span[0], span[-1]],
        "confidence": hunt.confidence,
        "builds": hunt.builds,
        "suspects": [
            {"commit": each.commit, "probability": each.probability, "subject": each.subject}
            for each in ranked[:_SUSPECTS_LISTED]
        ],
        "skipped": {each.commit: each.unjudgeable for each in hunt.commits if each.unjudgeable},
    }


def _blame(
    bisection: Bisection,
    standing: Standing,
    blamed: Sequence[str],
    confidence: float,
    subjects: Mapping[str, str],
) -> tuple[str, str | None]:
    clean, faulty = (_share(standing, side) for side in bisection.sides(set(blamed)))
    first, last, sure = blamed[0][:12], blamed[-1][:12], how_sure(confidence)
    if len(blamed) == 1:
        return (
            f'The culprit is {first}, "{subjects[blamed[0]]}" ({sure}). '
            f"Without it, {clean}; with it, {faulty}.",
            None,
        )
    is_reworded = any("another way" in standing.unjudgeable.get(commit, "") for commit in blamed)
    return (
        f"The culprit is one of {len(blamed):,} commits, {first} to {last} ({sure}), "
        f"which no run can tell apart. Without them, {clean}; with them, {faulty}.",
        "If the other failure is the same fault in other words, add --signature any."
        if is_reworded
        else "Make the skipped commits build and run, then bisect that range.",
    )


def _no_change(bisection: Bisection, standing: Standing, confidence: float) -> tuple[str, str]:
    graph = bisection.planner.graph
    opening = f"Nothing changed from {graph.good[:12]} to {graph.bad[:12]} ({how_sure(confidence)})"
    overall = total(standing.own, graph.commits)
    if not overall.failures:
        at_bad = standing.own.get(graph.bad, Counts()).attempts
        return (
            f"No change showed from {graph.good[:12]} to {graph.bad[:12]}: the fault never showed, "
            f"in {counted(overall.attempts, 'run')}. At the bad commit, a rate below "
            f"{percent(rate_ruled_out(at_bad))} cannot be ruled out.",
            "Find what makes it fail, and bisect that.",
        )
    return (
        f"{opening}: at the good commit, {_share(standing, [graph.good])}; "
        f"after it, {_share(standing, graph.commits[1:])}.",
        "The fault is older than the good commit, or it lies in the surroundings.",
    )


def _inconclusive(standing: Standing, bad: str, likeliest: Sequence[str], confidence: float) -> str:
    own = total(standing.own, standing.own.keys())
    if not own.attempts:
        reason = next(iter(standing.unjudgeable.values()), "no run was judged")
        return f"Inconclusive: there is no evidence, as {reason}."
    if not own.failures:
        unseen = f"Inconclusive: the fault has not shown in {counted(own.attempts, 'judged run')}."
        excuse = standing.unjudgeable.get(bad)
        return f"{unseen} The bad commit gives no evidence, as {excuse}." if excuse else unseen
    ends = " to ".join(dict.fromkeys([likeliest[0][:12], likeliest[-1][:12]]))
    return (
        f"Inconclusive after {counted(own.attempts, 'judged run')}: the culprit is within {ends} "
        f"({counted(len(likeliest), 'commit')}, {how_sure(confidence)}). The chance that nothing "
        f"changed is {percent(round(standing.belief.no_change, 3))}."
    )


def _notes(hunt: Hunt, bisection: Bisection, ruling: Ruling) -> list[str]:
    standing = ruling.standing
    lead, evidence = standing.lead, bisection.evidence
    notes = [describe_second_rise(ruling.second_rise)] if ruling.second_rise else []
    if ruling.in_rounds and standing.conclusion:
        suspect, controls = map(failed_of, ruling.in_rounds)
        notes.append(
            f"While it took turns with its parent: with it, {suspect}; without it, {controls}."
        )
    notes += [lead.sentence()] if lead.example or lead.wanted else []
    notes += describe_unjudged(evidence.unjudged(evidence.attempts))
    others = [found for arm in evidence.attempts for found in evidence.other_failures(arm, lead)]
    if others:
        commonest = max(others, key=lambda found: found[1])[0]
        times = counted(sum(count for _, count in others), "other failure")
        notes.append(f'Left out, as no evidence: {times}, such as "{commonest.title}".')
    if standing.is_history_stale:
        notes.append(
            "History was left out: the same commits now give other results than they did then, so "
            "the surroundings have changed."
        )
    earlier = total(standing.earlier, standing.earlier.keys()).attempts
    spent = f"It took {counted(hunt.runs, 'run')} and {counted(hunt.builds, 'build')}"
    skipped = f", and skipped {counted(len(standing.unjudgeable), 'commit')}"
    weighed = f"; it also weighed {counted(earlier, 'recorded attempt')}"
    return [*notes, spent + skipped * bool(standing.unjudgeable) + weighed * bool(earlier) + "."]


def _share(standing: Standing, commits: Sequence[str]) -> str:
    return failed_of(total(standing.own, commits) + total(standing.earlier, commits))
