"""What is particular to vLLM. No other engine is sent any of it, or an option of vLLM's own."""

import math
import re
from dataclasses import dataclass

OWNER = "vllm"  # in /v1/models

# A model's generation_config.json replaces these defaults, unless the request states them.
NEUTRAL_SAMPLING = {"repetition_penalty": 1.0}
NEUTRAL_FILTERS = {"top_k": 0, "top_p": 1.0, "min_p": 0.0}

CONTEXT_TOKENS = 2048
CHUNK_TOKENS = 256
CHUNK_OPTION = "--max-num-batched-tokens"
_CACHE_CONTEXTS = 1.25  # the cache holds one full context, and little beside it
_BLOCK_TOKENS = {"cpu": 128}
_GPU_BLOCK_TOKENS = 16

_SAMPLE = re.compile(r"^vllm:(\w+)(\{.*\})? (\S+)$", re.MULTILINE)


def pressure_options(
    vendor: str, context: int | None, block: int | None, chunk: int | None = None
) -> list[str]:
    """A small cache and small chunks. The sizes that are given are the user's own."""
    context = context or CONTEXT_TOKENS
    block = block or _BLOCK_TOKENS.get(vendor, _GPU_BLOCK_TOKENS)
    blocks = max(math.ceil(_CACHE_CONTEXTS * context / block), math.ceil(context / block) + 2)
    options = {
        "--max-model-len": context,
        CHUNK_OPTION: CHUNK_TOKENS,
        "--max-num-seqs": min(chunk or 64, 64),  # it may not exceed the chunk
        "--num-gpu-blocks-override": blocks,
    }
    return [word for name, value in options.items() for word in (name, str(value))]


@dataclass(frozen=True)
class Gauges:
    """One reading of /metrics."""

    requests: int  # running or waiting
    cache_used: float  # a share
    prompt_tokens: int
    preemptions: int
    cache_hits: int  # in tokens
    block_tokens: int | None
    blocks: int | None


def read_gauges(metrics: str) -> Gauges | None:
    """None for a server that does not publish vLLM's metrics."""
    totals: dict[str, float] = {}
    cache: dict[str, int] = {}
    for name, labels, value in _SAMPLE.findall(metrics):
        totals[name] = totals.get(name, 0) + float(value)
        if name == "cache_config_info":
            cache = {key: int(number) for key, number in re.findall(r'(\w+)="(\d+)"', labels)}
    if "kv_cache_usage_perc" not in totals:
        return None
    return Gauges(
        requests=int(totals.get("num_requests_running", 0) + totals.get("num_requests_waiting", 0)),
        cache_used=totals["kv_cache_usage_perc"],
        prompt_tokens=int(totals.get("prompt_tokens_total", 0)),
        preemptions=int(totals.get("num_preemptions_total", 0)),
        cache_hits=int(totals.get("prefix_cache_hits_total", 0)),
        block_tokens=cache.get("block_size"),
        blocks=cache.get("num_gpu_blocks"),
    )
