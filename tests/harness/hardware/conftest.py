import os

import pytest

from tests.support.gpus import FakeGpus
from tests.support.stand_in_torch import TORCH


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
