"""From a seed to rounds of traffic. Each round is a trace, and aims at one kind of fault."""

import itertools
import math
import random
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

from evals.traffic.dialect import CONTEXT_TOKENS
from evals.traffic.material import Profile, Prompt, altered, beginning, document, short_prompt
from evals.traffic.options import ANY_IDS, OPTIONS, Sketch, build, options_for
from evals.traffic.pairs import PairCover
from evals.traffic.rules.answers import Body
from evals.traffic.trace import Request, Trace

LONGEST_TOKENS = 4096  # of a prompt, unless more is asked for
_BOUNDARY_TOKENS = 128  # a multiple of every usual block, and half a chunk
_ABANDONED_TOKENS = 600  # long enough to be seen, if the engine does not let go
_FILLED_SHARE = 0.9
_FILLERS_A_ROUND = 16
_SCORED = ("logprobs",)
# A seeded request whose prefill is split kills some engines, so only `risky_rounds` has one.
_SEED = frozenset({"seed"})
# Of the other options, it alone changes how the whole batch is scored.
_CHOSEN = frozenset({"logprob_token_ids"})
# With a long prompt, these would multiply the work, or throw the prompt or its ids away.
_NOT_WHEN_LONG = (
    {name for name, option in OPTIONS.items() if option.group in ("prompt", "mask", "bias")}
    | {"truncate", "n", "echo alone", "no token ids", "cache_salt"}
    | _SEED
    | _CHOSEN
)
_ENDERS = {"stop", "stop_token_ids"}
_SHORT_LIVED = {"echo alone", "only the end allowed", "structured_outputs", "response_format"}
_CROWD = 19  # sequences
_OPEN_ENDED = {"sampled", "presence_penalty", "frequency_penalty", "repetition_penalty"}


@dataclass(frozen=True)
class TrafficRound:
    name: str
    trace: Trace
    options: dict[int, frozenset[str]]  # by request id


@dataclass(frozen=True)
class _Wish:
    """A request without its place in the round."""

    options: frozenset[str]
    route: str
    body: Body
    sequences: int
    tokens: int  # of all their prompts
    timing: dict[str, Any]


class TrafficGenerator:
    """The same profile and seed give the same rounds."""

    def __init__(self, profile: Profile, seed: int, longest: int = LONGEST_TOKENS) -> None:
        self._profile, self._seed = profile, seed
        self._rng = random.Random(seed)
        self._names = options_for(profile)
        self._cover = PairCover(self._names, self._rng)
        self._ids = itertools.count(1)
        self._longest = min(profile.context_tokens or CONTEXT_TOKENS // 2, longest)
        block = profile.block_tokens
        self._boundary = min(math.ceil(_BOUNDARY_TOKENS / block) * block, self._longest // 3)

    def survey_round(self) -> TrafficRound:
        """Each option by itself, to see which the server takes."""
        wishes = [self._short(self._cover.choose(0, [name]), 1) for name in self._names]
        return self._round("each option", wishes, 12, calm=True)

    def rounds(self) -> Iterator[TrafficRound]:
        """The default budget. Called again, it gives other rounds of the same kinds."""
        self._cover = PairCover(self._names, self._rng)
        yield self._greedy()
        yield self._crowd()
        yield self._seeds()
        yield self._prefixes()
        yield self._hang_ups()
        yield self._few()
        yield self._long()
        if self._cover.open:
            yield self._last_pairs()

    def risky_rounds(self) -> Iterator[TrafficRound]:
        """Seeds under pressure: one request alone, and for an engine that survives it, a crowd."""
        length = min(self._profile.chunk_tokens + 8, self._longest - 16)
        if "seed" in self._names:
            yield self._round("a split seed", [self._lengthy(self._document(length), 6, _SEED)], 1)
            yield self._crowd(_SEED)

    def filling_rounds(self) -> Iterator[TrafficRound]:
        """New prompts that take most of a large cache, so that later ones get its far blocks."""
        profile, length = self._profile, self._longest - 1
        count = int(_FILLED_SHARE * (profile.blocks or 0) * profile.block_tokens / length)
        for first in range(0, count if profile.tokens else 0, _FILLERS_A_ROUND):
            prompts = [
                Prompt("", self._rng.choices(ANY_IDS, k=length))
                for _ in range(min(_FILLERS_A_ROUND, count - first))
            ]
            wishes = [self._wish(frozenset({"greedy", "no token ids"}), p, 1) for p in prompts]
            yield self._round("filling the cache", wishes, len(wishes))

    def _greedy(self) -> TrafficRound:
        """A batch without sampling takes other paths, and there a wrong pick is plain to see."""
        banned = _CHOSEN | {"sampled", "no token ids"}
        wishes = [self._mixed(self._rng.randint(3, 7), 18, banned=banned) for _ in range(14)]
        return self._round("greedy", wishes, 10)

    def _crowd(self, given: Collection[str] = ()) -> TrafficRound:
        """More at once than the cache holds, with answers that grow into a new block."""
        rng, profile = self._rng, self._profile
        # None may end early, or the cache would empty before it is needed.
        banned = _SEED - set(given) | _CHOSEN | _ENDERS | _SHORT_LIVED
        wishes: list[_Wish] = []
        while sum(wish.sequences for wish in wishes) < _CROWD:
            names = self._cover.choose(
                rng.randint(5, 9), [*given, *self._scored(), "ignore_eos"], banned
            )
            wishes.append(self._short(names, rng.randint(11, 15)))
        missing = 1.1 * (profile.blocks or 0) - _CROWD * math.ceil(16 / profile.block_tokens)
        growers = math.ceil(missing * profile.block_tokens / self._boundary)
        for place in range(growers if 3 < growers <= 32 else 3):
            prompt = self._document(self._boundary - 5 - 2 * (place % 3))
            wishes.insert(5 * place % len(wishes), self._lengthy(prompt, 14, given))
        return self._round("a crowd", wishes, len(wishes))

    def _seeds(self) -> TrafficRound:
        wishes = [
            self._mixed(self._rng.randint(4, 9), 10, _SEED if place % 2 else (), _CHOSEN)
            for place in range(14)
        ]
        return self._round("seeds", wishes, 10, calm=True)

    def _prefixes(self) -> TrafficRound:
        """Prompts that share blocks wholly, partly and almost, at once and one after another."""
        rng, edge = self._rng, self._boundary
        text = self._document(2 * edge + 8)
        first, second = beginning(text, edge + 4), beginning(text, 2 * edge + rng.choice((0, 1, 5)))
        near = rng.choice((edge - 1, edge - 1, rng.randrange(1, edge - 1)))
        wishes = [
            self._abandoned(second, hang_up_seconds=2 * self._profile.step_seconds),
            self._lengthy(first, 5),
            self._lengthy(second, 5),
            self._lengthy(altered(first, near), 3),
            self._lengthy(altered(second, 0), 3),  # its second block is the same, but not its past
            self._lengthy(beginning(text, edge), 4),
            *(self._one_token(beginning(text, 2 * edge + by)) for by in (-1, -edge + 1, -edge - 1)),
        ]
        return self._round("prefixes", wishes, 3)

    def _hang_ups(self) -> TrafficRound:
        """Clients leave before their first token and after it, and others take their place."""
        rng, step = self._rng, self._profile.step_seconds
        wishes = [self._mixed(rng.randint(4, 9), 10, banned=_SEED) for _ in range(14)]
        stages: list[dict[str, Any]] = [{"hang_up_chunks": n} for n in (0, 1, rng.randint(2, 6))]
        stages += [{"hang_up_seconds": steps * step} for steps in (0.3, rng.uniform(2, 8))]
        for place, stage in enumerate(rng.sample(stages, len(stages))):
            prompt = short_prompt(rng, self._profile, open_ended=True)
            wishes.insert(3 * place, self._abandoned(prompt, **stage))
        return self._round("hang-ups", wishes, 10)

    def _few(self) -> TrafficRound:
        """Batches of one to three, where a plain request follows one with options into its slot."""
        wishes = []
        for _ in range(3):
            wishes.append(self._mixed(5, 5, banned=_SEED | _CHOSEN))
            wishes.append(self._short(self._cover.choose(0, _SCORED), self._rng.randint(3, 7)))
        lone = short_prompt(self._rng, self._profile, open_ended=False)
        wishes.append(self._lengthy(beginning(lone, 1), 4))
        return self._round("two or three", wishes, 3)

    def _long(self) -> TrafficRound:
        """One answer reaches the context's end beside short ones; then its blocks are reused."""
        rng, edge, tokens = self._rng, self._boundary, 8
        text = self._document(self._longest - tokens)
        wishes = [self._lengthy(text, tokens)]
        wishes += [self._mixed(rng.randint(4, 8), 8, banned=_SEED | _CHOSEN) for _ in range(3)]
        for by in (0, 1, 2):
            length = edge * rng.randint(1, (self._longest - tokens - 3) // edge) + by
            wishes.append(self._one_token(beginning(text, length)))
        return self._round("the context's end", wishes, 4)

    def _last_pairs(self) -> TrafficRound:
        wishes = []
        while self._cover.open:
            wishes.append(self._mixed(10, 6))
        return self._round("the last pairs", wishes, 12, calm=True)

    def _mixed(
        self, size: int, most: int, given: Collection[str] = (), banned: Collection[str] = ()
    ) -> _Wish:
        names = self._cover.choose(size, [*given, *self._scored()], banned)
        return self._short(names, self._rng.randint(most // 2 + 1, most))

    def _scored(self) -> tuple[str, ...]:
        return _SCORED if self._rng.random() < 0.6 else ()

    def _short(self, names: frozenset[str], max_tokens: int) -> _Wish:
        open_ended = not names & _ENDERS and bool(names & _OPEN_ENDED) and self._rng.random() < 0.8
        prompt = short_prompt(self._rng, self._profile, open_ended=open_ended)
        return self._wish(
            names, prompt, max_tokens + (6 if "response_format" in names and max_tokens > 1 else 0)
        )

    def _lengthy(self, prompt: Prompt, max_tokens: int, given: Collection[str] = ()) -> _Wish:
        """It runs to its end, and is scored."""
        banned = (_NOT_WHEN_LONG | _ENDERS) - set(given)
        if prompt.length > 3 * self._boundary or self._rng.random() < 0.6:
            banned |= {"echo", "prompt_logprobs"}  # they pass over the prefix cache
        names = self._cover.choose(5, [*_SCORED, "tokens as ids", "ignore_eos", *given], banned)
        wish = self._wish(names, prompt, max_tokens)
        return replace(wish, body=wish.body | ({"logprobs": 5} if "logprobs" in names else {}))

    def _one_token(self, prompt: Prompt) -> _Wish:
        """Nearly free: the cache holds most of it, and a longer text's scoring covers it."""
        wish = self._wish(self._cover.choose(0, [*_SCORED, "tokens as ids"]), prompt, 1)
        return replace(wish, body=wish.body | ({"logprobs": 5} if "logprobs" in wish.body else {}))

    def _abandoned(self, prompt: Prompt, **stage: Any) -> _Wish:
        given = ["ignore_eos", *(["stream"] if "hang_up_chunks" in stage else [])]
        banned = (_NOT_WHEN_LONG - {"n", "logit_bias", "allowed_token_ids"}) | _ENDERS
        banned |= {"n", "echo", "prompt_logprobs"} if prompt.length > 64 else set()
        # No rule sees its answer, so its pairs stay open.
        names = PairCover(self._names, self._rng).choose(5, given, banned)
        tokens = min(_ABANDONED_TOKENS, self._longest - prompt.length)
        if "hang_up_chunks" in stage and "stream" not in names:
            stage = {"hang_up_seconds": self._profile.step_seconds}
        return replace(self._wish(names, prompt, tokens), timing=stage)

    def _document(self, length: int) -> Prompt:
        return document(self._rng, self._profile, length)

    def _wish(self, names: frozenset[str], prompt: Prompt, max_tokens: int) -> _Wish:
        route, body = build(names, Sketch(self._rng, self._profile, prompt, max_tokens))
        each = prompt.length + 4 + (self._profile.chat_tokens if "chat" in names else 0)
        sequences = body.get("n", 1) * (2 if "several prompts" in names else 1)
        return _Wish(names, route, body, sequences, each * sequences, {})

    def _round(
        self, name: str, wishes: list[_Wish], width: int, *, calm: bool = False
    ) -> TrafficRound:
        """At most `width` are in flight. In a calm round none is ever split or preempted."""
        profile, ids = self._profile, [next(self._ids) for _ in wishes]
        requests = []
        for place, wish in enumerate(wishes):
            beside = wishes[place : place + width]
            while calm and len(beside) > 1 and not _fit_at_once(beside, profile):
                beside.pop()
            is_trickle = 3 < width < len(wishes) and place and self._rng.random() < 0.4
            steps = self._rng.uniform(0, 4) if is_trickle or width == 3 else 0
            requests.append(
                Request(
                    id=ids[place],
                    route=wish.route,
                    body=wish.body,
                    start=ids[place],
                    end=ids[place] + len(beside),
                    delay_seconds=round(steps * profile.step_seconds, 3),
                    **wish.timing,
                )
            )
        options = {number: wish.options for number, wish in zip(ids, wishes, strict=True)}
        trace = Trace(requests=requests, seed=self._seed, end_token=profile.end_token)
        return TrafficRound(name, trace, options)


def _fit_at_once(wishes: list[_Wish], profile: Profile) -> bool:
    return sum(wish.tokens for wish in wishes) < profile.chunk_tokens
