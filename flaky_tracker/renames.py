"""Renamed checks keep their history. Each rename is a small file in the home."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import msgspec

from flaky_tracker.home import Home
from nightowl_base.errors import InputError
from nightowl_base.textfile import MIB, read_text, write_atomically


class _Rename(msgspec.Struct):
    old: str
    new: str


@dataclass(frozen=True)
class Renames:
    new_names: dict[str, str]

    def chain(self, check: str) -> list[str]:
        """The names that a check went on to have, from this one to its current one."""
        names = [check]
        while (name := self.new_names.get(names[-1])) is not None and name not in names:
            names.append(name)
        return names

    def current(self, check: str) -> str:
        return self.chain(check)[-1]

    def all_names(self, check: str) -> list[str]:
        """Every name that this check has been recorded under, the current one first."""
        current = self.current(check)
        former = (old for old in self.new_names if old != current and self.current(old) == current)
        return [current, *sorted(former)]


def load_renames(home: Home, problems: list[InputError] | None = None) -> Renames:
    """A bad file is an error, or is added to `problems` where that is given."""
    new_names = {}
    for path in sorted(_folder(home).glob("[!.]*.json")):
        try:
            rename = _read(path)
            new_names[rename.old] = rename.new
        except InputError as problem:
            if problems is None:
                raise
            problems.append(problem)
    return Renames(new_names)


def record_rename(home: Home, old: str, new: str) -> None:
    if old == new or not new.strip():
        raise InputError(f'"{old}" needs a new name that differs from it')
    if old in load_renames(home).chain(new):
        raise InputError(
            f'"{new}" was itself renamed to "{old}"; take that back with `nightowl rename --undo`'
        )
    _folder(home).mkdir(parents=True, exist_ok=True)
    write_atomically(_path(home, old), msgspec.json.encode(_Rename(old, new)) + b"\n")


def undo_rename(home: Home, old: str, new: str) -> None:
    path = _path(home, old)
    if not path.exists() or _read(path).new != new:
        raise InputError(f'"{old}" was not renamed to "{new}"', _folder(home))
    path.unlink()


def _read(path: Path) -> _Rename:
    try:
        return msgspec.json.decode(read_text(path, MIB), type=_Rename)
    except msgspec.DecodeError as error:
        raise InputError(f"is not a rename: {error}", path) from None


def _folder(home: Home) -> Path:
    return home.folder / "renames"


def _path(home: Home, old: str) -> Path:
    # Check names hold slashes and brackets, and can outgrow a file name.
    return _folder(home) / f"{hashlib.sha256(old.encode()).hexdigest()[:16]}.json"
