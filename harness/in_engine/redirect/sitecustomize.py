"""Make Python import a hunt's checkout wherever an editable install names another tree.

Python runs this file at start-up when its folder is on PYTHONPATH. It serves every form of
editable install, since it looks only at where a module was found.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys

TYPE_CHECKING = False  # `typing` would slow every start
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

WORKING_TREE = os.path.realpath(os.environ.get("NIGHTOWL_WORKING_TREE", os.devnull))
CHECKOUT = os.path.realpath(os.environ.get("NIGHTOWL_ENGINE_CHECKOUT", os.devnull))
BUILDS = os.path.dirname(os.path.dirname(CHECKOUT))  # each checkout is BUILDS/NAME/tree


def counterpart(path: str) -> str | None:
    """The checkout's path for one in the working tree, or in another commit's checkout."""
    real = os.path.realpath(path) + os.sep
    if real.startswith(BUILDS + os.sep):
        _, folder, place = [*real[len(BUILDS) + 1 :].split(os.sep, 2), "", ""][:3]
        if folder != "tree" or real.startswith(CHECKOUT + os.sep):
            return None
    elif real.startswith(WORKING_TREE + os.sep):
        place = real[len(WORKING_TREE) + 1 :]
    else:
        return None
    # An environment may lie within the tree, and is the same for every commit.
    library = os.path.realpath(os.path.dirname(os.__file__)) + os.sep
    if "site-packages" in place.split(os.sep) or real.startswith(library):
        return None
    return os.path.normpath(os.path.join(CHECKOUT, place))


def is_generated(path: str) -> bool:
    """Whether git ignores the file, as it does a `_version.py`."""
    import subprocess

    asking = ["git", "-C", os.path.dirname(path), "check-ignore", "--quiet", path]
    return subprocess.run(asking, capture_output=True).returncode == 0


def with_generated_files(spec: ModuleSpec) -> ModuleSpec:
    """Let a package of the checkout also find what an install generated in the working tree."""
    folders = spec.submodule_search_locations
    if folders and folders[0].startswith(CHECKOUT + os.sep) and "site-packages" not in folders[0]:
        folders.append(WORKING_TREE + folders[0][len(CHECKOUT) :])
    return spec


class CheckoutFinder:
    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        later = sys.meta_path[sys.meta_path.index(cls) + 1 :]
        specs = (f.find_spec(name, path, target) for f in later if hasattr(f, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec is None or not spec.origin or not spec.has_location:
            return spec
        if not (moved := counterpart(spec.origin)):
            return with_generated_files(spec)
        if os.path.exists(moved):
            own = importlib.util.spec_from_file_location(name, moved)
            return own and with_generated_files(own)
        if not spec.origin.endswith(".py"):
            cause = f"{spec.origin} was compiled from another commit; build each one with --build"
            raise ImportError(cause, name=name)
        if is_generated(spec.origin):
            return spec
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)


def run_the_hidden_sitecustomize() -> None:
    here = os.path.dirname(__file__)
    elsewhere = [entry for entry in sys.path if entry != here]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", elsewhere)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if __name__ == "sitecustomize":
    # For modules that the working tree lacks, and for importers that bypass the finder.
    for entry in [entry for entry in sys.path if os.path.isdir(entry)]:
        if moved_entry := counterpart(entry):
            sys.path.insert(sys.path.index(entry), moved_entry)
    sys.meta_path.insert(0, CheckoutFinder)
    run_the_hidden_sitecustomize()
