"""Choose options for requests so that every pair of them meets in one, rather than by luck."""

import random
from collections.abc import Collection
from itertools import combinations

from evals.traffic.options import go_together, with_needs

Pair = tuple[str, str]

# With one of these no rule sees which tokens were picked, so the other pairs must meet again.
_BLINDING = frozenset({"echo alone", "no token ids"})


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
            so_far = len(_seen_pairs(chosen) & self.open)
            gains = {name: self._gain(chosen, name, so_far) for name in fitting}
            if not fitting:
                break
            chosen |= with_needs([max(fitting, key=lambda n: gains[n] + self._rng.random())])
        if "sampled" not in chosen:
            chosen |= {"greedy"}
        self.open -= _seen_pairs(chosen)
        return chosen

    def _gain(self, chosen: frozenset[str], name: str, so_far: int) -> float:
        added = with_needs([name]) - chosen
        return (len(_seen_pairs(chosen | added) & self.open) - so_far) / len(added)


def _seen_pairs(names: frozenset[str]) -> set[Pair]:
    return pairs_of(names) - pairs_of(names - _BLINDING if names & _BLINDING else ())
