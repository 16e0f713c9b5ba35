"""`bisect --find fix`: the search for a rise, run from the present into the past.

Going back in time, the rate rises at the last commit that has the fault, and the fix is the next.
That holds on a line only, so the search keeps to first parents, and may name a merge.
"""

from collections.abc import Mapping
from dataclasses import replace as with_fields
from itertools import pairwise

from msgspec.structs import replace

from flaky_tracker.hunts import Hunt
from harness.hunt.bisect_answer import bisect_answer, bisect_details
from harness.hunt.bisection import Bisection, pooled, total
from harness.hunt.core.session import Answer
from harness.hunt.decide.graph import CommitGraph
from harness.hunt.doubts import failed_of
from harness.hunt.ruling import Ruling
from nightowl_base.intervals import how_sure
from nightowl_base.wording import counted, short


def toward_the_past(
    graph: CommitGraph, weights: Mapping[str, float]
) -> tuple[CommitGraph, dict[str, float]]:
    """Give the line from the newer end to the older, with each weight on the commit before."""
    line = [graph.bad]
    while line[-1] != graph.good:
        inside = (parent for parent in graph.parents[line[-1]] if parent in graph.position)
        line.append(next(inside, graph.good))
    moved = {before: weights[fix] for fix, before in pairwise(line) if fix in weights}
    return CommitGraph.line(line), moved


def fix_answer(
    hunt: Hunt, bisection: Bisection, ruling: Ruling, subjects: Mapping[str, str]
) -> Answer:
    plain = with_fields(ruling, in_rounds=None, second_rise=None)
    backwards = bisect_answer(hunt, bisection, ruling.standing, subjects, plain)
    hunt = backwards.hunt
    following = {before.commit: after.commit for after, before in pairwise(hunt.commits)}
    chances = [*(commit.probability for commit in hunt.commits[1:]), None]
    commits = [replace(c, probability=p) for c, p in zip(hunt.commits, chances, strict=True)]
    fixes = [following[commit] for commit in reversed(hunt.blamed)]
    hunt = replace(hunt, commits=commits[::-1], blamed=fixes)
    sentence, step = _worded(hunt, bisection, ruling, subjects)
    further = ["The rate seems to fall at a second commit too."] * bool(ruling.second_rise)
    hunt = replace(hunt, sentence=sentence, next_step=step, notes=[*further, *hunt.notes])
    return Answer(hunt, backwards.details | bisect_details(hunt))


def _worded(
    hunt: Hunt, bisection: Bisection, ruling: Ruling, subjects: Mapping[str, str]
) -> tuple[str, str | None]:
    standing, graph = ruling.standing, bisection.planner.graph
    counts, sure = pooled(standing.own, standing.earlier), how_sure(hunt.confidence or 0)
    old, new = (failed_of(total(counts, [end])) for end in (graph.bad, graph.good))
    ends = f"At {short(graph.bad)}, {old}; at {short(graph.good)}, {new}."
    span = " to ".join(map(short, dict.fromkeys([*hunt.blamed[:1], *hunt.blamed[-1:]])))
    if standing.conclusion and hunt.blamed:
        mended, faulty = (total(counts, s) for s in bisection.sides({*standing.conclusion.commits}))
        evidence = f"({sure}). Before it, {failed_of(faulty)}; with it, {failed_of(mended)}."
        if hunt.blamed[1:]:
            among = f"one of {len(hunt.blamed):,} commits, {span}, which no run can tell apart"
            return f"The fix is {among} {evidence}", None
        return f'The fix is {span}, "{subjects[hunt.blamed[0]]}" {evidence}', None
    if ruling.doubt == "fell":
        return f"Inconclusive: the rate rose. {ends}", "Swap the ends, and leave --find fix out."
    if ruling.doubt == "fail_alike":
        return f"Inconclusive: both ends fail alike, so no fix lies between them. {ends}", None
    if ruling.doubt in ("unseen", "left_out") or not total(counts, counts.keys()).failures:
        return hunt.sentence, hunt.next_step
    if hunt.verdict == "no_change":
        return f"No commit lowered the rate ({sure}). {ends}", None
    return (
        f"Inconclusive after {counted(hunt.runs, 'run')}: a fix is likeliest within {span}. {ends}",
        None,
    )
