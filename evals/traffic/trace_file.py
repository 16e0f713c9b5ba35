"""A stored trace: its requests, the server that they went to, and the faults that they met.

It is data, and may come from a stranger. So it holds no address, command or variable, and a request
that could make the server fetch something or run code is refused.
"""

import heapq
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec

from evals.recording import MOST_BYTES, MOST_REQUESTS
from evals.traffic.rules import CLAIMS
from evals.traffic.rules.answers import CHAT, COMPLETIONS
from evals.traffic.trace import Request
from nightowl_base.errors import InputError, suggestion
from nightowl_base.textfile import read_text
from nightowl_base.versioned import decode_versioned

FORMAT_VERSION = 1
MAX_TRACE_BYTES = 2 * MOST_BYTES
MOST_ROUNDS = 100
MOST_AT_ONCE = 2048  # the most that any check sends
LONGEST_DELAY_SECONDS = 60.0
GENERATING = (COMPLETIONS, CHAT)
# These leave the server in another state.
CONTROLLING = (
    *("/sleep?level=1", "/sleep?level=2", "/reset_prefix_cache", "/collective_rpc"),
    *("/wake_up", "/wake_up?tags=weights", "/wake_up?tags=kv_cache"),
)
_ROUTES = (*GENERATING, "/tokenize", "/detokenize", *CONTROLLING)
_ONLY_RPC = {"method": "reload_weights"}
# They name a peer, or code for the server to run.
_UNSAFE_OPTIONS = (
    *("kv_transfer_params", "ec_transfer_params", "logits_processors", "custom_logit_processor"),
    *("chat_template", "media_io_kwargs", "mm_processor_kwargs", "prompt_embeds"),
)


class TracedFault(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    signature: str
    title: str
    kind: str
    rule: str | None = None  # None: the server broke down, or a gate failed
    is_gate: bool = False  # the check judged its answers together, which no replay does
    is_logged: bool = False  # the signature comes from the engine's log
    suspects: list[int] = []  # ids: the request that broke the rule, and then its neighbours


class TraceFile(
    msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True
):
    format: int
    check: str = "replay"
    attempt: str | None = None
    model: Annotated[str, msgspec.Meta(min_length=1)]
    server_args: list[str] = []
    variables: list[str] = []  # the names of those that the check set; a replay sets none
    end_token: int | None = None
    faults: list[TracedFault] = []
    in_flight: list[int] = []  # the ids of the requests that got no answer
    forgotten: int = 0  # earlier requests, beyond the bounds
    rounds: Annotated[int, msgspec.Meta(ge=1, le=MOST_ROUNDS)] = 1  # plays within one start
    requests: list[Request]  # a negative id marks a question that a rule asked

    @property
    def controls_the_server(self) -> bool:
        return any(request.route in CONTROLLING for request in self.requests)


def encode_trace(trace: TraceFile) -> bytes:
    """JSON with one request a line, so that it can be read, edited and compared."""
    head = msgspec.json.encode(msgspec.structs.replace(trace, requests=[]))
    lines = b",\n".join(map(msgspec.json.encode, trace.requests))
    return head.removesuffix(b"]}") + b"\n" + lines + b"\n]}\n"


def read_trace(path: Path) -> TraceFile:
    text = read_text(path, MAX_TRACE_BYTES)
    try:
        trace = decode_versioned(text, TraceFile, FORMAT_VERSION, path)
    except msgspec.DecodeError as error:
        is_unclosed = text.lstrip().startswith("{") and not text.rstrip().endswith("}")
        if "truncated" not in str(error) and not is_unclosed:
            raise InputError(f"is not a trace: {error}", path) from None
        cause = "is cut short; copy it again" if text.strip() else "is empty"
        raise InputError(cause, path, text.count("\n") + 1) from None
    except RecursionError:
        raise InputError("is not a trace: it is nested too deeply", path) from None
    if cause := next(_flaws(trace), ""):
        raise InputError(cause, path)
    return trace


def _flaws(trace: TraceFile) -> Iterator[str]:
    if len(trace.requests) > MOST_REQUESTS:
        yield f"has more than the limit of {MOST_REQUESTS:,} requests"
    for fault in trace.faults:
        if fault.rule is not None and fault.rule not in CLAIMS:
            yield f'names the unknown rule "{fault.rule[:80]}"{suggestion(fault.rule, CLAIMS)}'
    ends: list[float] = []
    ids: set[int] = set()
    for request in sorted(trace.requests, key=lambda request: request.start):
        while ends and ends[0] <= request.start:
            heapq.heappop(ends)
        heapq.heappush(ends, request.end)
        if len(ends) > MOST_AT_ONCE:
            yield f"has more than the limit of {MOST_AT_ONCE:,} requests in flight at once"
        if request.id in ids or not request.id:
            yield f"each request needs an id of its own, other than 0; one has {request.id}"
        ids.add(request.id)
        yield from (f"request {request.id} {flaw}" for flaw in _request_flaws(request))


def _request_flaws(request: Request) -> Iterator[str]:
    body = request.body
    if request.route not in _ROUTES:
        yield f'goes to "{request.route[:80]}", which is no route that a trace may use'
    if request.route == "/collective_rpc" and body != _ONLY_RPC:
        yield "calls a method of the engine; a trace may only reload its weights"
    if not 0 <= request.delay_seconds <= LONGEST_DELAY_SECONDS:
        yield f"has a delay outside 0 to {LONGEST_DELAY_SECONDS:g} seconds"
    if not 0 <= (request.hang_up_seconds or 0) <= 24 * 3600:
        yield "hangs up after a time outside 0 to 24 hours"
    for name in filter(body.get, _UNSAFE_OPTIONS):
        yield f'sets "{name}", which can make the server run code or reach another host'
    if not _is_text(body.get("messages")):
        yield "has a message that is not text, which can make the server fetch from another host"


def _is_text(messages: Any) -> bool:
    for message in messages if isinstance(messages, list) else ():
        content = message.get("content") if isinstance(message, dict) else None
        for part in content if isinstance(content, list) else [content]:
            if isinstance(part, dict) and not set(part) <= {"type", "text"}:
                return False
    return True
