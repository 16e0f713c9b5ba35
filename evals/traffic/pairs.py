"""Choose options for requests so that every pair of them meets in one, rather than by luck."""

import random
from collections.abc import Collection
from itertools import combinations

from evals.traffic.options import go_together, with_needs

Pair = tuple[str, str]

# After these, little is left of an answer for the other options to act on.
_ENDS_EARLY = frozenset({"echo alone", "only the end allowed", "bias to end"})


def pairs_of(names: Collection[str]) -> set[Pair]:
    return set(combinations(sorted(names), 2))


def possible_pairs(names: Collection[str]) -> set[Pair]:
    return {pair for pair in pairs_of(names) if go_together(pair)}


class PairCover:
    """Each choice takes in as many pairs as it can that no earlier one has."""

    def __init__(self, names: Collection[str], rng: random.Random) -> None:
        self.names = sorted(names)
        self.open = possible_pairs(names)
        self._rng = rng

    def open_without(self, banned: Collection[str]) -> list[Pair]:
        return sorted(pair for pair in self.open if with_needs(pair).isdisjoint(banned))

    def choose(
        self, size: int, given: Collection[str] = (), banned: Collection[str] = ()
    ) -> frozenset[str]:
        """About `size` options, `given` among them."""
        chosen = with_needs([name for name in given if name in self.names])
        usable = [name for name in self.names if with_needs([name]).isdisjoint(banned)]
        firsts = [pair for pair in self.open_without(banned) if go_together([*chosen, *pair])]
        if firsts and size >= len(chosen) + 2:
            chosen |= with_needs(self._rng.choice(firsts))
        while len(chosen) < size:
            fitting = [n for n in usable if n not in chosen and go_together([*chosen, n])]
            gains = {name: self._gain(chosen, name) for name in fitting}
            # A second option that ends the answer early, or a needless one, would hide the rest.
            hiding = {n for n in _ENDS_EARLY if chosen & _ENDS_EARLY or gains.get(n, 0) < 4}
            fitting = [name for name in fitting if name not in hiding]
            if not fitting:
                break
            chosen |= with_needs([max(fitting, key=lambda n: gains[n] + self._rng.random())])
        if "sampled" not in chosen:
            chosen |= {"greedy"}
        self.open -= pairs_of(chosen)
        return chosen

    def _gain(self, chosen: frozenset[str], name: str) -> float:
        added = with_needs([name]) - chosen
        met = {(min(new, other), max(new, other)) for new in added for other in chosen | added}
        return len(met & self.open) / len(added)
