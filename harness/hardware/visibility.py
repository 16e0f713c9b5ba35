"""The *_VISIBLE_DEVICES variables: obeying the user's, and writing the engine's.

An entry is a number or the beginning of a UUID. The list ends at the first entry that names no GPU,
and an empty one hides all.

NVIDIA obeys CUDA_VISIBLE_DEVICES. The engine gets that with CUDA_DEVICE_ORDER=PCI_BUS_ID, and gets
UUIDs on a host with MIG slices.

AMD obeys ROCR_VISIBLE_DEVICES; then, counting within what that leaves, HIP_VISIBLE_DEVICES or else
CUDA_VISIBLE_DEVICES. The engine gets the last two equal, as vLLM requires. HIP's numbers follow the
driver's topology nodes.
"""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from harness.hardware.host import Device, Vendor
from harness.hardware.probes.base import Gpu

MASKS: dict[Vendor, tuple[str, ...]] = {
    "nvidia": ("CUDA_VISIBLE_DEVICES",),
    "amd": ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"),
}


def visible_gpus(vendor: Vendor, gpus: Sequence[Gpu], environment: Mapping[str, str]) -> list[Gpu]:
    """Those that the vendor's runtime would use, each with the selector that names it there."""
    cuda_mask = environment.get("CUDA_VISIBLE_DEVICES")
    if vendor == "nvidia":
        # Numbers where they will do, since older vLLM reads nothing else. MIG needs UUIDs.
        by_uuid = any(gpu.device.is_mig_slice for gpu in gpus)
        named = [_named(gpu, gpu.device.id if by_uuid else str(gpu.ordinal)) for gpu in gpus]
        return _masked(named, cuda_mask)
    # ROCR's mask comes first, and HIP's counts within what it leaves.
    left = _masked(gpus, environment.get("ROCR_VISIBLE_DEVICES"))
    renumbered = [_named(replace(gpu, ordinal=n), str(n)) for n, gpu in enumerate(left)]
    return _masked(renumbered, environment.get("HIP_VISIBLE_DEVICES", cuda_mask))


def engine_environment(devices: Sequence[Device]) -> dict[str, str]:
    """What to add to Nightowl's own environment, so that an engine sees only `devices`."""
    selectors = ",".join(device.selector for device in devices)
    vendors = {device.vendor for device in devices}
    if "nvidia" in vendors:
        # NVML's order. CUDA's own default is the fastest first.
        return {"CUDA_VISIBLE_DEVICES": selectors, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    if "amd" in vendors:
        # vLLM refuses to start if these two differ.
        return {"HIP_VISIBLE_DEVICES": selectors, "CUDA_VISIBLE_DEVICES": selectors}
    return {}


def _named(gpu: Gpu, selector: str) -> Gpu:
    return replace(gpu, device=replace(gpu.device, selector=selector))


def _masked(gpus: Sequence[Gpu], mask: str | None) -> list[Gpu]:
    """A mask lists numbers or UUIDs' beginnings, and ends at the first that names no one GPU."""
    if mask is None:
        return list(gpus)
    chosen: list[Gpu] = []
    for entry in mask.split(","):
        named = [gpu for gpu in gpus if _is_called(gpu, entry.strip().casefold())]
        if len({gpu.ordinal for gpu in named}) != 1:
            break
        chosen += [gpu for gpu in named if gpu not in chosen]
    return chosen


def _is_called(gpu: Gpu, entry: str) -> bool:
    if entry.startswith(("gpu-", "mig-")):
        return any(uuid.casefold().startswith(entry) for uuid in gpu.uuids)
    return entry == str(gpu.ordinal)
