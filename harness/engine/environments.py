"""Make Python environments in the cache, with uv."""

import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from uv import find_uv_bin

from harness.engine.cached import Workshop
from harness.engine.sources import pip_settings_for_uv
from nightowl_base.cache import cache_folder
from nightowl_base.errors import InfraError

_GIB = 1024**3


def python_in(folder: Path) -> Path:
    return folder / "bin" / "python"


def create_environment(workshop: Workshop, needs_gib: float, python: str = sys.executable) -> None:
    free = shutil.disk_usage(workshop.folder).free / _GIB
    if free < needs_gib:
        raise InfraError(
            f"{workshop.folder.name} needs {needs_gib:g} GiB, and {workshop.folder.parent} has "
            f"{free:.1f} GiB free; free some space or set NIGHTOWL_CACHE",
            "disk_full",
        )
    _uv(workshop, "making an environment", ["venv", "--python", python, str(workshop.folder)])


def install_packages(
    workshop: Workshop, doing: str, arguments: Sequence[str], only_index: str | None = None
) -> None:
    target = ["--python", str(python_in(workshop.folder))]
    indexes = (
        ["--no-config", "--default-index", only_index] if only_index else pip_settings_for_uv()
    )
    _uv(workshop, doing, ["pip", "install", *target, *indexes, *arguments])


def _uv(workshop: Workshop, doing: str, arguments: list[str]) -> None:
    # On one file system uv links files out of its cache instead of copying them.
    environment = {"UV_CACHE_DIR": str(cache_folder() / "uv"), **os.environ}
    workshop.run(doing, [find_uv_bin(), *arguments], environment)
