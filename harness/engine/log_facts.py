"""What vLLM's start-up log says about the server that it became."""

import re
from dataclasses import dataclass
from pathlib import Path

_QUANTIZATION = re.compile(r"Initializing a .{0,40}engine .*?\bquantization=([\w.-]+)")
_KERNEL = re.compile(r"Using (\w+Kernel) for \w+")
# Other layers, such as a mixture of experts, have lines that begin alike.
_ATTENTION = re.compile(
    r"Using (?:AttentionBackendEnum\.)?([A-Z][A-Z\d_]+) (?:attention )?backend"
    r"(?:\.| out of potential| \(selected via)"
)
_PLATFORMS = {"nvidia": "cuda", "amd": "rocm", "cpu": "cpu"}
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


@dataclass(frozen=True)
class LoggedFact:
    """Where in vLLM's source the line of a fact is looked for."""

    name: str
    pattern: re.Pattern[str]
    example: str  # of what is filled into the line
    file: str = "vllm/"

    def is_told_by(self, line: str) -> bool:
        # That form is for a back end that nobody asked for.
        return bool(self.pattern.search(line)) and "out of potential" not in line


QUANTIZATION = LoggedFact("the method of quantization", _QUANTIZATION, "quantization=awq")
HEADROOM = LoggedFact("the memory left for the cache", _HEADROOM, "0.55")


def attention_on(vendor: str) -> LoggedFact:
    file = f"vllm/platforms/{_PLATFORMS[vendor]}.py"
    return LoggedFact("the attention back end", _ATTENTION, "TRITON_ATTN", file)
