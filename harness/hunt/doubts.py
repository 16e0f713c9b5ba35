"""Why a hunt withholds its verdict, in words, with the next step."""

from harness.hunt.bisection import Bisection
from harness.hunt.decide.second_rise import SecondRise
from harness.hunt.evidence import HuntEvidence, Lead
from harness.hunt.ruling import Ruling
from nightowl_base.counts import Counts
from nightowl_base.wording import counted, short


def failed_of(counts: Counts) -> str:
    return f"{counts.failures:,} of {counted(counts.attempts, 'attempt')} failed"


def describe_doubt(ruling: Ruling, bisection: Bisection) -> tuple[str, str | None]:
    """The sentence of an inconclusive bisection, and the next step."""
    standing, graph = ruling.standing, bisection.planner.graph
    good, bad = (failed_of(standing.own.get(end, Counts())) for end in (graph.good, graph.bad))
    ends = f"At the good commit, {good}; at the bad one, {bad}."
    title = standing.lead.example.title if standing.lead.example else ""
    if ruling.doubt == "fail_alike":
        return (
            f'Inconclusive: both ends fail alike, with "{title}", and no run has passed. {ends}',
            "A checkout holds only tracked files: name any other by its absolute path, or make it "
            "with --build. If this is the fault itself, it is older than the good commit.",
        )
    if ruling.doubt == "fell":
        return (
            f'Inconclusive: the rate of "{title}" fell, and bisect looks for a rise. {ends}',
            "To find what mended it, swap --good and --bad and add --find fix. To chase another "
            "fault, name it with --signature.",
        )
    if ruling.doubt == "unseen":
        return (
            f"Inconclusive: the recorded failure has not shown again, so nothing is known of it. "
            f"{ends}",
            "Find what makes it fail, and bisect that.",
        )
    assert ruling.doubted
    if ruling.doubt == "left_out":
        other = ruling.compared or graph.bad
        doubt, step = left_out_at(bisection.evidence, standing.lead, ruling.doubted, other)
        return f"Inconclusive: {doubt}.", step
    return (
        f"Inconclusive: {short(ruling.doubted)} is the likeliest culprit, but it has not been "
        "seen to fail more often than its parent while the two took turns.",
        None,
    )


def left_out_at(evidence: HuntEvidence, lead: Lead, arm: str, other: str) -> tuple[str, str]:
    """Say how many runs of two arms were left out and why, and how to chase that."""
    here, there = evidence.runs(arm, lead), evidence.runs(other, lead)
    worse = arm if here.left_out * there.runs >= there.left_out * here.runs else other
    dropped = [a for a in evidence.attempts[worse] if evidence.shows(a, lead) is None]
    found = dropped[-1].diagnosis if dropped else None
    cause = f', as with "{found.title if found else dropped[-1].message}"' if dropped else ""
    doubt = (
        f"the runs that were left out could change the verdict. At {short(arm)}, {here.left_out:,} "
        f"of {counted(here.runs, 'run')} failed in another way or were not judged, and at "
        f"{short(other)}, {there.left_out:,} of {there.runs:,}{cause}"
    )
    step = f"Mend that, or chase it with --signature {found.signature}." if found else "Mend that."
    return doubt, step


def describe_second_rise(rise: SecondRise) -> str:
    good, bad = short(rise.good), short(rise.bad)
    return (
        f"The rate seems to rise a second time, between {good} and {bad}: at first "
        f"{failed_of(rise.before)}, and later {failed_of(rise.after)}. Bisect that too, with "
        f"--good {good} --bad {bad}."
    )
