"""Live beside a project that has a `harness` or an `evals` of its own.

`python -m nightowl_base.namesakes MODULE` runs one of Nightowl's modules in such a project.
"""

import runpy
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType

from nightowl_base.aliases import ROOT

_PACKAGES = ("evals", "flaky_tracker", "harness")
_set_aside: dict[str, ModuleType] = {}  # Nightowl's own modules, while the project has the names


def shared_path(package: str) -> list[str]:
    """List the project's folders of that name that have no `__init__.py`, and then Nightowl's.

    Python would otherwise let an installed package hide such a folder.
    """
    folders = (Path(entry, package).absolute() for entry in sys.path)
    bare = [f for f in folders if f.is_dir() and not (f / "__init__.py").exists()]
    return [*map(str, bare), str(ROOT / package)]


def taken_names() -> list[str]:
    """List those of Nightowl's packages whose name would lead to a project's code."""

    def folders(package: str) -> list[str]:
        if package in sys.modules:
            return list(getattr(sys.modules[package], "__path__", ()))
        spec = find_spec(package)
        is_own = spec and spec.origin == str(ROOT / package / "__init__.py")
        return shared_path(package) if is_own else []

    return [package for package in _PACKAGES if folders(package) != [str(ROOT / package)]]


@contextmanager
def own_packages() -> Iterator[None]:
    """Make those names mean Nightowl's packages within the block, and the project's after it."""
    taken = taken_names()
    theirs = _take_out(sys.modules, taken)
    sys.modules.update(_take_out(_set_aside, taken))
    try:
        for package in (package for package in taken if package not in sys.modules):
            spec = PathFinder.find_spec(package, [str(ROOT)])
            assert spec is not None
            assert spec.loader is not None
            module = sys.modules[package] = module_from_spec(spec)
            spec.loader.exec_module(module)
            module.__path__ = [str(ROOT / package)]
        yield
    finally:
        _set_aside.update(_take_out(sys.modules, taken))
        sys.modules.update(theirs)


def _take_out(modules: dict[str, ModuleType], packages: Collection[str]) -> dict[str, ModuleType]:
    names = [name for name in list(modules) if name.partition(".")[0] in packages]
    return {name: modules.pop(name) for name in names}


if __name__ == "__main__":
    with own_packages():
        runpy.run_module(sys.argv.pop(1), run_name="__main__")
