"""What the script that `shrink` writes is made from. It needs only the standard library.

`script.py` gives the names in capitals their values, and copies what `main` then uses.
"""

import http.client
import json
import os
import re
import sys
import threading
import time
import urllib.error
import urllib.request
import uuid
from collections.abc import Callable, Iterator
from typing import Any

from evals.traffic.dialect import OWNER
from evals.traffic.rules import RULES, TrafficRule
from evals.traffic.rules.answers import COMPLETIONS, Body, Reply, read_exchange
from evals.traffic.rules.cache import cache_is_given_back, gauges_of
from evals.traffic.rules.shape import unanswered
from evals.traffic.rules.witness import Noise, Witness

Answers = list[tuple[Body, Reply]]  # each request whose client stayed, with its reply

REQUESTS: list[Body] = []
ROUNDS = 1
MODEL = ""
SYMPTOM = ""
END_TOKEN: int | None = None
NOISE = Noise()
PATIENCE_SECONDS = 600
RULE: TrafficRule = RULES[0]


class Endpoint:
    def __init__(self, url: str) -> None:
        url = url if "://" in url else f"http://{url}"
        self.url, self.model = url.rstrip("/").removesuffix("/v1"), MODEL
        listing = self.send("/v1/models", None)
        models = json.loads(listing.parts[0]).get("data", []) if listing.parts else []
        self.is_up = listing.status is not None
        self.is_vllm = any(model.get("owned_by") == OWNER for model in models)
        if models and MODEL not in [model["id"] for model in models]:
            self.model = models[0]["id"]

    def send(
        self, route: str, body: Body | None, chunks: int | None = None, seconds: float | None = None
    ) -> Reply:
        """The client hangs up after so many `chunks` or `seconds`, and the status is then 499."""
        data = None if body is None else json.dumps({**body, "model": self.model}).encode()
        headers = {"Content-Type": "application/json"}
        if key := os.environ.get("NIGHTOWL_API_KEY"):
            headers["Authorization"] = f"Bearer {key}"
        request = urllib.request.Request(self.url + route, data, headers)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        patience = PATIENCE_SECONDS if seconds is None else max(seconds, 0.001)
        reply, deadline = Reply(200), time.monotonic() + patience
        try:
            with opener.open(request, timeout=patience) as response:
                if body is None:
                    return Reply(200, [response.read().decode()])
                if not body.get("stream"):
                    return Reply(200, [json.loads(response.read() or "{}")])
                while len(reply.parts) != chunks and time.monotonic() < deadline:
                    if (line := response.readline()).strip() == b"data: [DONE]" or not line:
                        return reply
                    reply.parts += [json.loads(line[5:])] if line.startswith(b"data:") else []
                    if reply.parts and (error := reply.parts[-1].get("error")):
                        is_refusal = error.get("code") == 400 and len(reply.parts) == 1
                        return Reply(400 if is_refusal else 200, [], error["message"])
        except urllib.error.HTTPError as error:
            said = error.read().decode(errors="replace")
            found = re.search(r'"message": ?("(?:[^"\\]|\\.)*")', said)
            return Reply(
                error.code, [], " ".join((json.loads(found[1]) if found else said).split())
            )
        except ValueError:
            return Reply(200, [], "it is not a JSON object")
        except (OSError, http.client.HTTPException) as error:
            if seconds is None or time.monotonic() < deadline:
                return Reply(None, [], str(error) or repr(error))
        return Reply(499)


def play(server: Endpoint, salt: str) -> Answers:
    """Send each request once those that ended before its start have ended."""
    answers: Answers = []

    def fly(request: Body, body: Body) -> None:
        time.sleep(request.get("delay_seconds", 0))
        leaving = request.get("hang_up_chunks"), request.get("hang_up_seconds")
        if (reply := server.send(request["route"], body, *leaving)).status != 499:
            answers.append(({**request, "body": body}, reply))

    threads: list[tuple[float, threading.Thread]] = []
    for request in REQUESTS:
        for end, thread in threads:
            thread.join(None if end <= request.get("start", 0) else 0)
        body = dict(request["body"])
        if salt and request["route"].startswith("/v1/"):  # so that no earlier round is in the cache
            body["cache_salt"] = salt + body.get("cache_salt", "")
        threads.append((request.get("end", 1), threading.Thread(target=fly, args=(request, body))))
        threads[-1][1].start()
        time.sleep(0.002)
    for _, thread in threads:
        thread.join()
    for request, reply in answers:
        is_invalid = reply.status in (400, 422) and "context length" not in reply.error
        if reply.is_refusal and not is_invalid:
            raise RuntimeError(f"{request['route']} answered HTTP {reply.status}: {reply.error}")
    return answers


def breakdowns(server: Endpoint, salt: str) -> Iterator[str]:
    replies = [reply for _, reply in play(server, salt)]
    for reply in [*replies, server.send(COMPLETIONS, {"prompt": "a", "max_tokens": 1})]:
        if not reply.is_refusal and (reply.status != 200 or reply.error):
            yield f"{f'HTTP {reply.status}' if reply.status else 'no answer'}: {reply.error}"


def unreadable_answers(server: Endpoint, salt: str) -> Iterator[str]:
    for request, reply in play(server, salt):
        if breach := unanswered(request["route"], request["body"], reply):
            yield f"{breach.symptom}: {breach.detail}"


def broken_rules(server: Endpoint, salt: str) -> Iterator[str]:
    answers, witness = play(server, salt), Witness(server.send, NOISE, END_TOKEN)
    for request, reply in answers:
        if not reply.is_refusal and (reply.status != 200 or reply.error):
            raise RuntimeError(f"a request failed: {reply.error}")
        exchange = read_exchange(request["route"], request["body"], reply)
        exchange.beside = [other["body"] for other in REQUESTS if other["id"] != request["id"]]
        if exchange.outputs and RULE.applies(exchange, witness):
            for breach in RULE.check(exchange, witness):
                if re.sub(r"\d", "", breach.symptom) == re.sub(r"\d", "", SYMPTOM):
                    yield f"request {request['id']}: {breach.symptom}: {breach.detail}"


def kept_caches(server: Endpoint, salt: str) -> Iterator[str]:
    witness = Witness(server.send, NOISE)
    if (before := gauges_of(witness)) is None:
        raise RuntimeError("the server has no /metrics")
    play(server, salt)
    sequences = sum(request["body"].get("n", 1) for request in REQUESTS)
    if breach := cache_is_given_back(before, sequences, witness):
        yield f"{breach.symptom}: {breach.detail}"


FAULTS: Callable[[Endpoint, str], Iterator[Any]] = breakdowns


def main() -> int:
    try:
        server = Endpoint(sys.argv[1] if sys.argv[1:] else "http://127.0.0.1:8000")
        if REQUESTS and not server.is_up:
            raise RuntimeError(f"no server answers at {server.url}")
        for number in range(ROUNDS):
            for fault in FAULTS(server, uuid.uuid4().hex if number and server.is_vllm else ""):
                print(f"The fault showed in round {number + 1}: {fault}")
                return 1
    except Exception as error:
        print(f"It could not be judged: {error}", file=sys.stderr)
        return 2
    print("The fault did not show.")
    return 0
