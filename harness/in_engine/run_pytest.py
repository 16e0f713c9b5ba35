"""Run pytest with the recorder, on the vLLM that is installed.

pytest puts a checkout's root on the path, where an uncompiled `vllm` folder would hide the
engine under test. Importing the engine first settles which one the tests get.
"""

from __future__ import annotations

import importlib.machinery
import importlib.metadata
import importlib.util
import os
import sys
from collections.abc import Iterable
from typing import Any

# What vLLM's tests need beyond vLLM, with what that needs in turn. All of it is plain Python.
LENT = {"pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments", "tblib"}
FOLDERS = [os.environ.get("NIGHTOWL_LENT_PACKAGES", os.devnull)]


class Lender:
    """Finds those packages in Nightowl's own environment, if the engine's lacks them."""

    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        return importlib.machinery.PathFinder.find_spec(name, FOLDERS) if name in LENT else None

    def find_distributions(self, context: Any) -> Iterable[importlib.metadata.Distribution]:
        if context.name not in LENT or context.path == FOLDERS:
            return ()
        return importlib.metadata.distributions(name=context.name, path=FOLDERS)


# Also in a test's spawned child, which imports this file again.
sys.meta_path.append(Lender())

if __name__ == "__main__":
    import pytest

    if importlib.util.find_spec("vllm"):
        importlib.import_module("vllm")
    sys.exit(pytest.main(["-p", "nightowl_recorder", *sys.argv[1:]]))
