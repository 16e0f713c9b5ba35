"""A first matrix for someone who has none."""

from importlib.resources import files
from pathlib import Path

from nightowl_base.errors import InputError
from nightowl_base.textfile import write_atomically

_CONFIG = "configs/smollm2-360m.yaml"


def write_starter(path: Path, gpu_lane: str | None) -> list[Path]:
    """Write the matrix and its config, and return their paths. No file is ever replaced.

    `gpu_lane` is a line for `lanes`, such as `l4: {vendor: nvidia}`.
    """
    if path.exists():
        raise InputError("exists already; name another file with --matrix", path)
    matrix = files("harness.matrix").joinpath("starter.yaml").read_text()
    if gpu_lane:
        matrix = matrix.replace("\nlanes:\n", f"\nlanes:\n  {gpu_lane}\n")
        name = gpu_lane.partition(":")[0]
        matrix = matrix.replace("&everywhere [", f"&everywhere [{name}, ")
        for_gpus = files("harness.matrix").joinpath("starter-gpu.yaml").read_text()
        matrix += for_gpus.replace("GPU_LANE", name)
    config = files("evals.gsm8k").joinpath(_CONFIG).read_text()
    wanted = {path.parent / _CONFIG: config, path: matrix}
    new = [target for target in wanted if not target.exists()]
    for target in new:
        target.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(target, wanted[target])
    return new
