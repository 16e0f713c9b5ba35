"""Stands in for a CUDA torch on one L4, whose memory all processes share through a folder."""

import os
from pathlib import Path
from types import SimpleNamespace as Names

__version__, uint8 = "2.13.0+cu130", "uint8"
version = Names(cuda="13.0", hip=None)
_TOTAL, _CONTEXT = 22_563 << 20, 200 << 20
_FOLDER = Path(os.environ["STAND_IN_GPU_MEMORY"])
_OWN = _FOLDER / str(os.getpid())
_OWN.write_text(str(_CONTEXT))


def _free():
    living = (path for path in _FOLDER.iterdir() if Path("/proc", path.name).exists())
    return _TOTAL - sum(int(path.read_text()) for path in living)


def ones(count, dtype, device):
    if count > _free():
        raise RuntimeError("CUDA out of memory. Tried to allocate 1024.00 MiB.")
    _OWN.write_text(str(int(_OWN.read_text()) + count))


cuda = Names(
    is_available=lambda: True,
    device_count=lambda: len(os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")),
    synchronize=lambda device: None,
    mem_get_info=lambda device=None: (_free(), _TOTAL),
    get_device_properties=lambda index: Names(
        name="NVIDIA L4", major=8, minor=9, total_memory=_TOTAL
    ),
)
