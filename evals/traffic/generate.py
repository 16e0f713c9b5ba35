"""From a seed to rounds of traffic. Each round is a trace, and aims at one kind of fault.

After each option has been asked for once, these are played, and each is judged before the next:

- greedy: penalties, biases and bans, where a wrong pick is plain to see;
- a crowd: more than the cache holds, for preemption, eviction, split prefills and hang-ups in the
  queue;
- seeds: seeded requests beside all others;
- prefixes: blocks that are shared wholly, partly and almost, and lengths on and beside a boundary;
- hang-ups: clients that leave at each stage, and those who take their place;
- two or three: small batches, and a plain request in the slot of one with options;
- the context's end: one answer that fills the context, beside short ones;
- the last pairs: whatever two options have not yet met in one request;
- seeds under pressure: seeded prefills that are split or preempted.
"""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from evals.traffic.composer import (
    CHOSEN,
    DULLING,
    ENDERS,
    SCORED,
    SEED,
    Composer,
    TrafficRound,
)
from evals.traffic.material import Prompt, altered, beginning, ending, rarest_repeated, short_prompt
from evals.traffic.options import ANY_IDS
from evals.traffic.pairs import PairCover

_FILLED_SHARE = 0.9
_FILLERS_A_ROUND = 16
# Options that show only under the right conditions, each with the tokens that it needs.
_GREEDY_SHOWCASES = (
    (("presence_penalty", "ignore_eos"), 18),
    (("frequency_penalty", "ignore_eos"), 18),
    (("repetition_penalty", "ignore_eos"), 18),
    (("bad_words", "ignore_eos"), 10),
    (("structured_outputs",), 12),
    (("response_format",), 14),
    (("stop", "stream", "logprobs"), 8),
    (("stop", "keep the stop"), 8),
    (("stop", "min_tokens"), 8),
    (("stop_token_ids",), 8),
    (("logit_bias",), 6),
    (("bias to end", "min_tokens"), 6),
    (("no token ids", "echo", "text prompt"), 4),
)
_SAMPLED_SHOWCASES = (("top_k",), ("top_p",), ("min_p",), ("sampled",), ("n",))
_SEEDED_SHOWCASES = (("seed",), ("sampled",), ("seed", "n"), ("sampled",), ("seed", "stream"))
_CROWD = 19  # sequences


class TrafficGenerator(Composer):
    """The same profile and seed give the same rounds."""

    def survey_round(self) -> TrafficRound:
        """Each option by itself, to see which the server takes."""
        prompt = beginning(short_prompt(self.rng, self.profile, open_ended=True), 3)
        prompt = replace(prompt, text=" The old", likely_ids=[])
        wishes = [self.wish(self.cover.choose(0, [name]), prompt, 1) for name in self.names]
        return self.arrange("each option", wishes, len(wishes), calm=True)

    def rounds(self) -> Iterator[TrafficRound]:
        """The default budget. Called again, it gives other rounds of the same kinds."""
        self.cover = PairCover(self.names, self.rng)
        yield self._greedy()
        yield self._crowd()
        yield self._seeds()
        yield self._prefixes()
        yield self._hang_ups()
        yield self._few()
        yield self._long()
        if self.cover.open:
            yield self._last_pairs()

    def risky_rounds(self) -> Iterator[TrafficRound]:
        """Seeds under pressure: one request alone, and for an engine that survives it, a crowd."""
        length = min(self.profile.chunk_tokens + 8, self.longest - 16)
        if "seed" in self.names:
            yield self.arrange("a split seed", [self.lengthy(self.document(length), 6, SEED)], 1)
            yield self._crowd(SEED)

    def filling_rounds(self) -> Iterator[TrafficRound]:
        """New prompts that take most of a large cache, so that later ones get its far blocks."""
        profile, length = self.profile, self.longest - 1
        count = int(_FILLED_SHARE * (profile.blocks or 0) * profile.block_tokens / length)
        for first in range(0, count if profile.tokens else 0, _FILLERS_A_ROUND):
            prompts = [
                Prompt("", self.rng.choices(ANY_IDS, k=length))
                for _ in range(min(_FILLERS_A_ROUND, count - first))
            ]
            wishes = [self.wish(frozenset({"greedy", "no token ids"}), p, 1) for p in prompts]
            yield self.arrange("filling the cache", wishes, len(wishes))

    def _greedy(self) -> TrafficRound:
        """A batch without sampling takes other paths, and there a wrong pick is plain to see."""
        wishes = [self.showcase(given, tokens) for given, tokens in _GREEDY_SHOWCASES]
        if "frequency_penalty" in self.names:
            names = self.cover.choose(0, ["frequency_penalty", "ignore_eos"])
            wish = self.wish(names, rarest_repeated(self.profile), 12)
            wishes.insert(0, replace(wish, body=wish.body | {"frequency_penalty": 2}))
        banned = CHOSEN | DULLING | {"sampled"}
        for place in (3, 6, 9):
            wishes.insert(place, self.mixed(self.rng.randint(6, 9), 12, banned=banned))
        return self.arrange("greedy", wishes, 12)

    def _crowd(self, given: Collection[str] = ()) -> TrafficRound:
        """More at once than the cache holds, with answers that grow into a new block."""
        rng, profile, step = self.rng, self.profile, self.profile.step_seconds
        # None may end early, or the cache would empty before it is needed.
        banned = SEED - set(given) | CHOSEN | ENDERS | DULLING
        wishes = [self.showcase([*each, *given, "ignore_eos"], 11) for each in _SAMPLED_SHOWCASES]
        while sum(wish.sequences for wish in wishes) < _CROWD:
            names = self.cover.choose(
                rng.randint(5, 9), [*given, *self.scored(), "ignore_eos"], banned
            )
            wishes.append(self.short(names, rng.randint(9, 12)))
        rng.shuffle(wishes)
        missing = 1.1 * (profile.blocks or 0) - _CROWD * math.ceil(16 / profile.block_tokens)
        growers = math.ceil(missing * profile.block_tokens / self.boundary)
        for place in range(growers if 3 < growers <= 32 else 3):
            prompt = self.document(self.boundary - 4 - place % 3)
            wishes.insert(5 * place % len(wishes), self.lengthy(prompt, 11, given))
        for place, stage in ((3, {"hang_up_chunks": 3}), (-4, {"hang_up_seconds": 3 * step})):
            prompt = short_prompt(rng, profile, open_ended=True)
            wishes.insert(place, self.abandoned(prompt, **stage))
        # The first one's block is evicted by the time that the last one asks for it.
        text = self.document(self.boundary + 2)
        first, last = (self.one_token(beginning(text, text.length - by)) for by in (1, 0))
        return self.arrange("a crowd", [first, *wishes, last], len(wishes) + 1)

    def _seeds(self) -> TrafficRound:
        wishes = [self.showcase(given, 8) for given in _SEEDED_SHOWCASES]
        for place in range(5):  # the first end early, so that seeded ones change their rows
            given = SEED if place % 2 else ()
            wishes.insert(2 * place, self.mixed(8, 3 + place, given, CHOSEN | DULLING))
        return self.arrange("seeds", wishes, 10, calm=True)

    def _prefixes(self) -> TrafficRound:
        """Prompts that share blocks wholly, partly and almost, at once and one after another."""
        rng, edge = self.rng, self.boundary
        text = self.document(2 * edge + 8)
        first, second = beginning(text, edge + 2), beginning(text, 2 * edge + rng.choice((1, 2, 5)))
        wishes = [
            self.abandoned(second, hang_up_seconds=2 * self.profile.step_seconds),
            self.lengthy(beginning(text, edge), 4),
            self.lengthy(second, 4),
            self.lengthy(altered(first, edge - 1), 2),
            self.lengthy(ending(second, edge), 2),  # a cached block, but at another place
            self.lengthy(altered(first, rng.choice((0, rng.randrange(edge - 1)))), 2),
            *(self.one_token(beginning(text, 2 * edge + by)) for by in (-1, -edge + 1, -edge - 1)),
        ]
        return self.arrange("prefixes", wishes, 3)

    def _hang_ups(self) -> TrafficRound:
        """Clients leave before their first token and after it, and others take their place."""
        rng, step = self.rng, self.profile.step_seconds
        wishes = [self.mixed(rng.randint(8, 11), 6, banned=SEED) for _ in range(10)]
        # The two forms of log-probabilities, side by side for long enough to share a batch.
        wishes.insert(0, self.showcase([*CHOSEN, "ignore_eos"], 12))
        wishes.insert(1, self.lengthy(short_prompt(rng, self.profile, open_ended=True), 6))
        stages: list[dict[str, Any]] = [{"hang_up_chunks": n} for n in (0, 1, rng.randint(2, 6))]
        stages += [{"hang_up_seconds": steps * step} for steps in (0.3, rng.uniform(2, 8))]
        for place, stage in enumerate(rng.sample(stages, len(stages))):
            prompt = short_prompt(rng, self.profile, open_ended=True)
            wishes.insert(2 + 3 * place, self.abandoned(prompt, **stage))
        return self.arrange("hang-ups", wishes, 10)

    def _few(self) -> TrafficRound:
        """Batches of one to three, where a plain request follows one with options into its slot."""
        wishes = []
        for _ in range(3):
            wishes.append(self.mixed(8, 5, banned=SEED | CHOSEN | DULLING))
            wishes.append(self.short(self.cover.choose(0, SCORED), self.rng.randint(3, 7)))
        lone = short_prompt(self.rng, self.profile, open_ended=False)
        wishes.append(self.lengthy(beginning(lone, 1), 4))
        return self.arrange("two or three", wishes, 3)

    def _long(self) -> TrafficRound:
        """One answer reaches the context's end beside short ones; then its blocks are reused."""
        rng, edge, tokens = self.rng, self.boundary, 6
        text = self.document(self.longest - tokens)
        wishes = [self.lengthy(text, tokens)]
        wishes += [self.mixed(10, 6, banned=SEED | CHOSEN) for _ in range(3)]
        for by in (0, 1, 2):
            length = edge * rng.randint(1, (self.longest - tokens - 3) // edge) + by
            wishes.append(self.one_token(beginning(text, length)))
        return self.arrange("the context's end", wishes, 4)

    def _last_pairs(self) -> TrafficRound:
        wishes = []
        while self.cover.open:
            wishes.append(self.mixed(12, 4))
        return self.arrange("the last pairs", wishes, 12, calm=True)
