"""What vLLM's start-up log says about the server that it became."""

import re
from dataclasses import dataclass
from pathlib import Path

_QUANTIZATION = re.compile(r"Initializing a .{0,40}engine .*?\bquantization=([\w.-]+)")
_KERNEL = re.compile(r"Using (\w+Kernel) for \w+")
_ATTENTION = re.compile(
    r"Using (?:AttentionBackendEnum\.)?(\w+) (?:attention )?backend(?! for ViT)"
)
_HEADROOM = re.compile(r"Available KV cache memory: (-?\d+(?:\.\d+)?) GiB")


@dataclass(frozen=True)
class LogFacts:
    quantization: str | None = None
    kernel: str | None = None  # of the quantized linear layers
    attention_backends: tuple[str, ...] = ()
    headroom_gib: float | None = None  # what is left for the cache, on the fullest device


def read_log_facts(path: Path) -> LogFacts:
    log = path.read_text(errors="replace")
    return LogFacts(
        quantization=next(iter(_QUANTIZATION.findall(log)), None),
        kernel=next(iter(_KERNEL.findall(log)), None),
        attention_backends=tuple(dict.fromkeys(_ATTENTION.findall(log))),
        headroom_gib=min(map(float, _HEADROOM.findall(log)), default=None),
    )
