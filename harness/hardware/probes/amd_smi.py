"""AMD GPUs through `amd-smi`."""

from typing import Any

from harness.hardware.host import GIB
from harness.hardware.probes.amd_cards import Card, inventory
from harness.hardware.probes.base import (
    MIB,
    Inventory,
    ProbeError,
    find_json,
    known,
    run_tool,
    unreadable,
    whole_number,
)

NAME = "amd-smi"


def read() -> Inventory:
    listed = _ask("list")
    static = _ask("static", "--asic", "--driver")
    try:
        metrics = _ask("metric", "--mem-usage", "--ecc")
    except ProbeError as error:
        # In a virtual machine, some versions do not have the option.
        if "--ecc" not in str(error):
            raise
        metrics = _ask("metric", "--mem-usage")
    cards = [
        Card(
            name=known(_at(static, gpu, "asic", "market_name")),
            architecture=known(_at(static, gpu, "asic", "target_graphics_version")),
            total_bytes=_bytes(_at(metrics, gpu, "mem_usage", "total_vram")),
            pci_address=known(entry.get("bdf")),
            node=whole_number(entry.get("node_id")),
            serial=known(_at(static, gpu, "asic", "asic_serial")),
            used_bytes=_bytes(_at(metrics, gpu, "mem_usage", "used_vram")),
            uncorrected_errors=whole_number(_at(metrics, gpu, "ecc", "total_uncorrectable_count")),
        )
        for gpu, entry in listed.items()
    ]
    return inventory(cards, NAME, known(_at(static, "0", "driver", "version")))


def _ask(*arguments: str) -> dict[str, dict[str, Any]]:
    return parse_entries(run_tool(NAME, *arguments, "--json"))


def parse_entries(output: str) -> dict[str, dict[str, Any]]:
    """Each GPU's entry by its number. ROCm 6 prints a list, and ROCm 7 `{"gpu_data": […]}`."""
    document = find_json(output)
    entries = document.get("gpu_data", [document]) if isinstance(document, dict) else document
    if not isinstance(entries, list) or any(_at(entry, "gpu") is None for entry in entries):
        raise unreadable(" ".join(output.split()))
    return {str(entry["gpu"]): entry for entry in entries}


def _at(document: Any, *keys: str) -> Any:
    """A whole section may be missing, or read "N/A"."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def _bytes(size: Any) -> int | None:
    """`{"value": 283, "unit": "MB"}`, or a bare number before ROCm 6.1. Its MB are MiB."""
    if isinstance(size, dict):
        return whole_number(size.get("value"), GIB if size.get("unit") == "GB" else MIB)
    return whole_number(size, MIB)
