"""Make single requests, and place them in a round."""

import itertools
import math
import random
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from evals.traffic.dialect import CONTEXT_TOKENS
from evals.traffic.material import Profile, Prompt, document, short_prompt
from evals.traffic.options import OPTIONS, Sketch, build, options_for, with_needs
from evals.traffic.pairs import PairCover
from evals.traffic.rules.answers import Body
from evals.traffic.trace import Request, Trace

LONGEST_TOKENS = 4096  # of a prompt with its answer, unless more is asked for
_BOUNDARY_TOKENS = 128  # a multiple of every usual block, and half a chunk
_ABANDONED_TOKENS = 600  # long enough to be seen, if the engine does not let go
SCORED = ("logprobs",)
# A seeded request whose prefill is split kills some engines, so only `risky_rounds` has one.
SEED = frozenset({"seed"})
# Of the other options, it alone changes how the whole batch is scored.
CHOSEN = frozenset({"logprob_token_ids"})
# With a long prompt, these would multiply the work, or throw the prompt or its ids away.
_NOT_WHEN_LONG = (
    {name for name, option in OPTIONS.items() if option.group in ("prompt", "mask", "bias")}
    | {"truncate", "n", "echo alone", "no token ids", "cache_salt"}
    | SEED
    | CHOSEN
)
ENDERS = {"stop", "stop_token_ids"}
# These leave little of an answer for other options to act on, or for a rule to judge.
DULLING = {"echo alone", "only the end allowed", "bias to end", "half a character"}
DULLING |= {"structured_outputs", "response_format", "no token ids"}
# These change how an answer is reported, and not which tokens are in it.
_NEUTRAL = {"stream", "stream usage", "stream_interval", "logprobs", "tokens as ids", "echo"}
_NEUTRAL |= {"prompt_logprobs", "text prompt", "cache_salt", "special tokens", "keep the stop"}
_OPEN_ENDED = {"sampled", "presence_penalty", "frequency_penalty", "repetition_penalty"}


@dataclass(frozen=True)
class TrafficRound:
    name: str
    trace: Trace
    options: dict[int, frozenset[str]]  # by request id


@dataclass(frozen=True)
class Wish:
    """A request without its place in the round."""

    options: frozenset[str]
    route: str
    body: Body
    sequences: int
    tokens: int  # of all their prompts
    timing: dict[str, Any]


class Composer:
    """It draws from one seeded stream, and remembers which pairs of options have yet to meet."""

    def __init__(self, profile: Profile, seed: int, longest: int = LONGEST_TOKENS) -> None:
        self.profile, self._seed = profile, seed
        self.rng = random.Random(seed)
        self.names = options_for(profile)
        self.cover = PairCover(self.names, self.rng)
        self._ids = itertools.count(1)
        self.longest = min(profile.context_tokens or CONTEXT_TOKENS // 2, longest)
        block = profile.block_tokens
        self.boundary = min(math.ceil(_BOUNDARY_TOKENS / block) * block, self.longest // 3)

    def mixed(
        self, size: int, most: int, given: Collection[str] = (), banned: Collection[str] = ()
    ) -> Wish:
        names = self.cover.choose(size, [*given, *self.scored()], banned)
        return self.short(names, self.rng.randint(most // 2 + 1, most))

    def showcase(self, given: Collection[str], max_tokens: int) -> Wish:
        """A request in which nothing keeps these options from showing what they do."""
        given = with_needs([name for name in given if name in self.names])
        banned = set(self.names) - _NEUTRAL - given
        return self.short(self.cover.choose(len(given) + 3, given, banned), max_tokens)

    def scored(self) -> tuple[str, ...]:
        return SCORED if self.rng.random() < 0.6 else ()

    def short(self, names: frozenset[str], max_tokens: int) -> Wish:
        open_ended = not names & ENDERS and bool(names & _OPEN_ENDED)
        is_cut = bool(names & {"truncate", "several prompts"})
        prompt = short_prompt(self.rng, self.profile, open_ended=open_ended, is_cut=is_cut)
        return self.wish(names, prompt, max_tokens)

    def lengthy(self, prompt: Prompt, max_tokens: int, given: Collection[str] = ()) -> Wish:
        """It runs to its end, and is scored."""
        banned = (_NOT_WHEN_LONG | ENDERS) - set(given)
        if prompt.length > 3 * self.boundary or self.rng.random() < 0.6:
            banned |= {"echo", "prompt_logprobs"}  # they pass over the prefix cache
        names = self.cover.choose(5, [*SCORED, "tokens as ids", "ignore_eos", *given], banned)
        wish = self.wish(names, prompt, max_tokens)
        return replace(wish, body=wish.body | ({"logprobs": 5} if "logprobs" in names else {}))

    def one_token(self, prompt: Prompt) -> Wish:
        """Nearly free: the cache holds most of it, and a longer text's scoring covers it."""
        wish = self.wish(self.cover.choose(0, [*SCORED, "tokens as ids"]), prompt, 1)
        return replace(wish, body=wish.body | ({"logprobs": 5} if "logprobs" in wish.body else {}))

    def abandoned(self, prompt: Prompt, **stage: Any) -> Wish:
        given = ["ignore_eos", *(["stream"] if "hang_up_chunks" in stage else [])]
        banned = (_NOT_WHEN_LONG - {"n", "logit_bias", "allowed_token_ids"}) | ENDERS
        banned |= {"n", "echo", "prompt_logprobs"} if prompt.length > 64 else set()
        # No rule sees its answer, so its pairs stay open.
        names = PairCover(self.names, self.rng).choose(5, given, banned)
        tokens = min(_ABANDONED_TOKENS, self.longest - prompt.length)
        if "hang_up_chunks" in stage and "stream" not in names:
            stage = {"hang_up_seconds": self.profile.step_seconds}
        return replace(self.wish(names, prompt, tokens), timing=stage)

    def document(self, length: int) -> Prompt:
        return document(self.rng, self.profile, length)

    def wish(self, names: frozenset[str], prompt: Prompt, max_tokens: int) -> Wish:
        route, body = build(names, Sketch(self.rng, self.profile, prompt, max_tokens))
        each = prompt.length + 4 + (self.profile.chat_tokens if "chat" in names else 0)
        sequences = body.get("n", 1) * (2 if "several prompts" in names else 1)
        return Wish(names, route, body, sequences, each * sequences, {})

    def arrange(
        self, name: str, wishes: list[Wish], width: int, *, calm: bool = False
    ) -> TrafficRound:
        """At most `width` are in flight. In a calm round none is ever split or preempted."""
        profile, ids = self.profile, [next(self._ids) for _ in wishes]
        requests = []
        for place, wish in enumerate(wishes):
            beside = wishes[place : place + width]
            while calm and len(beside) > 1 and not _fit_at_once(beside, profile):
                beside.pop()
            is_trickle = 3 < width < len(wishes) - 1 and place and self.rng.random() < 0.4
            steps = self.rng.uniform(0, 4) if is_trickle or width == 3 else 0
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


def _fit_at_once(wishes: list[Wish], profile: Profile) -> bool:
    return sum(wish.tokens for wish in wishes) < profile.chunk_tokens
