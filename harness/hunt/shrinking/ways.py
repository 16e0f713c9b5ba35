"""Ways to make a fault show more often than it did, cheapest first."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

import msgspec

from evals.traffic import dialect
from evals.traffic.trace import Request
from evals.traffic.trace_file import MOST_AT_ONCE, MOST_ROUNDS, TraceFile
from harness.engine.dialects import dialect_of
from harness.engine.launch import option_value
from harness.hunt.ladder import Switch
from harness.hunt.shrinking.cuts import brief
from harness.hunt.shrinking.trial import Trial
from harness.matrix.job import Job

# Before the suspects: enough to have filled a small cache, and every slot of a usual batch.
_STRETCH = 32
# A way is repeated within one start only up to so many requests.
_MOST_PLAYED = 512
_SOME_ROUNDS, _BRIEF_ROUNDS, _MANY_ROUNDS = 8, 16, 32
_MISS_CHANCE = 0.01
_COPIES = 4
_MOST_NEIGHBOURS = 8
_LINGERING_TOKENS = 16
_LEAST_CHUNK_TOKENS = 16
_BLOCKS_OPTION = "--num-gpu-blocks-override"
# The suspects together are taken to hold so many times more of the cause than the other requests.
_SUSPECTS_WEIGHT = 4


def suspects_in(trace: TraceFile) -> list[Request]:
    """The requests beside the fault, the likeliest first."""
    by_id = {request.id: request for request in trace.requests}
    named = next((fault.suspects for fault in trace.faults), None) or trace.in_flight[::-1]
    return [by_id[number] for number in dict.fromkeys(named) if number in by_id]


def suspicion(requests: Sequence[Request], suspects: Sequence[Request]) -> list[float]:
    """Weigh each request: a suspect most, and otherwise a later one up to twice an earlier."""
    ranks = {request.id: rank for rank, request in enumerate(suspects)}
    heavy = _SUSPECTS_WEIGHT * max(1, len(requests) / max(1, len(suspects)) - 1)
    return [
        (1 + place / len(requests)) * {None: 1, 0: 4 * heavy}.get(ranks.get(request.id), heavy)
        for place, request in enumerate(requests)
    ]


def first_ways(whole: Trial, switches: Sequence[Switch]) -> list[Trial]:
    """From the suspects alone to the whole trace, and then under pressure."""
    suspects, requests = suspects_in(whole.trace), whole.trace.requests
    if suspects and whole.trace.faults and whole.trace.faults[0].rule:
        # Later requests cannot have spoilt the answer, and the rules' own questions seldom have.
        last = max(suspect.end for suspect in suspects)
        requests = [request for request in requests if request.id > 0 and request.start < last]
    ids = {suspect.id for suspect in suspects}
    first = next((place for place, each in enumerate(requests) if each.id in ids), len(requests))
    end = max((place + 1 for place, each in enumerate(requests) if each.id in ids), default=first)
    stretch = whole.of(requests[max(0, first - _STRETCH) : end])
    alone = whole.of(_at_once([each for each in requests if each.id in ids]))
    if not suspects or whole.trace.controls_the_server:
        alone = stretch = whole
    if any(fault.rule for fault in whole.trace.faults):
        # Its verdict may hang on an answer's length, so the faulty request stays as it was.
        ways = [alone, _taking_over_slots(alone, suspects), stretch]
    else:
        ways = [_lingering(alone), alone, stretch, _briefly_and_often(alone)]
        ways += [_taking_over_slots(alone, brief(suspects))]
    ways += [_repeated(alone, _SOME_ROUNDS), whole.of(requests), *_harder(stretch, switches)]
    return _distinct([*ways, _repeated(alone, _MANY_ROUNDS), whole])


def last_ways(
    small: Trial, rate: float, larger: Sequence[Trial], switches: Sequence[Switch]
) -> list[Trial]:
    """A few requests cost little to repeat, so they always are: until a miss is unlikely.

    One lucky failure can have dropped a request that made the fault far likelier, such as the one
    that was running when the others arrived. So another order is tried, and then what was `larger`.
    """
    times = math.log(_MISS_CHANCE) / math.log1p(-min(rate, 1 - _MISS_CHANCE))
    # At least twice as often, since the search kept what failed, and so overrates it.
    rounds = min(max(_SOME_ROUNDS, math.ceil(small.trace.rounds * max(2, times))), 2 * _MANY_ROUNDS)
    turned = small.of(_at_once(small.trace.requests[::-1]))
    others = [turned, *larger] if _may_be_multiplied(small.trace) else larger
    ways = [_repeated(way, rounds) for way in (small, *others)]
    ways.append(_repeated(small, max(2 * rounds, _MANY_ROUNDS)))
    return _distinct([*ways, *_harder(small, () if small.switch else switches)])


def pressure(job: Job) -> list[Switch]:
    """A smaller cache and smaller chunks, for a vLLM that Nightowl starts."""
    if not (
        job.server and job.engine.takes_arguments and dialect_of(job.engine).takes_vllm_options
    ):
        return []
    arguments = job.server.arguments
    context, block, chunk, blocks = (
        int(value) if (value := option_value(arguments, name) or "").isdecimal() else None
        for name in ("--max-model-len", "--block-size", dialect.CHUNK_OPTION, _BLOCKS_OPTION)
    )
    small = dialect.pressure_options(job.vendor, context, block)
    chunk = max(min((chunk or 2**30) // 4, dialect.CHUNK_TOKENS), _LEAST_CHUNK_TOKENS)
    chunks = [dialect.CHUNK_OPTION, str(chunk), "--max-num-seqs", str(min(chunk, 64))]
    names = ("--max-model-len", _BLOCKS_OPTION)
    cache = [word for name in names for word in (name, option_value(small, name) or "")]
    switches = [Switch("smaller chunks", {}, chunks)]
    if blocks is None or blocks > int(cache[-1]):
        switches += [Switch("a smaller cache", {}, cache)]
        switches += [Switch("a smaller cache and smaller chunks", {}, [*cache, *chunks])]
    return switches


def _harder(trial: Trial, switches: Sequence[Switch]) -> Iterator[Trial]:
    trial = _repeated(trial, _SOME_ROUNDS)
    yield trial
    yield _lingering(trial)
    requests = trial.trace.requests
    if _may_be_multiplied(trial.trace) and len(requests) * _COPIES <= MOST_AT_ONCE:
        step = 2 * max((abs(request.id) for request in requests), default=0) + 1
        copies = [
            msgspec.structs.replace(request, id=request.id + step * copy)
            for copy in range(_COPIES)
            for request in requests
        ]
        for crowd in (requests, copies):
            yield _repeated(trial.of(_at_once(crowd)).played(1), _SOME_ROUNDS)
    for switch in switches:
        yield replace(trial, switch=switch)


def _taking_over_slots(trial: Trial, suspects: Sequence[Request]) -> Trial:
    """Send the likeliest suspect into the slot that each of the others has just left.

    A neighbour is sent twice, one copy with a longer answer, and the suspect follows the shorter.
    If that came second, its own slot is free. If it came first, the other has moved up into it.
    Each run has a new engine, or what one run left in a slot would make the next one fail.
    """
    if len(suspects) < 2 or not _may_be_multiplied(trial.trace):
        return trial
    requests: list[Request] = []
    ids = count(max(abs(suspect.id) for suspect in suspects) + 1)
    for neighbour in suspects[1 : 1 + _MOST_NEIGHBOURS]:
        pair = [(neighbour, 1), (_longer(neighbour), 2)]
        for first, second in (pair, pair[::-1]):
            now = float(len(requests))
            for (request, ends), starts in ((first, 0), (second, 0), ((suspects[0], 2), 1)):
                timing = {"start": now + starts, "end": now + ends, "delay_seconds": 0.0}
                requests.append(msgspec.structs.replace(request, id=next(ids), **timing))
    return replace(trial.of(requests), start="fresh")


def _lingering(trial: Trial) -> Trial:
    """Give every request a longer answer, so that those sent together meet in the engine.

    On a warm engine a short one may be over before the next has arrived.
    """
    if not _may_be_multiplied(trial.trace):
        return trial
    return trial.of([*map(_longer, trial.trace.requests)])


def _longer(request: Request) -> Request:
    most = request.body.get("max_tokens")
    if type(most) is not int or not 0 < most < 4 * _LINGERING_TOKENS:
        return request
    more = {"max_tokens": most + _LINGERING_TOKENS, "ignore_eos": True}
    return msgspec.structs.replace(request, body=request.body | more)


def _briefly_and_often(trial: Trial) -> Trial:
    """A rare fault needs many rounds, so each should take as little time as it can."""
    if not _may_be_multiplied(trial.trace):
        return trial
    return _repeated(trial.of(brief(trial.trace.requests)), _BRIEF_ROUNDS)


def _repeated(trial: Trial, rounds: int) -> Trial:
    most = _MOST_PLAYED // max(1, len(trial.trace.requests))
    rounds = max(trial.trace.rounds, min(rounds, most, MOST_ROUNDS))
    return trial.played(rounds) if _may_be_multiplied(trial.trace) else trial


def _may_be_multiplied(trace: TraceFile) -> bool:
    """More work would bring about a time-out by itself, and a server that sleeps takes none."""
    is_time_out = any(fault.kind == "timeout" for fault in trace.faults)
    return bool(trace.requests) and not is_time_out and not trace.controls_the_server


def _at_once(requests: Sequence[Request]) -> list[Request]:
    """In their order, but with none waiting for another."""
    return [msgspec.structs.replace(each, start=0, end=1, delay_seconds=0) for each in requests]


def _distinct(ways: Sequence[Trial]) -> list[Trial]:
    first: dict[str, Trial] = {}
    for way in ways:
        first.setdefault(way.key, way)
    return list(first.values())
