"""What the engine's own torch and vLLM see. Under WSL, the last resort for finding an AMD GPU."""

from collections.abc import Mapping
from pathlib import Path

import msgspec

from harness import in_engine
from harness.hardware.probes.amd_cards import Card, inventory
from harness.hardware.probes.base import (
    Inventory,
    ProbeError,
    find_json,
    run,
    unmasked_environment,
    unreadable,
)

NAME = "torch"
SCRIPT = in_engine.FOLDER / "platform_probe.py"
# Importing torch and vLLM from a cold disk or a network share can take over a minute.
TIMEOUT_SECONDS = 180


class TorchDevice(msgspec.Struct, frozen=True):
    name: str
    architecture: str
    total_memory_bytes: int


class EngineView(msgspec.Struct, frozen=True):
    torch: str | None = None
    cuda: str | None = None
    hip: str | None = None
    devices: tuple[TorchDevice, ...] = ()
    vllm: str | None = None
    # vLLM's choice: `cuda`, `rocm`, `cpu`, `unspecified` and so on.
    platform: str | None = None
    # Why the answers of "torch" or of "vllm" are missing.
    errors: dict[str, str] = {}


def probe_command(python: Path) -> list[str]:
    return [str(python), str(SCRIPT)]


def parse_view(output: str) -> EngineView:
    """`output` may be a log, with the engine's own lines around the answer."""
    answers = [line for line in output.splitlines() if line.startswith('{"torch"')]
    try:
        return msgspec.convert(find_json(answers[-1]), EngineView)
    except (IndexError, msgspec.ValidationError):
        raise unreadable(output) from None


def ask_engine(python: Path, environment: Mapping[str, str], *options: str) -> EngineView:
    return parse_view(run([*probe_command(python), *options], environment, TIMEOUT_SECONDS))


def read(python: Path) -> Inventory:
    view = ask_engine(python, unmasked_environment(), "--torch-only")
    if "torch" in view.errors:
        raise ProbeError(f"failed in {python}: {view.errors['torch']}")
    # As vLLM judges it: a CPU build stays one, whichever torch it has.
    is_rocm = view.hip is not None and "cpu" not in (view.vllm or "")
    cards = [
        Card(name=gpu.name, architecture=gpu.architecture, total_bytes=gpu.total_memory_bytes)
        for gpu in view.devices
    ]
    return inventory(cards if is_rocm else [], NAME)
