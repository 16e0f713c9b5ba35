"""A tiny language model behind vLLM's routes, as its source has them, with faults to switch on.

`python toy_engine.py PORT [FAULT...]` serves it; `serving()` does so within a test.
"""

import contextlib
import functools
import json
import os
import re
import socketserver
import sys
import threading
import time
import zlib
from http.server import BaseHTTPRequestHandler

import numpy as np

VOCABULARY, END, CONTEXT = 3000, 2, 512
_BYTES = 10  # the id of the byte 0
_TABLE = np.random.default_rng(0).normal(10, 2.5, (97, VOCABULARY))
_TABLE[:, : _BYTES + 256] -= 30  # it speaks in words
_PIECES = [b"<|pad|>", b"<|start|>", b"<|end|>", *[b"?"] * 7, *(bytes([n]) for n in range(256))]
_PIECES += [f" w{number}".encode() for number in range(len(_PIECES), VOCABULARY)]
_IDS = {piece: token for token, piece in enumerate(_PIECES)}


def tokenize(text):
    tokens = []
    for piece in re.findall(r"<\|\w+\|>| [A-Za-z]+\d*|.", text, re.DOTALL):
        if piece.encode() in _IDS:
            tokens.append(_IDS[piece.encode()])
        elif piece.isascii():
            tokens.append(300 + zlib.crc32(piece.encode()) % 2700)
        else:
            tokens += [_BYTES + byte for byte in piece.encode()]
    return tokens


def spell(tokens, special=True):
    return b"".join(_PIECES[t] for t in tokens if special or t > END).decode(errors="replace")


@functools.cache
def _distribution(row, sharpness, grid):
    logits = _TABLE[row] * sharpness
    logits = np.round(logits / grid) * grid if grid else logits
    logprobs = logits - np.logaddexp.reduce(logits)
    return logits, logprobs, np.argsort(-logprobs)[:20].tolist()


class ToyEngine:
    def __init__(self, *faults):
        self.faults = set(faults)
        self.running, self.leaked, self.bodies = [], 0, []
        self.is_dead, self.step_seconds = False, 0

    def next_after(self, tokens, decoding=False):
        sharpness = 1.05 if decoding and "decode-scale" in self.faults else 1
        sharpness *= 1.05 if "wrong-kernel" in self.faults else 1
        sharpness *= 6 if len(tokens) > 300 and "late-garbage" in self.faults else 1
        row = sum(tokens[-2:]) % len(_TABLE)
        return _distribution(row, sharpness, 0.125 if "16-bit" in self.faults else 0)

    def scores(self, tokens, place, count, chosen=None, decoding=False):
        _, logprobs, best = self.next_after(tokens[max(place - 301, 0) : place], decoding)
        return {t: float(logprobs[t]) for t in [tokens[place], *(chosen or best[:count])]}

    def pick(self, body, prompt, said, forced, rng):
        logits = self.next_after(prompt + said, bool(said))[0].copy()
        if forced:
            return forced[min(len(said), len(forced) - 1)]
        if allowed := body.get("allowed_token_ids"):
            logits[np.setdiff1d(np.arange(VOCABULARY), allowed)] = -np.inf
        for word in body.get("bad_words", ()):
            bare, spaced = tokenize(word), tokenize(f" {word}")
            for *lead, last in [bare, spaced] if len(bare) == len(spaced) else [bare]:
                logits[last] -= np.inf if not lead or said[-len(lead) :] == lead else 0
        if len(said) < body.get("min_tokens", 0) and "early-stop" not in self.faults:
            logits[[END, *body.get("stop_token_ids", ())]] = -np.inf
        for token, bias in body.get("logit_bias", {}).items():
            is_lost = "crowded-bias" in self.faults and len(self.running) > 1
            logits[int(token)] += 0 if is_lost or "no-bias" in self.faults else bias
        penalty, seen = body.get("repetition_penalty", 1), list({*prompt, *said})
        if not ("crowded-penalty" in self.faults and len(self.running) > 1):
            logits[seen] *= np.where(logits[seen] > 0, 1 / penalty, penalty)
        counts = np.bincount(np.array(said, int), minlength=VOCABULARY)
        if "no-penalty" not in self.faults:
            logits -= body.get("frequency_penalty", 0) * counts
            logits -= body.get("presence_penalty", 0) * (counts > 0)
        if not body.get("temperature", 1) or np.isneginf(logits).all():
            return int(logits.argmax())
        logits /= 40 if "hot" in self.faults else body.get("temperature", 1)
        odds = np.exp(logits - logits.max())
        odds[odds < body.get("min_p", 0)] = 0
        order = np.argsort(-odds)
        if body.get("top_k") and "no-top-k" not in self.faults:
            odds[order[body["top_k"] :]] = 0
        odds[order[1:][np.cumsum(odds[order])[:-1] >= body.get("top_p", 1) * odds.sum()]] = 0
        return int((odds / rng.exponential(size=VOCABULARY)).argmax())

    def generate(self, body, prompt, index):
        """The tokens, the text, and the reasons to finish and to stop."""
        is_crowded = "crowded-seed" in self.faults and len(self.running) > 1
        seed = None if is_crowded or "no-seed" in self.faults else body.get("seed")
        rng = np.random.default_rng(None if seed is None else seed + index)
        grammar = body.get("structured_outputs", {"json": 1} if "response_format" in body else {})
        fit = grammar and grammar.get("choice", ['{"ok":true}' if "json" in grammar else "12-a"])[0]
        forced = fit and [*tokenize("no way" if "no-grammar" in self.faults else fit), END]
        special, keep = not body.get("skip_special_tokens", True), "include_stop_str_in_output"
        said, least = [], body.get("min_tokens", 0)
        while len(said) < (body["max_tokens"] or 1):
            said.append(self.pick(body, prompt, said, forced, rng))
            by_id = said[-1] in body.get("stop_token_ids", ())
            ends = by_id or (said[-1] == END and not body.get("ignore_eos"))
            text = spell(said[:-1] if ends and not body.get(keep) else said, special)
            early = len(spell(said[:least], special))
            for end, start, stop in sorted(
                (at + len(stop), at, stop)
                for stop in ([] if "no-stop" in self.faults else body.get("stop", ()))
                if (at := text.find(stop, max(early - len(stop) + 1, 0))) >= 0
            ):
                return said, text[: end if body.get(keep) else start], "stop", stop
            if ends:
                return said, text, "stop", said[-1] if by_id else None
        return said, text, "length", None

    def choice(self, body, prompt, index, is_chat):
        said, text, finish, reason = self.generate(body, prompt, index)
        tokens, only_echo = prompt + said, body["max_tokens"] == 0
        if body.get("stream") and "drops-characters" in self.faults:
            text = text[:-1]
        if body.get("echo"):
            echo = "" if body.get("return_token_ids") else body["echoed"][index // body.get("n", 1)]
            text = echo + ("" if only_echo else text)
        choice = {"index": index, "finish_reason": finish, "stop_reason": reason}
        choice |= (
            {"delta" if body.get("stream") else "message": {"content": text}} if is_chat else {}
        )
        choice |= {} if is_chat else {"text": text}
        if body.get("return_token_ids"):
            choice |= {"token_ids": said, "prompt_token_ids": prompt}
        if (count := body.get("prompt_logprobs")) is not None:
            choice["prompt_logprobs"] = [None] + [
                {t: {"logprob": v, "decoded_token": spell([t])} for t, v in top.items()}
                for top in (self.scores(prompt, at, count) for at in range(1, len(prompt)))
            ]
        count = body.get("top_logprobs") if is_chat else body.get("logprobs")
        if count is not None and "no-logprobs" not in self.faults:
            places = range(0 if body.get("echo") else len(prompt), len(tokens) - only_echo)
            choice["logprobs"] = self.logprobs(body, tokens, places, len(prompt), count, is_chat)
        return choice, len(said)

    def logprobs(self, body, tokens, places, first, count, is_chat):
        def name(token):
            return f"token_id:{token}" if body.get("return_tokens_as_token_ids") else spell([token])

        count = min(count, 1) if "few-alternatives" in self.faults else count
        names, tops = [name(tokens[at]) for at in places], []
        for at in places:
            chosen = body.get("logprob_token_ids") if at >= first else None
            top = self.scores(tokens, at, count, chosen, at > first) if at else {}
            tops.append({name(t): np.nan if "nan" in self.faults else v for t, v in top.items()})
        own = [
            self.scores(tokens, at, 0, None, at > first)[tokens[at]] if at else None
            for at in places
        ]
        if is_chat:
            others = [[{"token": t, "logprob": v} for t, v in top.items()] for top in tops]
            keys, rows = ("token", "logprob", "top_logprobs"), zip(names, own, others, strict=True)
            return {"content": [dict(zip(keys, row, strict=True)) for row in rows]}
        shift = bool(body.get("stream")) and "stream-offsets" in self.faults
        offsets = [shift + len("".join(names[:at])) for at in range(len(names))]
        return {
            "tokens": names,
            "token_logprobs": own,
            "top_logprobs": tops,
            "text_offset": offsets,
        }

    def answer(self, route, body):
        """The status and the answer."""
        if route == "/tokenize":
            return 200, {"tokens": tokenize(body["prompt"])}
        if route == "/detokenize":
            return 200, {"prompt": spell(body["tokens"])}
        is_chat = "chat" in route
        given = f"<|start|>{body['messages'][0]['content']}\n" if is_chat else body["prompt"]
        given = [given] if isinstance(given, str) or isinstance(given[0], int) else given
        prompts = [tokenize(each) if isinstance(each, str) else each for each in given]
        if limit := body.get("truncate_prompt_tokens"):
            prompts = [
                p[-limit:] if body["truncation_side"] == "left" else p[:limit] for p in prompts
            ]
        if refused := next((n for n in body if f"refuses-{n}" in self.faults), None):
            return 400, {"error": {"message": f"{refused} is not supported"}}
        if len(prompts[0]) + body["max_tokens"] > CONTEXT:
            return 400, {"error": {"message": "This model's maximum context length is 512 tokens"}}
        self.is_dead |= (
            "split-seed-kills" in self.faults and "seed" in body and len(prompts[0]) > 256
        )
        self.is_dead |= "penalty-kills" in self.faults and "frequency_penalty" in body
        is_clash = "clash-500" in self.faults and {"min_tokens", "stop"} <= body.keys()
        if self.is_dead or is_clash or (is_chat and "chat-500" in self.faults):
            return 500, {"error": {"message": "EngineCore encountered an issue."}}
        body["echoed"] = [each if isinstance(each, str) else spell(each) for each in given]
        sequences = [prompt for prompt in prompts for _ in range(body.get("n", 1))]
        made = [self.choice(body, prompt, at, is_chat) for at, prompt in enumerate(sequences)]
        usage = {"prompt_tokens": sum(map(len, prompts))}
        usage["completion_tokens"] = sum(n for _, n in made) + ("miscounts" in self.faults)
        usage["total_tokens"] = sum(usage.values())
        return 200, {"choices": [choice for choice, _ in made], "usage": usage}

    def page(self, route):
        if route == "/metrics" and "other-engine" not in self.faults:
            return f'vllm:kv_cache_usage_perc{{engine="0"}} {self.leaked / 100}\n'
        owner = "someone" if "other-engine" in self.faults else "vllm"
        return json.dumps({"data": [{"id": "toy", "owned_by": owner, "max_model_len": CONTEXT}]})


class _ToyHandler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _send(self, status, text):
        with contextlib.suppress(OSError):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(text.encode())

    def _trickle(self, body):
        with contextlib.suppress(OSError):
            if body.get("stream"):
                self._send(200, 'data: {"choices": [{"index": 0, "text": "a"}]}\n\n' * 8)
            self.rfile.read(1)  # until the client has left

    def do_GET(self):
        self._send(200, self.server.engine.page(self.path))

    def do_POST(self):
        engine = self.server.engine
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        engine.bodies.append(dict(body))
        engine.running.append(self)
        if body.get("max_tokens", 0) > 100:  # it is meant to be abandoned
            engine.leaked += "leaks" in engine.faults
            self._trickle(body)
            engine.running.remove(self)
            return
        time.sleep(body.get("lasts", engine.step_seconds))  # a test's own option
        status, answer = engine.answer(self.path, body)
        engine.running.remove(self)
        if status == 200 and body.get("stream"):
            chunks = [{"choices": [choice]} for choice in answer["choices"]]
            chunks += [answer | {"choices": []}] if "stream_options" in body else []
            lines = [*map(json.dumps, chunks), "[DONE]"]
            self._send(200, "".join(f"data: {line}\n\n" for line in lines))
        else:
            try:
                self._send(status, json.dumps(answer, allow_nan=False))
            except ValueError as error:
                self._send(400, json.dumps({"error": {"message": str(error)}}))
        if engine.is_dead and __name__ == "__main__":
            print("RuntimeError: the toy broke", flush=True)
            os._exit(0)


class _ToyServer(socketserver.ThreadingTCPServer):
    daemon_threads, request_queue_size, allow_reuse_address = True, 128, True


@contextlib.contextmanager
def serving(*faults, port=0):
    """The engine, whose `url` is set."""
    with _ToyServer(("127.0.0.1", port), _ToyHandler) as server:
        server.engine = ToyEngine(*faults)
        server.engine.url = f"http://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.engine
        finally:
            server.shutdown()


if __name__ == "__main__":
    with serving(*sys.argv[2:], port=int(sys.argv[1])):
        threading.Event().wait()
