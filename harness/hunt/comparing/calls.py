"""Answer a call of `compare`: on this lane, or from the results that the lanes have handed in."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from flaky_tracker.home import Home
from flaky_tracker.hunts import ComparisonRow, LaneCheck, load_hunts
from harness.hunt.builds.recipe import Recipe, repository_and_recipe
from harness.hunt.comparing.merging import comparisons_of, merge
from harness.hunt.comparing.selection import due_on_every_lane, jobs_on
from harness.hunt.comparing.table import markdown, sentence_of, verdict_of
from harness.hunt.comparing.turns import CompareRequest, compare
from harness.hunt.core.asking import Site, options_asked
from harness.hunt.core.target import Target, TargetOptions, lane_for
from harness.matrix import load_matrix, load_matrix_if_any
from harness.process.progress import Display
from nightowl_base.calls import CompareCall, as_path, seconds_in, several
from nightowl_base.exits import Exit, exit_for
from nightowl_base.streams import tell


@dataclass(frozen=True)
class Comparison:
    """The verdict covers the lanes that this call ran. The rows show the others too."""

    ends: tuple[str, str]
    verdict: str
    sentence: str
    rows: list[ComparisonRow]
    details: Mapping[str, Any] = field(default_factory=dict)  # what `--json` adds
    interrupted: bool = False
    resume: str | None = None

    @property
    def markdown(self) -> str:
        return markdown(self.sentence, self.rows)

    @property
    def exit_status(self) -> Exit:
        return exit_for(self.verdict, interrupted=self.interrupted)

    def as_json(self) -> dict[str, Any]:
        result = {"verdict": self.verdict, "summary": self.sentence}
        ends = {"before": self.ends[0], "after": self.ends[1]}
        return {**result, **ends, **self.details, "rows": self.rows, "markdown": self.markdown}


class PlannedComparison:
    """A call with its matrix loaded and its commits pinned."""

    def __init__(self, call: CompareCall) -> None:
        self.matrix = load_matrix(as_path(call.matrix))
        for warning in self.matrix.warnings:
            tell(f"warning: {warning}")
        self.due = due_on_every_lane(self.matrix, several(call.checks), several(call.tag))
        self.asked = TargetOptions(
            check=next(iter(self.matrix.checks)),
            matrix=as_path(call.matrix),
            lane=call.lane,
            engine=call.engine,
            timeout_seconds=seconds_in(call.timeout, "--timeout"),
        )
        recipe = Recipe(call.build, call.build_from, call.fresh)
        self.repo, self.recipe = repository_and_recipe(as_path(call.repo), recipe, self.asked)
        self.ends = (
            self.repo.resolve(call.before, "--before"),
            self.repo.resolve(call.after, "--after"),
        )
        self.call = replace(call, before=self.ends[0], after=self.ends[1])
        self.home = Home.locate(as_path(call.home))


def compare_here(planned: PlannedComparison, site: Site) -> Comparison:
    call, ends, due = planned.call, planned.ends, planned.due
    lane = lane_for(planned.matrix, planned.asked)
    jobs = jobs_on(planned.matrix, lane.name, due, planned.asked)
    target = Target(jobs[0], lane, notes=[lane.note] if lane.note else [])
    options = options_asked(replace(call, fresh=False), call.max_runs, resume=not call.fresh)
    options = site.arrange(options, target, planned.asked, 1)
    request = CompareRequest(jobs, due, ends, call.rounds)
    with Display() as display:
        ended = compare(request, target, planned.repo, planned.recipe, options, display)
    rows = merged_rows(planned.home, ends, due)
    verdict, details = ended.verdict or verdict_of(rows), {"hunt": ended.id, "lane": ended.lane}
    interrupted = ended.status == "interrupted"
    return Comparison(ends, verdict, ended.sentence, rows, details, interrupted, ended.resume)


def merge_lanes(call: CompareCall) -> Comparison:
    checks, tags, path = several(call.checks), several(call.tag), as_path(call.matrix)
    matrix = load_matrix(path) if checks or tags else load_matrix_if_any(path)

    def commit_of(revision: str, option: str) -> str:
        """A hash needs no repository, which the job that merges may not have."""
        if re.fullmatch(r"[0-9a-fA-F]{7,64}", revision):
            return revision.lower()
        asked = TargetOptions(check=next(iter(matrix.checks), None), matrix=path)
        repo, _ = repository_and_recipe(as_path(call.repo), Recipe(), asked)
        return repo.resolve(revision, option)

    ends = commit_of(call.before, "--before"), commit_of(call.after, "--after")
    home, due = Home.locate(as_path(call.home)), due_on_every_lane(matrix, checks, tags)
    rows = merged_rows(home, ends, due, is_guess=not checks and not tags)
    verdict = verdict_of(rows)
    return Comparison(ends, verdict, sentence_of(verdict, rows, *ends), rows)


def merged_rows(
    home: Home, ends: tuple[str, str], due: Sequence[LaneCheck], *, is_guess: bool = False
) -> list[ComparisonRow]:
    """Gather the stored rows. If `due` is a guess, what the lanes were asked takes its place."""
    hunts, problems = load_hunts(home, "compare")
    for problem in problems:
        tell(f"warning: {problem}")
    comparisons = comparisons_of(hunts, *ends)
    asked = [each for comparison in comparisons for each in comparison.due]
    return merge(comparisons, asked if is_guess and asked else due)
