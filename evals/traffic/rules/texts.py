"""Rules on an answer's text: it is what its tokens spell, it stops, and it fits its grammar."""

import json
import re
from collections.abc import Iterator
from typing import Any

from evals.traffic.rules.answers import Exchange, Output
from evals.traffic.rules.witness import Breach, Witness

_BROKEN = "\ufffd"  # stands for a part of a character, which a server may hold back
_MARKUP = re.compile(r"<[^<>\s]{1,60}>|\[/?[A-Z_]{2,30}\]")  # how special tokens look
_LEAD_TOKENS = 6  # some tokenizers spell a token otherwise at the start of a text
_JSON_TYPES: dict[str, type] = {"object": dict, "string": str, "integer": int, "boolean": bool}


def text_is_its_tokens(exchange: Exchange, witness: Witness) -> Iterator[Breach]:
    for output, prompt, generated in exchange.with_ids():
        if output.reasoned or not generated:
            continue
        shown = _shown(exchange, output, generated)
        whole = _spelled(exchange, witness, prompt, shown)
        text, is_split = _whole(output.text), witness.text_of(prompt).endswith(_BROKEN)
        if exchange.echoes and text != whole:
            text = text.removeprefix(_whole(witness.text_of(prompt)))
        is_cut = output.finish_reason == "stop" and any(s in whole for s in _stops(exchange))
        if is_split:
            # The answer may complete the character, and so be one longer.
            if len(text) > len(whole) + 1:
                symptom = "the text repeats a prompt that ends inside a character"
                yield Breach(symptom, f"{output.text!r} for {whole!r}", whole)
        elif text != whole and not (
            whole.startswith(text)
            and (is_cut or text == _settled(exchange, witness, prompt, shown))
        ):
            which = "a stream's text" if exchange.body.get("stream") else "the text"
            yield Breach(f"{which} is not what its tokens spell", f"{text!r} for {whole!r}", whole)


def a_stop_stops(exchange: Exchange, witness: Witness) -> Iterator[Breach]:
    keeps = exchange.option("include_stop_str_in_output", False)
    if not (keeps or exchange.echoes or exchange.option("min_tokens", 0)):
        for output in _clean_outputs(exchange, witness):
            if found := [stop for stop in _stops(exchange) if stop in output.text]:
                yield Breach("the text holds a stop string", f"{found[0]!r} in {output.text!r}")
                return
    for output, prompt, generated in exchange.with_ids():
        if generated and not output.reasoned and not witness.text_of(prompt).endswith(_BROKEN):
            yield from _stops_in_time(exchange, witness, output, prompt, generated)


def text_fits_its_grammar(exchange: Exchange, witness: Witness) -> Iterator[Breach]:
    grammar = exchange.option("structured_outputs", {})
    form = exchange.option("response_format", {})
    schema = grammar.get("json") or form.get("json_schema", {}).get("schema")
    schema = {"type": "object"} if form.get("type") == "json_object" else schema
    for output in _clean_outputs(exchange, witness):
        if exchange.echoes and not exchange.body.get("return_token_ids"):
            continue
        may_go_on = output.tokens is None or witness.end_token in (None, *output.tokens)
        if exchange.body.get("ignore_eos") and may_go_on:
            continue  # past its grammar's end
        text = _MARKUP.sub("", output.text)
        # A stop string, a stop token or max_tokens may cut it short.
        is_whole = output.finish_reason == "stop" and output.stop_reason is None
        is_whole &= not _stops(exchange) or output.tokens is not None
        if "choice" in grammar:
            choices = grammar["choice"]
            fits = text in choices if is_whole else any(c.startswith(text) for c in choices)
        elif "regex" in grammar:
            fits = not is_whole or bool(re.fullmatch(grammar["regex"], text))
        elif schema and schema.get("type") == "object":
            fits = _is_json(output.text, schema) if is_whole else text.lstrip()[:1] in "{["
        else:
            fits = True
        if not fits:
            yield Breach("the text does not fit its grammar", f"it is {output.text!r}")


def _stops_in_time(
    exchange: Exchange, witness: Witness, output: Output, prompt: list[int], generated: list[int]
) -> Iterator[Breach]:
    enders = set(exchange.option("stop_token_ids", ()))
    if not exchange.body.get("ignore_eos") and witness.end_token is not None:
        enders.add(witness.end_token)
    least = exchange.option("min_tokens", 0)
    ending = f'{generated} with finish reason "{output.finish_reason}"'
    if enders & set(generated[least:-1]):
        yield Breach("an answer goes on after a stop token", ending)
        return
    shown = _shown(exchange, output, generated)
    whole = _spelled(exchange, witness, prompt, shown, keep_broken=True)
    early = len(_spelled(exchange, witness, prompt, shown[:least], True).rstrip(_BROKEN))
    matches = [
        (start + len(stop), start)
        for stop in _stops(exchange)
        if (start := whole.find(stop, max(early - len(stop) + 1, 0))) >= 0
    ]
    if matches:
        yield from _cut_at_stop(exchange, witness, output, (prompt, generated), whole, matches)
    elif generated[-1] in enders:
        if output.finish_reason != "stop" and len(generated) > least:
            yield Breach("a stop token is not reported as a stop", ending)
    elif output.finish_reason == "stop" and not exchange.has_grammar:
        is_end = not exchange.body.get("ignore_eos") and witness.is_end(generated[-1])
        if not is_end:
            yield Breach("an answer stops for no reason", f"{ending}, which spell {whole!r}")


def _cut_at_stop(
    exchange: Exchange,
    witness: Witness,
    output: Output,
    tokens: tuple[list[int], list[int]],
    whole: str,
    matches: list[tuple[int, int]],
) -> Iterator[Breach]:
    before_last = _spelled(exchange, witness, tokens[0], tokens[1][:-1], keep_broken=True)
    detail = f"{output.text!r} of {whole!r}, to stop at {_stops(exchange)}"
    # A server may hold back text that ends in a part of a character, and see the stop late.
    if min(matches)[0] <= len(before_last) and not before_last.endswith(_BROKEN):
        yield Breach("an answer goes on after a stop string", detail, whole)
    elif whole.endswith(_BROKEN):
        return
    elif output.finish_reason != "stop":
        yield Breach("a stop string is not reported as a stop", detail, whole)
    else:
        # Within one token, the match that ends first and the one that starts first are both fair.
        fair = (min(matches), min(matches, key=lambda match: match[1]))
        keeps = exchange.option("include_stop_str_in_output", False)
        cuts = [_whole(whole[: end if keeps else start]) for end, start in fair]
        if _whole(output.text) not in cuts:
            yield Breach("the text is not cut at its stop string", detail, cuts[0])


def _clean_outputs(exchange: Exchange, witness: Witness) -> list[Output]:
    """After a prompt that ends inside a character, where the answer's text begins is unclear."""
    return [o for o in exchange.outputs if not witness.text_of(o.prompt or []).endswith(_BROKEN)]


def _stops(exchange: Exchange) -> list[str]:
    stops = exchange.option("stop", [])
    return [stops] if isinstance(stops, str) else list(stops)


def _shown(exchange: Exchange, output: Output, generated: list[int]) -> list[int]:
    """The tokens that the text is made of: a stop token is left out, unless it is asked for."""
    by_token = output.finish_reason == "stop" and not isinstance(output.stop_reason, str)
    is_hidden = by_token and not exchange.option("include_stop_str_in_output", False)
    return generated[:-1] if is_hidden else generated


def _spelled(
    exchange: Exchange,
    witness: Witness,
    prompt: list[int],
    tokens: list[int],
    keep_broken: bool = False,
) -> str:
    lead = prompt[-_LEAD_TOKENS:]
    text = witness.text_of(lead + tokens)
    if exchange.option("skip_special_tokens", True):
        marked = {t for piece in _MARKUP.findall(text) for t in witness.tokens_of(piece)[-1:]}
        special = {token for token in marked & set(tokens) if witness.is_special(token)}
        text = witness.text_of(lead + [token for token in tokens if token not in special])
    text = text[len(witness.text_of(lead)) :]
    return text if keep_broken else _whole(text)


def _settled(exchange: Exchange, witness: Witness, prompt: list[int], tokens: list[int]) -> str:
    """The text without the last tokens that end inside a character, which a server holds back."""
    while (text := _spelled(exchange, witness, prompt, tokens, True)).endswith(_BROKEN):
        tokens = tokens[:-1]
    return _whole(text)


def _whole(text: str) -> str:
    return text.replace(_BROKEN, "")


def _is_json(text: str, schema: dict[str, Any]) -> bool:
    try:
        value, end = json.JSONDecoder(strict=False).raw_decode(text.lstrip())
    except ValueError:
        return False
    return not _MARKUP.sub("", text.lstrip()[end:]).strip() and _fits(value, schema)


def _fits(value: Any, schema: dict[str, Any]) -> bool:
    if not isinstance(value, _JSON_TYPES.get(schema.get("type", ""), object)):
        return False
    if "enum" in schema and value not in schema["enum"]:
        return False
    fields = schema.get("properties", {})
    given = value if isinstance(value, dict) else {}
    return set(schema.get("required", ())) <= given.keys() and all(
        _fits(given[name], inner) for name, inner in fields.items() if name in given
    )
