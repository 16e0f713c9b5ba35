"""Print, as JSON, which vLLM this Python would import, without importing it."""

from __future__ import annotations

import json
import platform
import runpy
from importlib import metadata, util
from pathlib import Path

# A change in one of these can explain a failure that no commit does.
PACKAGES = ("torch", "triton", "transformers", "flashinfer-python")


def installed_version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def main() -> None:
    spec = util.find_spec("vllm")
    origin = Path(spec.origin) if spec and spec.origin else None
    version_file = origin.with_name("_version.py") if origin else None
    stamped = runpy.run_path(str(version_file)) if version_file and version_file.is_file() else {}
    packages = {name: version for name in PACKAGES if (version := installed_version(name))}
    cache = origin.parent / "config" / "cache.py" if origin else None
    settings = cache.read_text("utf-8") if cache and cache.is_file() else ""
    description = {
        "installed": origin is not None,
        "version": stamped.get("__version__") or installed_version("vllm"),
        "commit_id": stamped.get("__commit_id__"),
        "takes_all_memory": "def resolved_gpu_memory_utilization" in settings,
        "packages": {"python": platform.python_version(), **packages},
    }
    print(json.dumps(description))


if __name__ == "__main__":
    main()
