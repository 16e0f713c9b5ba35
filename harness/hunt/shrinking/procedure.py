"""The stages of a shrink: raise the rate, drop what is not needed, and measure what is left.

It is one generator of trials, so it runs nothing itself, and resumes by being told the results
that were recorded.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import compress, cycle

from evals.traffic.trace import Request
from harness.hunt.decide.shrink import SEARCHED_ONCE, Search, Shrinker
from harness.hunt.decide.shrink_rate import STREAK, surest, tally
from harness.hunt.ladder import Switch
from harness.hunt.shrinking.cost import RestartCost
from harness.hunt.shrinking.cuts import (
    Cut,
    Option,
    brief,
    options_in,
    plain_values,
    shorter,
    without_options,
)
from harness.hunt.shrinking.trial import Start, Trial
from harness.hunt.shrinking.ways import first_ways, last_ways, suspects_in, suspicion
from nightowl_base.counts import Counts

BEFORE, MEASURING = "playing the whole trace", "measuring"
_CHECKING = "checking on a new engine"
# So many clean runs rule out a rate of 1 in 10, at 95%.
RUNS_TO_GIVE_UP = 29
MEASURING_RUNS = 10
# A whole trace that is this quick is played a few times, only to say what its rate was.
_QUICK_SECONDS, _QUICK_RUNS = 10, 3
# An error leaves only a few tokens too many.
_SURE_OF_TOKENS = 0.75
# Most known faults need no more, so fewer are not worth the further runs.
_FEW_REQUESTS = 3
# A fault that shows every time is seldom missed by so many cuts in a row.
_PASSES_TO_DOUBT = 12


class Procedure:
    def __init__(
        self, whole: Trial, switches: Sequence[Switch], width: int, *, can_start: bool = True
    ) -> None:
        """Without `can_start`, every run goes to someone else's server."""
        self.whole = replace(whole, stage=BEFORE)
        self.result: Trial | None = None
        self.cost = RestartCost()
        self._failed: list[Trial] = []
        self._can_start = can_start
        self._switches = switches
        self._width = width

    def run(self) -> Search[Trial, None]:
        stages = self._stages()
        with suppress(StopIteration):
            batch = next(stages)
            while True:
                results = yield batch
                self._failed += compress(batch, results)
                batch = stages.send(results)

    def _stages(self) -> Search[Trial, None]:
        whole, width = self.whole, self._width
        if max((request.end for request in whole.trace.requests), default=0) <= _QUICK_SECONDS:
            yield from tally(whole, _QUICK_RUNS, width)
        ways = first_ways(replace(whole, stage="raising the rate"), self._switches)
        if raised := (yield from surest(ways, width, _streak)):
            yield from self._shrink(*raised, "fresh")
        if self.result is None and raised and raised[0].start == "warm" and self._can_start:
            # What one run leaves in a kept engine can bring a fault about in the next.
            unaided = yield from surest([replace(raised[0], start="fresh")], width)
            if unaided:
                yield from self._shrink(*unaided, "fresh")
        if self.result is None:
            # A fork can hide a fault, or bring one about.
            cold = replace(whole, start="cold")
            again = [replace(raised[0], start="cold")] if raised else []
            raised = yield from surest(again, width)
            raised = raised or (cold, (yield from tally(cold, RUNS_TO_GIVE_UP, width, STREAK)))
            if raised[1].failures:
                yield from self._shrink(*raised, "cold")
        if self.result is not None:
            measured = replace(self.result, stage=MEASURING)
            # The script will meet a cold engine, so one run does too.
            counts = yield from tally(replace(measured, start="cold"), 1, width)
            counts += yield from tally(measured, MEASURING_RUNS - 1, width)
            if not counts.failures:
                yield from tally(measured, RUNS_TO_GIVE_UP - MEASURING_RUNS, width)

    def _shrink(self, trial: Trial, seen: Counts, start: Start) -> Search[Trial, None]:
        broke_a_rule = any(fault.rule for fault in trial.trace.faults)
        is_engine_lost = trial.start == "warm" and not broke_a_rule
        shrinker = Shrinker(seen, self._width, self.cost.in_passes if is_engine_lost else lambda: 1)
        search = self._smallest(shrinker, trial, start, broke_a_rule=broke_a_rule)
        if trial.start == "warm" and broke_a_rule and self._can_start:
            if (found := (yield from _unless_misled(search, shrinker, trial))) is None:
                return
            trial = found
        else:
            trial = yield from search
        trial = replace(trial, start=start, stage=_CHECKING)
        larger = [
            replace(each, start=start, stage=trial.stage)
            for each in self._failed
            if len(each.trace.requests) > len(trial.trace.requests)
        ]
        ways = last_ways(trial, shrinker.rate, larger[-1:], self._switches)
        checked = yield from surest(ways, self._width)
        # What was found on cold starts is no artefact, however rarely it shows.
        self.result = checked[0] if checked else trial if start == "cold" else None

    def _smallest(
        self, shrinker: Shrinker, trial: Trial, start: Start, *, broke_a_rule: bool
    ) -> Search[Trial, Trial]:
        if len(trial.trace.requests) > 2:  # with short texts, every later run is quicker
            trial = yield from _with_least_tokens(replace(trial, stage="dropping requests"))
        if trial.trace.rounds > 1 and not broke_a_rule:
            trial = yield from _briefer(shrinker, replace(trial, stage="dropping requests"))
        trial = yield from _fewer_requests(shrinker, trial)
        for switch in self._switches:
            trial = yield from _fewer_under(switch, shrinker, trial)
        if len(trial.trace.requests) == 1 and self._can_start and not broke_a_rule:
            empty = replace(trial.of([]).played(1), start=start)
            trial = empty if any((yield [empty])) else trial
        trial = yield from _fewer_options(shrinker, trial)
        trial = yield from _fewer_tokens(shrinker, trial)
        if len(trial.trace.requests) > SEARCHED_ONCE:  # also, some only filled a wait, now gone
            trial = yield from _fewer_requests(shrinker, trial)
        return trial


def _unless_misled(
    search: Search[Trial, Trial], shrinker: Shrinker, failing: Trial
) -> Search[Trial, Trial | None]:
    """Give up a search whose latest failure came only of what earlier runs left in the engine.

    After such a failure every run passes, and each would be put down to luck.
    """
    passes, is_doubted = 0, True
    try:
        batch = next(search)
        while True:
            results = yield batch
            passes += len(batch)
            for trial in compress(batch, results):
                failing, passes, is_doubted = trial, 0, True
            if is_doubted and passes >= _PASSES_TO_DOUBT:
                again = replace(failing, start="fresh", stage=_CHECKING)
                often, *_ = last_ways(again, shrinker.rate, (), ())
                if not (yield from tally(often, STREAK, 1, 1)).failures:
                    return None
                is_doubted = False
            batch = search.send(results)
    except StopIteration as end:
        smallest: Trial = end.value
        return smallest


def _streak(way: Trial) -> int:
    """A rare fault that is taken for a sure one is never repeated, so that needs more proof."""
    return STREAK + (way.trace.rounds == 1)


def _fewer_requests(shrinker: Shrinker, trial: Trial) -> Search[Trial, Trial]:
    trial, requests = replace(trial, stage="dropping requests"), trial.trace.requests
    weights = partial(suspicion, suspects=suspects_in(trial.trace))
    return trial.of((yield from shrinker.fewest(requests, trial.of, weights)))


def _fewer_under(switch: Switch, shrinker: Shrinker, trial: Trial) -> Search[Trial, Trial]:
    """Some requests may only fill a chunk or the cache, which a smaller one makes needless."""
    if trial.switch or len(trial.trace.requests) <= _FEW_REQUESTS:
        return trial
    pressed = replace(trial, switch=switch)
    if not (yield from tally(pressed, STREAK, 1, 1)).failures:
        return trial
    pressed = yield from _fewer_requests(shrinker, pressed)
    return min(trial, pressed, key=lambda each: len(each.trace.requests))


def _fewer_options(shrinker: Shrinker, trial: Trial) -> Search[Trial, Trial]:
    trial, requests = replace(trial, stage="dropping options"), trial.trace.requests
    options = options_in(requests, plain := plain_values(trial.trace))

    def keeping(kept: list[Option]) -> Trial:
        dropped = {*options} - {*kept}
        return trial.of([without_options(request, dropped, plain) for request in requests])

    return keeping((yield from shrinker.needed(options, keeping)))


def _with_least_tokens(trial: Trial) -> Search[Trial, Trial]:
    """Most faults need no particular text, which one run can show."""
    least = [shorter(shorter(each, "answer")[-1], "head")[-1] for each in trial.trace.requests]
    is_enough = least != trial.trace.requests and any((yield [trial.of(least)]))
    return trial.of(least) if is_enough else trial


def _briefer(shrinker: Shrinker, trial: Trial) -> Search[Trial, Trial]:
    chain = [trial, trial.of(brief(trial.trace.requests))]
    if chain[0] == chain[1]:
        return trial
    return chain[(yield from shrinker.furthest([1, 2], chain.__getitem__, _SURE_OF_TOKENS))]


def _fewer_tokens(shrinker: Shrinker, trial: Trial) -> Search[Trial, Trial]:
    trial = yield from _with_least_tokens(replace(trial, stage="dropping tokens"))
    for place in range(len(trial.trace.requests)):
        trial, _ = yield from _cut(shrinker, trial, place, "answer", likely=True)
        # What matters may be in the middle of a prompt, so its two ends take turns.
        ends: Sequence[Cut] = ("head", "tail")
        for turn, end in enumerate(cycle(ends)):
            trial, steps = yield from _cut(shrinker, trial, place, end, likely=turn == 0)
            if turn and steps < 2:
                break
    return trial


def _cut(
    shrinker: Shrinker, trial: Trial, place: int, cut: Cut, *, likely: bool
) -> Search[Trial, tuple[Trial, int]]:
    """Take the first guess that everything can go if that is `likely`, else that nothing can."""
    chain = shorter(trial.trace.requests[place], cut)
    prior = [1.0] * len(chain)
    prior[-1 if likely else 0] = len(chain)
    at_step = partial(_with_request, trial, place, chain)
    step = yield from shrinker.furthest(prior, at_step, _SURE_OF_TOKENS)
    return at_step(step), step


def _with_request(trial: Trial, place: int, chain: list[Request], step: int) -> Trial:
    requests = trial.trace.requests
    return trial.of([*requests[:place], chain[step], *requests[place + 1 :]])
