import os

import pytest

from tests.support.gpus import FakeGpus


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Give this process, and those that it starts, made-up GPUs."""
    for name in list(os.environ):
        if name.endswith("_VISIBLE_DEVICES") or name.startswith("NIGHTOWL_"):
            monkeypatch.delenv(name)
    return lambda *cards, **options: FakeGpus(tmp_path / "gpus", cards, **options).apply(
        monkeypatch
    )


@pytest.fixture
def fake_engine(tmp_path, monkeypatch):
    """Put a stand-in torch, and a vLLM of that version, where a started Python finds them."""

    def write(hip=None, devices=0, version="0.32.0+rocm", free_gib=24):
        packages = tmp_path / "packages"
        (packages / "vllm-1.dist-info").mkdir(parents=True)
        (packages / "vllm-1.dist-info/METADATA").write_text(f"Name: vllm\nVersion: {version}\n")
        (packages / "torch.py").write_text(TORCH.format(hip=hip, count=devices, free=free_gib))
        monkeypatch.setenv("PYTHONPATH", str(packages))
        return packages

    return write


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
