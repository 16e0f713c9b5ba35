"""AMD GPUs through `rocminfo`, which also works under WSL. It knows nothing of their state."""

import re

from harness.hardware.probes.amd_cards import Card, inventory
from harness.hardware.probes.base import Inventory, known, run_tool, unreadable, whole_number

NAME = "rocminfo"

_GLOBAL_POOL_KIB = re.compile(r"Segment: +GLOBAL.*\n *Size: +([0-9]{1,20})")


def read() -> Inventory:
    return parse(run_tool(NAME))


def parse(output: str) -> Inventory:
    agents = re.split(r"^Agent \d+", output, flags=re.MULTILINE)[1:]
    if not agents:
        raise unreadable(output)
    return inventory([_card(a) for a in agents if _field(a, "Device Type") == "GPU"], NAME)


def _card(agent: str) -> Card:
    pools = [int(size) * 1024 for size in _GLOBAL_POOL_KIB.findall(agent)]
    location = whole_number(_field(agent, "BDFID"))
    return Card(
        name=_field(agent, "Marketing Name"),
        architecture=_field(agent, "Name"),
        total_bytes=max(pools, default=None),
        pci_address=_pci_address(location) if location else None,
        serial=_field(agent, "Uuid"),
    )


def _field(agent: str, name: str) -> str | None:
    """The first of that name: the agent's instruction sets have a `Name` too."""
    match = re.search(rf"^ *{name}:(.*)", agent, re.MULTILINE)
    return known(match[1]) if match else None


def _pci_address(location: int) -> str:
    """BDFID packs bus, device and function. It lacks the domain, which is 0 on most hosts."""
    return f"0000:{location >> 8:02x}:{location >> 3 & 0x1F:02x}.{location & 7}"
