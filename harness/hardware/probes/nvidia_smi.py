"""NVIDIA GPUs through `nvidia-smi`."""

import re

from msgspec.structs import replace

from harness.hardware.host import GIB, Device
from harness.hardware.probes.base import (
    MIB,
    Gpu,
    Inventory,
    ProbeError,
    known,
    run_tool,
    unreadable,
    whole_number,
)

NAME = "nvidia-smi"

# The name is last, so that a comma in it does no harm.
_FIELDS = (
    "index",
    "uuid",
    "driver_version",
    "memory.total",
    "memory.used",
    "ecc.errors.uncorrected.volatile.total",
    "mig.mode.current",
    "compute_cap",
    "name",
)
_LISTED = re.compile(
    r"^(?:GPU \d+:.*|\s+MIG (?P<profile>\S+)\s+Device\s+\d+: )\(UUID: (?P<uuid>[^)]+)\)",
    re.MULTILINE,
)


def read() -> Inventory:
    rows = _query(_FIELDS)
    in_mig_mode = any(row.get("mig.mode.current") == "Enabled" for row in rows)
    profiles = _slice_profiles(run_tool(NAME, "-L")) if in_mig_mode else {}
    gpus = []
    for row in rows:
        card = _gpu(row)
        if row.get("mig.mode.current") == "Enabled":
            gpus += [_slice(card, *entry) for entry in profiles.get(card.device.id, {}).items()]
        else:
            gpus.append(card)
    return Inventory(gpus, known(rows[0]["driver_version"]))


def _query(fields: tuple[str, ...]) -> list[dict[str, str]]:
    try:
        output = run_tool(NAME, f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits")
    except ProbeError as error:
        # An old driver refuses the whole query for one field that it does not know.
        for field in {"compute_cap", "mig.mode.current"}.intersection(fields):
            if f'"{field}" is not a valid field' in str(error):
                return _query(tuple(other for other in fields if other != field))
        raise
    return parse_rows(output, fields)


def parse_rows(output: str, fields: tuple[str, ...]) -> list[dict[str, str]]:
    rows = []
    for line in output.splitlines():
        values = [value.strip() for value in line.split(",", len(fields) - 1)]
        if len(values) == len(fields) and values[0].isdecimal() and known(values[1]):
            rows.append(dict(zip(fields, values, strict=True)))
        elif line.strip() and not line.startswith("WARNING"):
            raise unreadable(line)
    if not rows:
        raise unreadable(output)
    return rows


def _gpu(row: dict[str, str]) -> Gpu:
    capability = known(row.get("compute_cap"))
    return Gpu(
        device=Device(
            vendor="nvidia",
            id=row["uuid"],
            name=known(row["name"]) or "NVIDIA GPU",
            architecture=capability and f"sm_{capability.replace('.', '')}",
            total_memory_bytes=whole_number(row["memory.total"], MIB),
            source=NAME,
        ),
        ordinal=int(row["index"]),
        uuids=(row["uuid"],),
        used_bytes=whole_number(row["memory.used"], MIB),
        uncorrected_errors=whole_number(row["ecc.errors.uncorrected.volatile.total"]),
    )


def _slice_profiles(listing: str) -> dict[str, dict[str, str]]:
    """For each GPU's UUID, the profile (`1g.10gb`) of each of its slices' UUIDs."""
    cards: dict[str, dict[str, str]] = {}
    slices: dict[str, str] = {}
    for match in _LISTED.finditer(listing):
        if match["profile"]:
            slices[match["uuid"]] = match["profile"]
        else:
            slices = cards[match["uuid"]] = {}
    return cards


def _slice(card: Gpu, uuid: str, profile: str) -> Gpu:
    """The listing has no figures for a slice: its memory is the nominal size in its profile."""
    size = re.search(r"(\d+)gb", profile)
    device = replace(
        card.device,
        id=uuid,
        name=f"{card.device.name} MIG {profile}",
        total_memory_bytes=int(size[1]) * GIB if size else None,
    )
    return replace(card, device=device, uuids=(uuid, card.device.id), used_bytes=None)
