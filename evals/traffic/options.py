"""The options that requests combine: one row each, with values that bite on the prompt at hand."""

import functools
import random
from collections.abc import Callable, Collection
from dataclasses import dataclass

from evals.traffic.dialect import NEUTRAL_FILTERS, NEUTRAL_SAMPLING
from evals.traffic.material import SPLIT_CHARACTER, Profile, Prompt
from evals.traffic.rules.answers import CHAT, COMPLETIONS, Body

ANY_IDS = range(300, 3000)  # ordinary tokens in any vocabulary
_SCHEMA = {
    "type": "object",
    "properties": {"ok": {"type": "boolean"}},
    "required": ["ok"],
    "additionalProperties": False,
}
_GRAMMARS = ({"choice": ["yes", "no", "not sure yet"]}, {"regex": "[0-9]{2}-[a-c]{1,3}"})


@dataclass
class Sketch:
    """A request in the making."""

    rng: random.Random
    profile: Profile
    prompt: Prompt
    max_tokens: int

    def one_of(self, *values: object) -> object:
        return self.rng.choice(values)

    def likely(self, count: int) -> list[int]:
        """Tokens that the answer would probably hold."""
        pool = list(dict.fromkeys(self.prompt.likely_ids[:6] or self.rng.sample(ANY_IDS, 8)))
        return self.rng.sample(pool, min(count, len(pool)))

    def stops(self) -> list[str]:
        """Pieces of the likely text, cut without regard to where its tokens end."""
        text, stops = self.prompt.likely_text, []
        for _ in range(self.rng.randint(1, 3)):
            start = self.rng.randrange(min(2, len(text) - 2), min(len(text) - 1, 12))
            stops.append(text[start : start + self.rng.randint(2, 9)])
        common = self.rng.choice((" the ", "e ", "s", "\n\nQuestion:", " a"))
        return list(dict.fromkeys([*stops, common]))

    def biases(self) -> dict[str, float]:
        values = self.rng.choice(((-100, -4, 3), (6, 9, -7), (-100, -100, 2), (40, 41, 42)))
        return {str(token): bias for token, bias in zip(self.likely(3), values, strict=False)}

    def allowed(self) -> list[int]:
        others = [*self.prompt.ids[-3:], *self.rng.sample(ANY_IDS, 4)]
        return sorted({*self.likely(self.rng.randint(2, 6)), *others})

    def bad_words(self) -> list[str]:
        words = self.prompt.likely_text.split()
        place = self.rng.randrange(2)
        return [self.rng.choice((words[place], " ".join(words[place : place + 2]))), "the"]


@dataclass(frozen=True)
class RequestOption:
    name: str
    values: Callable[[Sketch], Body]
    needs: tuple[str, ...] = ()
    group: str = ""  # a request has at most one option of a group
    clashes: tuple[str, ...] = ()  # together they would be invalid, or mean nothing
    is_openai: bool = False  # any server may be sent it
    needs_end_token: bool = False


def _split(sketch: Sketch) -> Body:
    return {"prompt": sketch.prompt.ids + sketch.profile.tokens[SPLIT_CHARACTER][:-1]}


def _several(sketch: Sketch) -> Body:
    whole = sketch.prompt.ids or sketch.prompt.text
    return {"prompt": [whole, whole[: len(whole) // 2 + 1]]}


def _chat(sketch: Sketch) -> Body:
    return {"messages": [{"role": "user", "content": f"Go on:{sketch.prompt.text}"}]}


def _json(sketch: Sketch) -> Body:
    schema = {"type": "json_schema", "json_schema": {"name": "verdict", "schema": _SCHEMA}}
    return {"response_format": sketch.one_of(schema, schema, {"type": "json_object"})}


def _chosen(sketch: Sketch) -> Body:
    tokens = sketch.likely(3)
    return {"logprob_token_ids": tokens, "logprobs": len(tokens)}


def _flag(name: str, value: object = True) -> Callable[[Sketch], Body]:
    return lambda sketch: {name: value}


def _any_of(name: str, *values: object) -> Callable[[Sketch], Body]:
    return lambda sketch: {name: sketch.one_of(*values)}


_SAMPLED, _STREAM, _LOGPROBS = ("sampled",), ("stream",), ("logprobs",)
_Row = RequestOption
# fmt: off
OPTIONS = {option.name: option for option in (
    _Row("chat", _chat, group="prompt", clashes=("echo",), is_openai=True),
    _Row("text prompt", lambda s: {"prompt": s.prompt.text}, group="prompt", is_openai=True),
    _Row("several prompts", _several, group="prompt", is_openai=True),
    _Row("half a character", _split, group="prompt", clashes=("no token ids", "truncate")),
    _Row("truncate", lambda s: {"truncate_prompt_tokens": max(s.prompt.length - 2, 1),
                                "truncation_side": s.one_of("left", "left", "right")}),
    _Row("cache_salt", _any_of("cache_salt", "one", "two")),
    _Row("stream", _flag("stream"), clashes=("prompt_logprobs",), is_openai=True),
    _Row("stream usage", _flag("stream_options", {"include_usage": True}), _STREAM, is_openai=True),
    _Row("stream_interval", _any_of("stream_interval", 2, 3, 5), _STREAM),
    _Row("greedy", _flag("temperature", 0), group="mode", is_openai=True),
    _Row("sampled", _any_of("temperature", 0.2, 0.5, 0.8, 1, 1, 1.5), group="mode", is_openai=True),
    _Row("seed", lambda s: {"seed": s.one_of(0, s.rng.getrandbits(16), s.rng.getrandbits(31)),
                            "temperature": s.one_of(0.9, 1, 1.5)}, _SAMPLED, is_openai=True),
    _Row("top_k", lambda s: {"top_k": s.one_of(1, 2, 3, 8), "temperature": s.one_of(1, 2)},
         _SAMPLED),
    _Row("top_p", lambda s: {"top_p": s.one_of(0.05, 0.3, 0.6), "temperature": s.one_of(0.8, 1)},
         _SAMPLED, is_openai=True),
    _Row("min_p", _any_of("min_p", 0.1, 0.4, 0.9), _SAMPLED),
    _Row("n", _any_of("n", 2, 2, 3), _SAMPLED, is_openai=True),
    _Row("presence_penalty", _any_of("presence_penalty", 2, 2, 1.2, -2), is_openai=True),
    _Row("frequency_penalty", _any_of("frequency_penalty", 2, 2, 0.9, -1.5), is_openai=True),
    _Row("repetition_penalty", _any_of("repetition_penalty", 1.3, 2, 2, 0.7)),
    _Row("logit_bias", lambda s: {"logit_bias": s.biases()}, group="bias", is_openai=True),
    _Row("bias to end", lambda s: {"logit_bias": {str(s.profile.end_token): s.one_of(12, 100)}},
         group="bias", needs_end_token=True),
    _Row("allowed_token_ids", lambda s: {"allowed_token_ids": s.allowed()}, group="mask"),
    _Row("only the end allowed", lambda s: {"allowed_token_ids": [s.profile.end_token]},
         group="mask", needs_end_token=True),
    _Row("structured_outputs", _any_of("structured_outputs", *_GRAMMARS), group="mask"),
    _Row("response_format", _json, group="mask", is_openai=True),
    _Row("bad_words", lambda s: {"bad_words": s.bad_words()}),
    _Row("stop", lambda s: {"stop": s.stops()}, is_openai=True),
    _Row("stop_token_ids", lambda s: {"stop_token_ids": s.likely(2)}),
    _Row("keep the stop", _flag("include_stop_str_in_output")),
    _Row("min_tokens", lambda s: {"min_tokens": min(s.rng.choice((2, 3, 5, 99)), s.max_tokens)}),
    _Row("ignore_eos", _flag("ignore_eos")),
    _Row("special tokens", _flag("skip_special_tokens", False)),
    _Row("echo", _flag("echo"), is_openai=True),
    _Row("echo alone", _flag("max_tokens", 0), ("echo",), is_openai=True,
         clashes=("min_tokens", "logprob_token_ids")),
    _Row("logprobs", _any_of("logprobs", 0, 1, 2, 5, 5), is_openai=True),
    _Row("prompt_logprobs", _any_of("prompt_logprobs", 0, 1, 3)),
    _Row("logprob_token_ids", _chosen, _LOGPROBS),
    _Row("tokens as ids", _flag("return_tokens_as_token_ids"), _LOGPROBS),
    _Row("no token ids", _flag("return_token_ids", None)),
)}
# fmt: on


def options_for(profile: Profile) -> list[str]:
    """Those that this server is sent."""
    fit = {
        name
        for name, option in OPTIONS.items()
        if name not in profile.left_out and (option.is_openai or profile.is_vllm)
        if profile.end_token is not None or not option.needs_end_token
    }
    if len(profile.tokens.get(SPLIT_CHARACTER, ())) < 2:
        fit.discard("half a character")
    return [name for name in OPTIONS if with_needs([name]) <= fit]


def with_needs(names: Collection[str]) -> frozenset[str]:
    return frozenset(names).union(*(OPTIONS[name].needs for name in names))


def go_together(names: Collection[str]) -> bool:
    together = with_needs(names)
    return all(_clashes_of(name).isdisjoint(together) for name in together)


@functools.cache
def _clashes_of(name: str) -> frozenset[str]:
    group = OPTIONS[name].group
    rivals = {other for other, option in OPTIONS.items() if group and option.group == group}
    return frozenset(rivals - {name}).union(OPTIONS[name].clashes)


def build(names: Collection[str], sketch: Sketch) -> tuple[str, Body]:
    """The route and the body of a request with these options."""
    prompt, profile = sketch.prompt, sketch.profile
    body: Body = {"prompt": prompt.ids or prompt.text, "max_tokens": sketch.max_tokens}
    body["temperature"] = 0
    if profile.is_vllm:
        body |= NEUTRAL_SAMPLING | (NEUTRAL_FILTERS if "sampled" in names else {})
        body["return_token_ids"] = True
    for name, option in OPTIONS.items():
        body |= option.values(sketch) if name in names else {}
    if "messages" in body:
        del body["prompt"]
        if "logprobs" in body:
            body |= {"top_logprobs": body["logprobs"], "logprobs": True}
    route = CHAT if "messages" in body else COMPLETIONS
    return route, {name: value for name, value in body.items() if value is not None}
