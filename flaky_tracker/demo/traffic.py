"""The demo's incident: one commit makes a request's answer depend on its neighbours."""

from typing import Any

import msgspec

from flaky_tracker.demo.month import TONIGHT, DemoResult, Turn
from flaky_tracker.diagnosis import known_fault
from flaky_tracker.records import BrokenRule, Step

TRAFFIC = "traffic-qwen3"
INCIDENT_NIGHT = TONIGHT - 1
MIXED_UP = known_fault("accuracy", "neighbours: a greedy answer is another in company")
_ROUTE = "/v1/completions"
_GREEDY = {"prompt": "The three primary colours are", "max_tokens": 6, "temperature": 0}
_PENALISED = {"prompt": "List some colours: red, blue,", "max_tokens": 40, "presence_penalty": 1.5}
# The two requests that it takes: the second one's penalty falls on the first.
REQUESTS: list[dict[str, Any]] = [
    {"id": 57, "route": _ROUTE, "body": _GREEDY, "start": 0, "end": 2},
    {"id": 58, "route": _ROUTE, "body": _PENALISED, "start": 1, "end": 3},
]
_ALONE, _IN_COMPANY = " red, yellow and blue.", " called the basic ones."
_CLAIMS = {
    "counts": "choices, lengths, log-probabilities and usage add up",
    "score": "what was generated in company scores the same alone and cold",
    "stream": "a stream equals the whole answer, offsets and counts included",
    "neighbours": "a greedy answer does not depend on its neighbours",
}


def traffic(turn: Turn) -> DemoResult:
    between = turn.random.randint
    metrics: dict[str, float] = {
        "requests": between(204, 216),
        "most_at_once": between(22, 28),
        "longest_tokens": 2048,
        "preemptions": between(9, 21),
        "cache_hits": 128 * between(70, 110),
        "aborts": between(8, 14),
        "pairs": 231,
        "tolerance": 0.16,
    }
    steps = [Step(rule, "verified", claim) for rule, claim in _CLAIMS.items()]
    if turn.night < INCIDENT_NIGHT:
        message = f"{metrics['requests']} requests kept every rule"
        return DemoResult(message, metrics=metrics, steps=steps)
    broken = BrokenRule(
        rule="neighbours",
        signature=MIXED_UP.signature,
        expected=False,
        title=MIXED_UP.title,
        detail=f"{[_IN_COMPANY]}, and alone {[_ALONE]}",
        request=57,
        neighbours=[58],
        count=between(5, 9),
    )
    steps[-1] = Step("neighbours", "failed", broken.title)
    return DemoResult(
        f"{broken.title}, in {broken.count} requests",
        gate=MIXED_UP,
        metrics=metrics,
        steps=steps,
        violations=[broken],
        violations_log=_logged(broken),
    )


def _logged(broken: BrokenRule) -> str:
    line = {
        "signature": broken.signature,
        "expected": False,
        "round": "mixed",
        "rule": broken.rule,
        "detail": broken.detail,
        "request": REQUESTS[0],
        "neighbours": REQUESTS[1:],
        "answer": [{"text": _IN_COMPANY, "finish_reason": "length"}],
        "other_answer": [{"text": _ALONE, "finish_reason": "length"}],
    }
    return msgspec.json.encode(line).decode() + "\n"
