"""Play a stored trace, round after round, until a fault shows."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import msgspec

from evals.client import Client, RequestError
from evals.traffic.judge import Violation, judge, probe_violation
from evals.traffic.play import Fate, Flight, Played, fate_of, play, sender, stalled_error
from evals.traffic.rules import ANSWERED, CACHE, CLAIMS
from evals.traffic.rules.noise import measure_noise
from evals.traffic.rules.witness import Noise, UnansweredProbeError
from evals.traffic.survey import is_vllm
from evals.traffic.trace import Request, Trace
from evals.traffic.trace_file import GENERATING, TraceFile


@dataclass
class Playback:
    """What the rounds that were played came to."""

    rounds: int = 0
    noise: Noise | None = None
    violations: list[Violation] = field(default_factory=list)
    refused: list[Flight] = field(default_factory=list)
    judged: set[str] = field(default_factory=set)  # the rules that applied to some request


def rules_of(trace: TraceFile) -> list[str]:
    """The rules that its faults broke; every rule, if it names no fault that a replay can show."""
    faults = [fault for fault in trace.faults if not fault.is_gate]
    broken = {ANSWERED, *(fault.rule for fault in faults)}
    return [rule for rule in CLAIMS if rule in broken or not faults]


def replay(
    trace: TraceFile, client: Client, is_sought: Callable[[Violation], bool], *, is_unused: bool
) -> Playback:
    """Raises RequestError if the server breaks down. `is_unused`: it has served nothing yet."""
    playback, rules, takes_salt = Playback(), rules_of(trace), is_vllm(client)
    while playback.rounds < trace.rounds and not any(map(is_sought, playback.violations)):
        # Prompts that the server still has in its cache would take another path than they did.
        is_salted = takes_salt and (playback.rounds > 0 or not is_unused)
        requests = _salted(trace.requests) if is_salted else trace.requests
        played = play(Trace(requests=requests, end_token=trace.end_token), client)
        playback.rounds += 1
        playback.refused = [flight for flight in played.flights if flight.reply.is_refusal]
        _require_alive(played.fate)
        if not any(fault.rule for fault in trace.faults) and trace.faults:
            _require_answers(played)
        try:
            if playback.noise is None and set(rules) - {ANSWERED, CACHE}:
                playback.noise = measure_noise(sender(client), takes_salt)
        except UnansweredProbeError as error:
            _require_alive(fate_of(client))
            playback.violations += [probe_violation(error, "alive")]
            break
        generated = [flight for flight in played.flights if flight.request.route in GENERATING]
        traffic = [flight for flight in generated if flight.request.id > 0]
        # The rules' own questions only had to be answered when they were first asked.
        questions = [flight for flight in generated if flight.request.id <= 0]
        for flights, due in ((traffic, rules), (questions, [ANSWERED])):
            noise = playback.noise or Noise()
            ruling = judge(replace(played, flights=flights), client, noise, rules=due)
            _require_alive(ruling.fate)
            playback.violations += [each for each in ruling.violations if each.rule in due]
            playback.judged |= {rule for rule, count in ruling.judged.items() if count}
    if not playback.violations and any(flight.hung_up for flight in played.flights):
        _require_alive(fate_of(client))  # no client was left to notice a death
    return playback


def _salted(requests: list[Request]) -> list[Request]:
    """Requests that shared a cache still do, and share none with any earlier round."""
    salt = uuid.uuid4().hex

    def salted(request: Request) -> Request:
        body = request.body | {"cache_salt": f"{salt}{request.body.get('cache_salt') or ''}"}
        return msgspec.structs.replace(request, body=body)

    return [salted(each) if each.route in GENERATING else each for each in requests]


def _require_alive(fate: Fate) -> None:
    if fate == "stalled":
        raise stalled_error()
    if fate == "dead":
        raise RequestError("the engine died")


def _require_answers(played: Played) -> None:
    """Fail in the words of the check that made the trace, so that the signature is the same."""
    for flight in played.flights:
        route, reply = flight.request.route, flight.reply
        if not flight.hung_up and reply.status is None:
            raise RequestError(f"{route} gave no answer", reply.error)
        if reply.status is not None and reply.status >= 500:
            title = f"{route} answered HTTP {reply.status}"
            raise RequestError(title, reply.error, status=reply.status)
