"""AMD GPUs through `rocm-smi`. Its JSON leaves out the table of ECC errors."""

from typing import Any

from harness.hardware.probes.amd_cards import Card, inventory
from harness.hardware.probes.base import (
    Inventory,
    find_json,
    known,
    run_tool,
    unreadable,
    whole_number,
)

NAME = "rocm-smi"


def read() -> Inventory:
    shown = ("--showproductname", "--showbus", "--showuniqueid", "--showdriverversion")
    return parse(run_tool(NAME, *shown, "--showmeminfo", "vram", "--json"))


def parse(output: str) -> Inventory:
    document = find_json(output)
    if not isinstance(document, dict):
        raise unreadable(output)
    # "Card series" became "Card Series" in ROCm 6.
    sections = {
        name: {key.lower(): value for key, value in section.items()}
        for name, section in document.items()
        if isinstance(section, dict)
    }
    names = [name for name in sections if name.startswith("card")]
    names.sort(key=lambda name: whole_number(name.removeprefix("card")) or 0)
    driver = known(sections.get("system", {}).get("driver version"))
    return inventory([_card(sections[name]) for name in names], NAME, driver)


def _card(values: dict[str, Any]) -> Card:
    return Card(
        name=known(values.get("card series")),
        architecture=known(values.get("gfx version")),
        total_bytes=whole_number(values.get("vram total memory (b)")),
        pci_address=known(values.get("pci bus")),
        node=whole_number(values.get("node id")),
        serial=known(values.get("unique id")),
        used_bytes=whole_number(values.get("vram total used memory (b)")),
    )
