"""A trace: requests with their order, overlap and hang-ups. Any subset of one is a trace too."""

from typing import Any

import msgspec


class Request(
    msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True
):
    """One request, and when it is sent.

    `start` and `end` are on a clock of any unit. A request is sent `delay_seconds` after every
    earlier one whose `end` is at or before its `start` has ended, so the order and the overlap
    are the same on a fast host and a slow one.
    """

    id: int
    route: str
    body: dict[str, Any]  # without "model", which the player adds
    start: float = 0
    end: float = 1
    delay_seconds: float = 0
    hang_up_chunks: int | None = None  # the client leaves after this many chunks of a stream
    hang_up_seconds: float | None = None  # or after this long


class Trace(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    requests: list[Request]
    seed: int | None = None  # that it was generated from
    end_token: int | None = None  # the model's end-of-sequence token, where it is known
