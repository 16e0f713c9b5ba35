"""The host's processor. Virtual machines give one name to several generations of it."""

from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Literal, NamedTuple, get_args

# Those by which vLLM and torch choose CPU kernels, as Linux spells them: x86-64's, then Arm's.
InstructionSet = Literal[
    "avx2", "avx512f", "avx512_vnni", "avx512_bf16", "amx_tile", "asimd", "bf16", "i8mm", "sve"
]


class Processor(NamedTuple):
    name: str
    instruction_sets: Sequence[str]


def read_processor(cpuinfo: Path = Path("/proc/cpuinfo")) -> Processor:
    try:
        with cpuinfo.open(errors="replace") as lines:
            first_core = list(takewhile(str.strip, lines))
    except OSError:
        first_core = []
    pairs = (line.partition(":") for line in first_core)
    fields = {name.strip(): value.strip() for name, _, value in pairs}
    flags = fields.get("flags", fields.get("Features", "")).split()
    known = [name for name in get_args(InstructionSet) if name in flags]
    return Processor(fields.get("model name", ""), known)
