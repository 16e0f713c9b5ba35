"""Baselines are plain files beside the matrix: `baselines/LANE/CHECK.json`."""

import hashlib
import re
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from evals.gates.measurement import Reference
from nightowl_base.errors import InputError
from nightowl_base.textfile import MIB, read_text, write_atomically
from nightowl_base.versioned import decode_versioned

FORMAT_VERSION = 1
MAX_BYTES = 64 * MIB


class BaselineSource(msgspec.Struct, frozen=True):
    """An attempt that was accepted."""

    id: str
    commit: str
    started_at: datetime


class Baseline(msgspec.Struct, frozen=True, kw_only=True):
    format: int
    check: str
    lane: str
    accepted_at: datetime
    attempts: list[BaselineSource]
    reference: Reference


def baselines_folder(matrix: Path) -> Path:
    return matrix.absolute().parent / "baselines"


def baseline_path(matrix: Path, check: str, lane: str) -> Path:
    return baselines_folder(matrix) / _file_name(lane) / f"{_file_name(check)}.json"


def load_baseline(path: Path | None) -> Baseline | None:
    return read_baseline(path) if path and path.exists() else None


def read_baseline(path: Path) -> Baseline:
    text = read_text(path, MAX_BYTES)
    try:
        return decode_versioned(text, Baseline, FORMAT_VERSION, path)
    except (msgspec.DecodeError, RecursionError) as error:
        conflict = re.search(r"^<{7} ", text, re.MULTILINE)
        line = text.count("\n", 0, conflict.start()) + 1 if conflict else None
        cause = "it holds a merge conflict" if conflict else error
        way_out = "restore it, or replace it with `nightowl baseline accept`"
        raise InputError(f"is not a baseline: {cause}; {way_out}", path, line) from None


def write_baseline(path: Path, baseline: Baseline) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, _layout(msgspec.to_builtins(baseline), "") + "\n")


def _layout(value: Any, indent: str) -> str:
    """JSON with a question, or a text's tokens, on each line, so that a diff can be read."""
    inner = indent + " "
    if isinstance(value, dict) and value:
        lines = (f"{inner}{_layout(k, '')}: {_layout(v, inner)}" for k, v in value.items())
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and value and isinstance(value[0], dict | list):
        return "[\n" + ",\n".join(inner + _layout(v, inner) for v in value) + f"\n{indent}]"
    return msgspec.json.encode(value).decode()


def _file_name(name: str) -> str:
    """The name itself where that is safe; else what is safe of it, and a hash."""
    safe = re.sub(r"[^A-Za-z0-9_.+=@-]|^\.", "_", name)[:200]
    return name if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
