"""Turn what a client has sent into the requests of a trace."""

import bisect
import json
import math
from collections.abc import Sequence

from evals.recording import SentRequest
from evals.traffic.trace import Request

_SHORTEST_DELAY_SECONDS = 0.02  # a shorter one is the client's own work
_LONGEST_DELAY_SECONDS = 5.0  # a longer one is a check at other work, such as loading data


def recorded_requests(sent: Sequence[SentRequest]) -> tuple[list[Request], list[int]]:
    """List the requests, and the ids of those that got no answer. `sent` is in order of sending.

    Requests that came after the server's breakdown are left out.
    """
    last = max((each.end or each.start for each in sent), default=0) + 1
    last_answered = max((each.start for each in sent if each.is_settled), default=-math.inf)
    failures = (each.end or last for each in sent if not each.is_settled)
    broke_at = min((end for end in failures if end > last_answered), default=math.inf)
    sent = [each for each in sent if each.start < broke_at]
    ends = sorted(each.end or last for each in sent)
    requests, unanswered = [], []
    for number, each in zip(_ids(sent), sent, strict=True):
        origin, plan = sent[0].start, _plan_of(each)
        ended_before = bisect.bisect_right(ends, each.start)
        delay = each.start - (ends[ended_before - 1] if ended_before else origin)
        delay = min(delay, _LONGEST_DELAY_SECONDS) if delay >= _SHORTEST_DELAY_SECONDS else 0
        request = Request(
            id=number,
            route=each.route,
            body={key: value for key, value in json.loads(each.content).items() if key != "model"},
            start=round(each.start - origin, 6),
            end=round((each.end or last) - origin, 6),
            delay_seconds=round(delay, 3),
            hang_up_chunks=plan.hang_up_chunks if plan else None,
            hang_up_seconds=plan.hang_up_seconds if plan else None,
        )
        requests.append(request)
        unanswered += [] if each.is_settled else [number]
    return requests, unanswered


def _ids(sent: Sequence[SentRequest]) -> list[int]:
    """Generated traffic keeps the ids that its violations name, and the rest is then negative."""
    planned = {p.id: place for place, p in enumerate(map(_plan_of, sent)) if p and p.id > 0}
    ids = {place: number for number, place in planned.items()}
    return [ids.get(place, -place - 1) if ids else place + 1 for place in range(len(sent))]


def _plan_of(sent: SentRequest) -> Request | None:
    return sent.plan if isinstance(sent.plan, Request) else None
