"""Whether speculative decoding bought anything, from vLLM's own counters."""

from evals.client import Client
from evals.counters import counter_total


def acceptance_length(client: Client) -> float | None:
    """Mean tokens per verification step (1 if every draft was rejected); None without drafts."""
    page = client.request("GET", "/metrics", timeout=30).decode(errors="replace")
    drafts, accepted = (
        counter_total(page, f"vllm:spec_decode_num_{name}_total") or 0
        for name in ("drafts", "accepted_tokens")
    )
    return 1 + accepted / drafts if drafts else None
