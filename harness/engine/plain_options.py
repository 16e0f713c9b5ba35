"""The server options that a file from a stranger may set.

Many of vLLM's others load code (`--worker-cls`, `--compilation-config`), read or write files
(`--config`, `--download-dir`) or reach a host (`--otlp-traces-endpoint`). New ones come with every
release, so this lists what is allowed.
"""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from harness.engine.launch import ServerRequest, option_name, split_options
from harness.engine.vllm_dialect import PARALLEL_OPTIONS
from nightowl_base.errors import InputError

_PLAIN = frozenset(
    {name for names in PARALLEL_OPTIONS for name in names}
    | {"--dtype", "--kv-cache-dtype", "--quantization", "-q", "--seed", "--served-model-name"}
    | {"--max-model-len", "--max-num-seqs", "--max-num-batched-tokens", "--max-logprobs"}
    | {"--block-size", "--num-gpu-blocks-override", "--gpu-memory-utilization"}
    | {"--kv-cache-memory-bytes", "--cpu-offload-gb", "--long-prefill-token-threshold"}
    | {"--enforce-eager", "--async-scheduling", "--scheduling-policy", "--stream-interval"}
    | {"--enable-prefix-caching", "--enable-chunked-prefill", "--enable-sleep-mode"}
    | {"--enable-expert-parallel", "--enable-eplb", "--disable-custom-all-reduce"}
    | {"--disable-cascade-attn", "--disable-sliding-window", "--disable-hybrid-kv-cache-manager"}
    | {"--attention-backend", "--moe-backend", "--all2all-backend", "--logprobs-mode"}
    | {"--cudagraph-capture-sizes", "--max-cudagraph-capture-size", "--optimization-level"}
    | {"--language-model-only", "--load-format", "--revision", "--tokenizer-revision"}
    | {"--disable-log-stats", "--disable-uvicorn-access-log"}
)
# Checks add the first to every model, though few need it. The second is masked in a trace.
_LEFT_OUT = frozenset({"--trust-remote-code", "--api-key"})
_VALUE = re.compile(r"-?\d+|\w[\w./+-]*")
_MODEL = re.compile(r"[\w./~][\w./+@= -]*")


def plain_request(
    model: str, stored: Sequence[str], own: Sequence[str], path: Path
) -> ServerRequest:
    """The server that the file at `path` asks for, under the user's `own` options, which win."""
    if not _MODEL.fullmatch(model):
        raise InputError(f'its model "{model[:80]}" is neither a name nor a folder', path)
    replaced = _LEFT_OUT | set(map(option_name, split_options(own)))
    kept = [option for option in split_options(stored) if option_name(option) not in replaced]
    if unsafe := [word for option in kept if not _is_plain(option) for word in option]:
        raise InputError(
            f"its server arguments include {shlex.join(unsafe)[:300]}, which a trace may not set; "
            "if you trust them, give them yourself, with --server-args or a check's server_args",
            path,
        )
    return ServerRequest(model, (*(word for option in kept for word in option), *own))


def _is_plain(option: Sequence[str]) -> bool:
    values = [*option[0].split("=", 1)[1:], *option[1:]]
    return option_name(option) in _PLAIN and all(map(_VALUE.fullmatch, values))
