"""The rule that an engine lets go of finished requests, and of those whose clients have left."""

import time

from evals.traffic.dialect import Gauges, read_gauges
from evals.traffic.rules.answers import COMPLETIONS
from evals.traffic.rules.witness import Breach, Witness

# Counted in the engine's own steps, so that a slow host gets as long as it needs.
_STEPS_TO_LET_GO = 40
_STEPS_TO_FREE = 3
_LEAST_SECONDS = 1.0  # for a fast engine's front end to notice a closed connection


def gauges_of(witness: Witness) -> Gauges | None:
    reply = witness.send("/metrics", None)
    return read_gauges(str(reply.parts[0])) if reply.status == 200 and reply.parts else None


def cache_is_given_back(before: Gauges, hang_ups: int, witness: Witness) -> Breach | None:
    """Call it once every request has ended. The engine must have been idle at `before`."""
    step = {"prompt": [0], "max_tokens": 1, "temperature": 0}
    readings: list[Gauges] = []
    started = time.monotonic()
    while len(readings) < _STEPS_TO_LET_GO or time.monotonic() - started < _LEAST_SECONDS:
        witness.ask(COMPLETIONS, step)  # the gauges move only when the engine does
        if (now := gauges_of(witness)) is None:
            return None
        if not now.requests and now.cache_used <= before.cache_used + 1e-9:
            return None
        readings.append(now)
        if now.prompt_tokens - readings[0].prompt_tokens > 2 * len(readings):
            return None  # someone else is using the server
        if len(readings) >= _STEPS_TO_FREE and not any(
            reading.requests for reading in readings[-_STEPS_TO_FREE:]
        ):
            detail = (
                f"{now.cache_used:.1%} is in use with no request, and {before.cache_used:.1%} was"
            )
            return Breach("the cache is not given back", detail)
    if 0 < readings[-1].requests <= hang_ups:
        detail = f"{readings[-1].requests} still ran {len(readings)} steps after the last had left"
        return Breach("the engine goes on working for a client that hung up", detail)
    return None
