"""The source of a stand-in torch with AMD GPUs. Format it with `hip`, `count` and `free` GiB."""

TORCH = """
from types import SimpleNamespace as Names

__version__, uint8, GIB = "2.13.0", "uint8", 1024**3
version = Names(cuda=None, hip={hip!r})
free = {{f"cuda:{{index}}": {free} * GIB for index in range({count})}}

def ones(count, dtype, device):
    if count > free[device]:
        raise RuntimeError("HIP out of memory. Tried to allocate 1024.00 MiB.\\nAdvice follows.")
    free[device] -= count

cuda = Names(
    is_available=lambda: bool(free),
    device_count=lambda: len(free),
    synchronize=lambda device: None,
    mem_get_info=lambda device: (free[device], 24 * GIB),
    get_device_properties=lambda index: Names(
        name="AMD Radeon RX 7900 XTX", gcnArchName="gfx1100:xnack-", total_memory=24 * GIB
    ),
)
"""
