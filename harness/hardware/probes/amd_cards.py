"""From what any of AMD's tools says of its cards to one inventory, in the runtime's order."""

import re
from collections import Counter
from dataclasses import dataclass

from harness.hardware.host import Device
from harness.hardware.probes.base import Gpu, Inventory

# Where the minor version is 0, some smi tools print the last, hexadecimal digit in decimal.
_MISPRINTED = re.compile(r"(gfx(?:9|1\d)0)(0\d|1[0-5])")


@dataclass(frozen=True, kw_only=True)
class Card:
    name: str | None
    architecture: str | None
    total_bytes: int | None
    pci_address: str | None = None
    # The kernel driver's topology node.
    node: int | None = None
    # `0x…` or `GPU-…`: sixteen hexadecimal digits.
    serial: str | None = None
    used_bytes: int | None = None
    uncorrected_errors: int | None = None


def inventory(cards: list[Card], source: str, driver: str | None = None) -> Inventory:
    # The smi tools number cards by PCI address or DRM node. HIP numbers them by topology node,
    # and on a host with eight the orders differ.
    if all(card.node is not None for card in cards):
        cards = sorted(cards, key=lambda card: card.node or 0)
    addresses = Counter(card.pci_address for card in cards)
    gpus = []
    for ordinal, card in enumerate(cards):
        # The PCI address is the one name that all of the tools know, so locks agree across them.
        address = card.pci_address if addresses[card.pci_address] == 1 else None
        architecture = card.architecture and card.architecture.partition(":")[0]
        if misprinted := _MISPRINTED.fullmatch(architecture or ""):
            architecture = f"{misprinted[1]}{int(misprinted[2]):x}"
        serial = re.fullmatch(r"(?:0x|GPU-)([0-9a-fA-F]+)", card.serial or "")
        device = Device(
            vendor="amd",
            id=address.lower() if address else f"amd-{ordinal}",
            name=card.name or "AMD GPU",
            architecture=architecture,
            total_memory_bytes=card.total_bytes,
            source=source,
        )
        gpus.append(
            Gpu(
                device=device,
                ordinal=ordinal,
                uuids=(f"GPU-{int(serial[1], 16):016x}",) if serial else (),
                used_bytes=card.used_bytes,
                uncorrected_errors=card.uncorrected_errors,
            )
        )
    return Inventory(gpus, driver)
