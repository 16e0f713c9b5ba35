"""Read a stored JSON object that states its format's version."""

from pathlib import Path
from typing import TypeVar

import msgspec

from nightowl_base.errors import InputError

Record = TypeVar("Record")


class _Versioned(msgspec.Struct):
    format: int


def decode_versioned(content: bytes | str, shape: type[Record], newest: int, path: Path) -> Record:
    """The version is read first, so that a newer file is named as such and not as damaged."""
    version = msgspec.json.decode(content, type=_Versioned).format
    if version > newest:
        known = f"this Nightowl reads up to {newest}"
        raise InputError(f"has format {version}, and {known}; upgrade Nightowl", path)
    return msgspec.json.decode(content, type=shape)
