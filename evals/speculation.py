"""Whether speculative decoding bought anything, from vLLM's own counters."""

import re

from evals.client import Client

_COUNTER = r"^vllm:spec_decode_num_{}_total(?:\{{.*\}})? ([\d.e+]+)"


def acceptance_length(client: Client) -> float | None:
    """Mean tokens per verification step (1 if every draft was rejected); None without drafts."""
    page = client.request("GET", "/metrics", timeout=30).decode(errors="replace")
    drafts, accepted = (
        sum(float(value) for value in re.findall(_COUNTER.format(name), page, re.MULTILINE))
        for name in ("drafts", "accepted_tokens")
    )
    return 1 + accepted / drafts if drafts else None
