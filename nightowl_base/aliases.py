"""Make Python's imports follow the table of moved names."""

import importlib.util
import pkgutil
import sys
from collections import defaultdict
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from nightowl_base.moved import MOVED

ROOT = Path(__file__).parents[1]

# By today's module: the names that it is asked for and no longer holds, and where those are.
_DEPARTED: defaultdict[str, dict[str, str]] = defaultdict(dict)
for _released, _today in MOVED.items():
    _module, _, _name = _released.partition(":")
    if _name:
        _DEPARTED[MOVED.get(_module, _module)][_name] = _today


class _Alias(SourceFileLoader):
    """Gives today's module itself under its released name."""

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[self.name] = importlib.import_module(MOVED[self.name])


class _Forwarding(SourceFileLoader):
    """Loads a module, and has it answer for the names that have left it."""

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        departed = _DEPARTED[self.name]

        def find(name: str) -> Any:
            if name == "__all__":
                return [each for each in (*vars(module), *departed) if not each.startswith("_")]
            if name not in departed:
                raise AttributeError(f"module {self.name!r} has no attribute {name!r}")
            return pkgutil.resolve_name(departed[name])

        vars(module).update(__getattr__=find, __dir__=lambda: [*vars(module), *departed])


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        if name not in MOVED and name not in _DEPARTED:
            return None
        # A project's own `harness.matrix.job` is none of Nightowl's business.
        own = str(ROOT.joinpath(*name.split(".")[:-1]))
        found = PathFinder.find_spec(name, path)
        if found is None and name in MOVED and own in (path or ()):
            # With today's file as its source, `python -m` runs it under the released name too.
            today = importlib.util.find_spec(MOVED[name])
            return today and ModuleSpec(name, _Alias(name, str(today.origin)), origin=today.origin)
        if found and found.origin and found.origin.startswith(own) and name in _DEPARTED:
            found.loader = _Forwarding(name, found.origin)
        return found


def follow_moves() -> None:
    sys.meta_path.insert(0, _Finder)
