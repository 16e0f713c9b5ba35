"""What is particular to vLLM: its options, variables, process titles, log lines and switches."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness import in_engine
from harness.engine.log_facts import LogFacts, read_log_facts

EAGER = "--enforce-eager"
KEY_VARIABLE = "VLLM_API_KEY"
MEMORY_SHARE = "--gpu-memory-utilization"
PARALLEL_OPTIONS = (
    ("--tensor-parallel-size", "-tp"),
    ("--pipeline-parallel-size", "-pp"),
    ("--data-parallel-size", "-dp"),
    ("--prefill-context-parallel-size", "-pcp"),
)
# With one of these, vLLM 0.35's cache has a fixed size, and its default share is 0.92 again.
FIXED_CACHE_OPTIONS = (
    *("--no-enable-extensible-kv-cache", "--kv-cache-memory-bytes", "--num-gpu-blocks-override"),
    *("--kv-transfer-config", "--enable-elastic-ep"),
)
# What Nightowl asks a server for, which `doctor --source` looks for in vLLM's source.
ROUTES = (
    *("/health", "/version", "/metrics", "/tokenize", "/detokenize"),
    *("/v1/models", "/v1/completions", "/v1/chat/completions"),
    *("/sleep", "/is_sleeping", "/wake_up", "/collective_rpc", "/reset_prefix_cache"),
)
METRICS = (
    *("vllm:prefix_cache_hits", "vllm:num_preemptions"),
    *("vllm:spec_decode_num_drafts", "vllm:spec_decode_num_accepted_tokens"),
)
_FEW_CORES = 4  # at or below this, a core reserved for the front end costs too much


@dataclass(frozen=True)
class EngineSwitch:
    name: str
    arguments: tuple[str, ...]
    meaning: str  # of a fault's vanishing under it


_FEATURES = (
    EngineSwitch("eager", (EAGER,), "It needs compilation or graph replay."),
    EngineSwitch("no-async-scheduling", ("--no-async-scheduling",), "It needs overlapping steps."),
    EngineSwitch(
        "no-prefix-caching", ("--no-enable-prefix-caching",), "It needs reused KV blocks."
    ),
    # A hybrid model, such as Qwen3.5, refuses to cache prefixes without chunked prefill.
    EngineSwitch(
        "no-chunked-prefill",
        ("--no-enable-chunked-prefill", "--no-enable-prefix-caching"),
        "It needs chunked prefill, unless no-prefix-caching hides it too.",
    ),
)
_ALL_REDUCE = EngineSwitch(
    "no-custom-all-reduce", ("--disable-custom-all-reduce",), "It needs vLLM's own all-reduce."
)


class VllmDialect:
    takes_vllm_options = True
    can_sleep = True
    # vLLM titles its engine cores and workers; compilers and trackers come and go untitled.
    process_title = "VLLM::"
    token_counters: Sequence[str] = ("vllm:prompt_tokens_total", "vllm:generation_tokens_total")

    def variables(self, vendor: str, host: str, startup_seconds: float) -> dict[str, str]:
        variables = {
            "VLLM_NO_USAGE_STATS": "1",
            "DO_NOT_TRACK": "1",
            "VLLM_HOST_IP": host,
            # vLLM runs `python -m vllm...`, which in a checkout's root would import the checkout.
            "PYTHONSAFEPATH": "1",
            "VLLM_ENGINE_READY_TIMEOUT_S": str(int(startup_seconds)),
        }
        if vendor == "cpu":
            # Left alone, the CPU back end claims most of the host's memory for its cache.
            variables["VLLM_CPU_KVCACHE_SPACE"] = "2"
            if len(os.sched_getaffinity(0)) <= _FEW_CORES:
                variables["VLLM_CPU_NUM_OF_RESERVED_CPU"] = "0"
        return variables

    def instrumented(self, environment: Mapping[str, str]) -> dict[str, str]:
        """Add the plugin that keeps a segfault's Python stack."""
        search = filter(None, [environment.get("PYTHONPATH"), str(in_engine.FOLDER / "plugin")])
        added = {"PYTHONPATH": os.pathsep.join(search)}
        if "VLLM_PLUGINS" in environment:  # which then lists all that may be loaded
            added["VLLM_PLUGINS"] = f"{environment['VLLM_PLUGINS']},nightowl_stacks"
        return {**environment, **added}

    def switches(self, device_count: int) -> Sequence[EngineSwitch]:
        return (*_FEATURES, _ALL_REDUCE) if device_count > 1 else _FEATURES

    def read_log(self, path: Path) -> LogFacts:
        return read_log_facts(path)


VLLM = VllmDialect()
