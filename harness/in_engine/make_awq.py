"""Write a model as a 4-bit checkpoint in AWQ's format: `python make_awq.py MODEL FOLDER`.

Weights are rounded to the nearest step, with no calibration. That exercises an engine's AWQ
loader and kernels, which is all that it is for.
"""

import json
import shutil
import sys
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from safetensors.torch import load_file, save_file

GROUP_SIZE = 64
LEVELS = 15
NIBBLE_ORDER = (0, 2, 4, 6, 1, 3, 5, 7)  # which of eight columns each nibble of an int32 holds
SMALL_FILES = ("*.json", "*.txt", "*.model", "*.jinja")


def pack(levels: torch.Tensor) -> torch.Tensor:
    columns = levels.to(torch.int32).reshape(levels.shape[0], -1, 8)
    packed = torch.zeros(columns.shape[:2], dtype=torch.int32)
    for nibble, column in enumerate(NIBBLE_ORDER):
        packed |= columns[..., column] << (4 * nibble)
    return packed


def quantize(weight: torch.Tensor) -> dict[str, torch.Tensor]:
    outputs, inputs = weight.shape
    groups = weight.float().T.reshape(inputs // GROUP_SIZE, GROUP_SIZE, outputs)
    low, high = groups.amin(1).clamp(max=0), groups.amax(1).clamp(min=0)
    scales = ((high - low) / LEVELS).clamp(min=1e-5).to(weight.dtype)
    zeros = (-low / scales).round().clamp(0, LEVELS)
    levels = ((groups / scales[:, None]).round() + zeros[:, None]).clamp(0, LEVELS)
    return {
        "qweight": pack(levels.reshape(inputs, outputs)),
        "qzeros": pack(zeros),
        "scales": scales.contiguous(),
    }


def main(model: str, target: Path) -> None:
    source = Path(model)
    if not source.is_dir():
        patterns = [*SMALL_FILES, "*.safetensors"]
        source = Path(snapshot_download(model, allow_patterns=patterns, ignore_patterns="*/*"))
    tensors = {}
    for shard in sorted(source.glob("*.safetensors")):
        for name, tensor in load_file(shard).items():
            if name.endswith("_proj.weight"):
                layer = name.removesuffix("weight")
                tensors.update({layer + part: value for part, value in quantize(tensor).items()})
            else:
                tensors[name] = tensor
    save_file(tensors, target / "model.safetensors", metadata={"format": "pt"})
    for path in (path for pattern in SMALL_FILES for path in source.glob(pattern)):
        if not path.name.endswith(".index.json"):
            shutil.copyfile(path, target / path.name)
    config = json.loads((target / "config.json").read_text())
    config["quantization_config"] = {
        "quant_method": "awq",
        "bits": 4,
        "group_size": GROUP_SIZE,
        "zero_point": True,
        "version": "gemm",
    }
    (target / "config.json").write_text(json.dumps(config, indent=2))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
