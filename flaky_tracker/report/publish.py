"""Put a report's files into a folder: all of them or none, and nobody else's are touched."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nightowl_base.errors import InputError
from nightowl_base.locks import lock
from nightowl_base.textfile import MIB, read_text, write_atomically

# It lists the report's own files. The name has no leading dot, since uploaders drop such files.
MANIFEST = "nightowl-files.txt"
_DRAFT = ".nightowl-draft"
_MAX_MANIFEST_BYTES = 64 * MIB


def publish(folder: Path, files: Iterable[tuple[str, str]]) -> None:
    """`files` are relative paths with their content. They appear in that order."""
    if folder.exists() and not folder.is_dir():
        raise InputError("is not a folder; name one with --out", folder)
    folder.mkdir(parents=True, exist_ok=True)
    with _locked(folder):
        draft = folder / _DRAFT
        shutil.rmtree(draft, ignore_errors=True)  # what a killed writer left
        draft.mkdir()
        try:
            earlier = _listed(folder)
            names: list[str] = []
            for name, content in files:
                if name not in earlier and os.path.lexists(folder / name):
                    cause = "is not from an earlier report; move it, or name another --out"
                    raise InputError(cause, folder / name)
                (draft / str(len(names))).write_bytes(content.encode(errors="replace"))
                names.append(name)
            # Listed before they are moved, so that the next report owns whatever a kill leaves.
            _list(folder, earlier.union(names))
            try:
                _swap(folder, draft, names)
            except BaseException:
                _list(folder, earlier)
                raise
            _remove(folder, earlier.difference(names))
            _list(folder, names)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # NFS cannot lock a folder
            lock(descriptor)
        yield
    finally:
        os.close(descriptor)


def _listed(folder: Path) -> set[str]:
    if not (folder / MANIFEST).exists():
        return set()
    names = read_text(folder / MANIFEST, _MAX_MANIFEST_BYTES).splitlines()
    return {name for name in names if name and name[0] != "/" and ".." not in name.split("/")}


def _list(folder: Path, names: Iterable[str]) -> None:
    write_atomically(folder / MANIFEST, "".join(f"{name}\n" for name in sorted(names)))


def _swap(folder: Path, draft: Path, names: list[str]) -> None:
    for parent in {(folder / name).parent for name in names}:
        parent.mkdir(exist_ok=True)
    moves = [(draft / str(n), folder / name, draft / f"{n}.old") for n, name in enumerate(names)]
    try:
        for new, target, old in moves:
            if target.is_file():
                target.rename(old)
            new.rename(target)
    except BaseException:
        for new, target, old in moves:
            if old.exists():
                old.replace(target)
            elif not new.exists():
                target.unlink()
        raise


def _remove(folder: Path, names: set[str]) -> None:
    root = folder.resolve()
    for name in names:
        if (folder / name).parent.resolve().is_relative_to(root) and (folder / name).is_file():
            (folder / name).unlink()
    for parent in {(folder / name).parent for name in names} - {folder}:
        with suppress(OSError):  # it still holds files
            parent.rmdir()
