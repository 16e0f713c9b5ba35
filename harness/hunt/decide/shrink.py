"""Shrink a list under a test that fails only now and then.

A failure proves that a candidate still holds the cause. A pass proves little, since it may be luck.
So an item is dropped on one failure without it, and is kept only once luck is ruled out.

Each search is a generator. It yields a batch of candidates, and is sent whether each one failed.
"""

from collections.abc import Callable, Generator, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from nightowl_base.counts import Counts

Item = TypeVar("Item")
Candidate = TypeVar("Candidate")
Result = TypeVar("Result")
Search = Generator[list[Candidate], list[bool], Result]
Floats = NDArray[np.float64]

# How sure a search is that what it keeps is needed. An error costs one item too many, no more.
CONFIDENCE = 0.95
_RATES = np.array([0.03, 0.06, 0.1, 0.15, 0.22, 0.3, 0.4, 0.5, 0.65, 0.8, 0.9, 1.0])
# Most faults that requests cause show every time, so that rate starts with a third of the belief.
_RATE_PRIOR = np.array([2 / 3 / (len(_RATES) - 1)] * (len(_RATES) - 1) + [1 / 3])
# The chance that dropping something changes the rate, which is then learnt anew.
_DRIFT = 0.01
# How many items of a list are needed before anything is known: most known faults need 1 to 3.
_USUALLY_NEEDED = 2.0
# The chance that the later half holds the whole cause, the earlier, and each of the alternating
# ones, which part neighbours. Below the last chance a half is tried no further.
_IN_A_HALF, _GIVING_UP = (0.4, 0.4, 0.2, 0.2), 0.1
_FEWEST_TO_ALTERNATE = 5
# A longer result is searched again, since luck may have kept some of it.
SEARCHED_ONCE = 2


class Shrinker:
    """Makes searches, and carries what one learns of the failure rate to the next."""

    def __init__(
        self, seen: Counts, width: int = 1, failure_cost: Callable[[], float] = lambda: 1
    ) -> None:
        """`seen` are runs of the whole list. A batch has `width` candidates.

        `failure_cost` says how many passes a failure costs. The dearer it is, the bolder the cuts.
        """
        passes = seen.attempts - seen.failures
        self._rates = _normalised(_RATE_PRIOR * _RATES**seen.failures * (1 - _RATES) ** passes)
        self._width = width
        self._failure_cost = failure_cost

    @property
    def rate(self) -> float:
        """How often the smallest candidate that has failed is expected to fail."""
        return float(self._rates @ _RATES)

    def fewest(
        self,
        items: Sequence[Item],
        build: Callable[[list[Item]], Candidate],
        suspicion: Callable[[list[Item]], Sequence[float]] | None = None,
    ) -> Search[Candidate, list[Item]]:
        """Keep a half that fails, again and again, and then find what the last one needs.

        To prove an item needed takes many passes, each as slow as the list is long. Halves that
        take turns need no such proof, as long as the cause lies within one of them.
        """
        kept: list[Item] = list(items)
        passed: list[set[int]] = []
        while len(kept) > 1:
            half, passed = yield from self._failing_half(kept, build)
            if not half:
                break
            kept = [kept[place] for place in half]
        weights = suspicion(kept) if suspicion else None
        return (yield from self.needed(kept, build, weights, at_least_one=True, passed=passed))

    def _failing_half(
        self, items: list[Item], build: Callable[[list[Item]], Candidate]
    ) -> Search[Candidate, tuple[range, list[set[int]]]]:
        """The places of a half that failed; or none, and the places of each run that passed."""
        places, middle = range(len(items)), len(items) // 2
        halves = [places[middle:], places[:middle]]
        if len(items) >= _FEWEST_TO_ALTERNATE:
            halves += [places[1::2], places[::2]]
        # Each half is a chain of one step: the cause is not within it, or it is.
        beliefs = [np.outer([1 - each, each], self._rates) for each in _IN_A_HALF[: len(halves)]]
        passed: list[set[int]] = []
        while (chances := np.array([b[1].sum() for b in beliefs])).max() >= _GIVING_UP:
            sides = np.resize(np.argsort(-chances, kind="stable"), self._width).tolist()
            results = yield [build([items[place] for place in halves[side]]) for side in sides]
            for side, failed in zip(sides, results, strict=True):
                beliefs[side] = _updated(beliefs[side], 1, failed)
                passed.append(set(halves[side]))
            if any(results):
                side = sides[results.index(True)]
                self._rates = beliefs[side].sum(axis=0)
                return halves[side], []
        return range(0), passed

    def needed(
        self,
        items: Sequence[Item],
        build: Callable[[list[Item]], Candidate],
        suspicion: Sequence[float] | None = None,
        *,
        at_least_one: bool = False,
        passed: Sequence[set[int]] = (),
    ) -> Search[Candidate, list[Item]]:
        """Find the items that the failure needs. `build` makes a candidate of some, in their order.

        The least suspect items go first: the search finds how many can go, keeps the one at which
        it stops, and goes on behind that. `passed` holds the places of earlier runs that passed.
        """
        weights = np.ones(len(items)) if suspicion is None else np.array(suspicion, dtype=float)
        order = np.argsort(weights, kind="stable")
        shares = np.concatenate([[0], np.cumsum(weights[order]) / (weights.sum() or 1)])
        kept: list[int] = []
        start = 0

        def without(count: int) -> Candidate:
            return build([items[index] for index in sorted([*kept, *order[start + count :]])])

        while start < len(items):
            prior = _next_needed(shares[start:], len(kept))
            prior = prior[:-1] if at_least_one and not kept else prior
            # What lies within a run that passed would have passed in its place.
            within = [_first_within(run, order[start:]) for run in passed if run.issuperset(kept)]
            start += yield from self.furthest(prior, without, passed=[s for s in within if s])
            kept += order[start : start + 1].tolist()
            start += 1
        return [items[index] for index in sorted(kept)]

    def furthest(
        self,
        prior: Sequence[float] | Floats,
        build: Callable[[int], Candidate],
        confidence: float = CONFIDENCE,
        passed: Sequence[int] = (),
    ) -> Search[Candidate, int]:
        """Find the last step that still fails, along a chain of ever smaller candidates.

        Step 0 is known to fail. `prior` weighs each step's chance of being the last.
        `passed` has a step for each run that is known to have passed.
        """
        belief, reached = _normalised(np.outer(prior, self._rates)), 0
        for step in passed:
            belief = _updated(belief, step, False)
        while belief[reached].sum() < confidence:
            steps = self._batch(belief, reached)
            results = yield [build(step) for step in steps]
            for step, failed in zip(steps, results, strict=True):
                belief = _updated(belief, step, failed, _DRIFT * (step != reached))
                reached = max(reached, step * failed)
        self._rates = belief.sum(axis=0)
        return reached

    def _batch(self, belief: Floats, reached: int) -> list[int]:
        """Each step is chosen as if those before it had passed."""
        steps = [_most_telling(belief, reached, self._failure_cost())]
        while len(steps) < self._width:
            belief = _updated(belief, steps[-1], False)
            steps.append(_most_telling(belief, reached, self._failure_cost()))
        return steps


def shrink_list(
    items: Sequence[Item], fails: Callable[[list[Item]], bool], seen: Counts
) -> list[Item]:
    """Shrink `items` one run at a time, as `nightowl shrink` does a trace's requests."""
    shrinker = Shrinker(seen)

    def shrunk() -> Search[list[Item], list[Item]]:
        few = yield from shrinker.fewest(items, list)
        return (yield from shrinker.fewest(few, list)) if len(few) > SEARCHED_ONCE else few

    search = shrunk()
    try:
        batch = next(search)
        while True:
            batch = search.send([fails(candidate) for candidate in batch])
    except StopIteration as end:
        return list(end.value)


def _first_within(run: set[int], places: NDArray[np.intp]) -> int:
    """How many of the places must go, from the first on, before the rest lie within the run."""
    return max((count for count, place in enumerate(places, 1) if place not in run), default=0)


def _next_needed(shares: Floats, found: int) -> Floats:
    """Each item's chance of being the next that is needed, and last the chance that none is.

    Needed items are taken to fall as a Poisson process over the list's suspicion, at a density
    with a gamma prior. So the more have been found, the sooner the next is expected.
    """
    none_before = ((1 + shares[0]) / (1 + shares)) ** (_USUALLY_NEEDED + found)
    return np.asarray(none_before - np.append(none_before[1:], 0))


def _updated(belief: Floats, step: int, failed: bool, drift: float = _DRIFT) -> Floats:
    """`belief[last, rate]` after one run. A step can fail only if it is not beyond the last."""
    after = belief.copy()
    if failed:
        after[:step] = 0
        after *= _RATES
        after = (1 - drift) * after + drift * np.outer(after.sum(axis=1), _RATE_PRIOR)
    else:
        after[step:] *= 1 - _RATES
    return _normalised(after)


def _most_telling(belief: Floats, reached: int, failure_cost: float) -> int:
    """The step whose result says most, for its cost, about which step is the last.

    That can be the one known to fail: if it still does, the passes beyond it were not luck.
    """
    chance, failing = belief.sum(axis=1), belief @ _RATES
    luck = chance * _entropy(failing / np.maximum(chance, np.finfo(float).tiny))
    information = _entropy(_from_each_on(failing)) - _from_each_on(luck)
    worth = information / (1 + (failure_cost - 1) * _from_each_on(failing))
    return reached + int(np.argmax(worth[reached:]))


def _entropy(chance: Floats) -> Floats:
    chance = np.clip(chance, 0, 1)
    return np.asarray(entr(chance) + entr(1 - chance))


def _from_each_on(values: Floats) -> Floats:
    return np.cumsum(values[::-1])[::-1]


def _normalised(weights: Floats) -> Floats:
    return np.asarray(weights / weights.sum())
