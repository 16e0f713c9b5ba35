"""What a GSM8K config can assert of vLLM itself, beside its answers."""

from collections.abc import Sequence
from typing import Any

import msgspec

from evals.client import RequestError
from evals.counters import counter_total
from harness.checks.context import Context


class _WorkersAnswer(msgspec.Struct):
    results: list[Any]


def verify_workers(context: Context, methods: Sequence[str]) -> None:
    """Call each method on every worker, before any traffic. It returns what it finds wrong."""
    for method in methods:
        try:
            found = context.client.post("/collective_rpc", {"method": method}, _WorkersAnswer)
        except RequestError as error:
            if error.http_status != 404:
                raise
            reason = "the server has no /collective_rpc; vLLM needs VLLM_SERVER_DEV_MODE=1"
            context.evidence.not_verified(method, reason)
            continue
        detail = f"the workers answered {str(found.results)[:300]}"
        if not found.results or any(found.results):
            context.evidence.fail(method, "unknown", f"the start-up check {method} failed", detail)
        context.evidence.verified(method, detail)


def prefix_cache_hits(context: Context) -> float | None:
    """The tokens that the cache has served so far; None if the server does not count them."""
    try:
        page = context.client.request("GET", "/metrics", timeout=30).decode(errors="replace")
    except RequestError as error:
        if error.http_status != 404:
            raise
        return None
    return counter_total(page, "vllm:prefix_cache_hits_total")


def verify_cache_use(context: Context, expected: bool, hits_before: float | None) -> None:
    """Only the hits since `hits_before` count, since the server may be a shared one."""
    step, hits = "prefix cache", prefix_cache_hits(context)
    if hits is None:
        context.evidence.not_verified(step, "/metrics does not count the cache's hits")
        return
    hits -= hits_before or 0
    detail = f"it served {hits:,.0f} tokens"
    if (hits > 0) != expected:
        title = f"the prefix cache was {'not used' if expected else 'used, and should not be'}"
        context.evidence.fail(step, "unknown", title, detail)
    context.evidence.verified(step, detail)
