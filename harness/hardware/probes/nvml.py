"""NVIDIA GPUs through NVML, in a process of its own: a call into a sick driver may never return."""

import ctypes
import sys
from collections.abc import Callable
from typing import Any

import msgspec

from harness.hardware.host import Device
from harness.hardware.probes.base import (
    Gpu,
    Inventory,
    ToolMissingError,
    find_json,
    run,
    unmasked_environment,
)

NAME = "nvml"


def read() -> Inventory:
    try:
        ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        raise ToolMissingError from None
    # -P: a folder named `harness` in the user's project must not stand in for this one.
    output = run([sys.executable, "-P", "-m", __name__], unmasked_environment())
    return msgspec.convert(find_json(output), Inventory)


class _Library:
    def __init__(self, bindings: Any) -> None:
        self.nvml = bindings

    def inventory(self) -> Inventory:
        self.nvml.nvmlInit()
        ordinals = range(self.nvml.nvmlDeviceGetCount())
        gpus = [gpu for ordinal in ordinals for gpu in self._gpus_at(ordinal)]
        return Inventory(gpus, self.nvml.nvmlSystemGetDriverVersion())

    def _gpus_at(self, ordinal: int) -> list[Gpu]:
        """The GPU itself or, in MIG mode, its slices."""
        nvml = self.nvml
        card = self._optional(nvml.nvmlDeviceGetHandleByIndex, ordinal)
        if card is None:
            return []
        mig_mode = self._optional(nvml.nvmlDeviceGetMigMode, card)
        if not mig_mode or mig_mode[0] != nvml.NVML_DEVICE_MIG_ENABLE:
            return [self._gpu(ordinal, card, card)]
        slots = range(nvml.nvmlDeviceGetMaxMigDeviceCount(card))
        slices = (self._optional(nvml.nvmlDeviceGetMigDeviceHandleByIndex, card, n) for n in slots)
        return [self._gpu(ordinal, card, handle) for handle in slices if handle is not None]

    def _gpu(self, ordinal: int, card: object, handle: object) -> Gpu:
        nvml = self.nvml
        uuid = nvml.nvmlDeviceGetUUID(handle)
        capability = self._optional(nvml.nvmlDeviceGetCudaComputeCapability, card)
        memory = self._optional(nvml.nvmlDeviceGetMemoryInfo, handle)
        return Gpu(
            device=Device(
                vendor="nvidia",
                id=uuid,
                name=nvml.nvmlDeviceGetName(handle),
                architecture=capability and f"sm_{capability[0]}{capability[1]}",
                total_memory_bytes=memory and memory.total,
                source=NAME,
            ),
            ordinal=ordinal,
            uuids=(uuid, nvml.nvmlDeviceGetUUID(card)),
            used_bytes=memory and memory.used,
            # Volatile: since the driver was loaded. The aggregate count outlives a repair.
            uncorrected_errors=self._optional(
                nvml.nvmlDeviceGetTotalEccErrors,
                card,
                nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED,
                nvml.NVML_VOLATILE_ECC,
            ),
        )

    def _optional(self, function: Callable[..., Any], *arguments: object) -> Any:
        """None where this GPU, driver or user has no answer. A lost GPU still raises."""
        nvml = self.nvml
        try:
            return function(*arguments)
        except (
            nvml.NVMLError_NotSupported,
            nvml.NVMLError_NoPermission,
            nvml.NVMLError_NotFound,
            nvml.NVMLError_FunctionNotFound,
        ):
            return None


if __name__ == "__main__":
    import pynvml

    try:
        print(msgspec.json.encode(_Library(pynvml).inventory()).decode())
    except pynvml.NVMLError as error:
        sys.exit(str(error))
