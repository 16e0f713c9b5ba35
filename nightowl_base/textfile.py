"""Read users' text files however they were saved, and write files whole or not at all."""

import json
import os
import re
import uuid
from collections.abc import Callable
from pathlib import Path

from nightowl_base.errors import InputError
from nightowl_base.streams import tell

MIB = 1024 * 1024

_CODE_PAGE = "cp1252"  # the only one: no detector tells code pages apart by a few letters


def sniff_encoding(head: bytes) -> str:
    """Name the form of Unicode that a file's first bytes call for."""
    # Leading zeros are a rotated log's hole, and no UTF-32 without its mark.
    return json.detect_encoding(head).replace("utf-32-be", "utf-8")


def decode(content: bytes, name: Path | str, warn: Callable[[str], None]) -> tuple[str, str]:
    """Turn bytes into text, and name their encoding. A code page is a guess, so it is told."""
    from bs4.dammit import UnicodeDammit

    unicode = sniff_encoding(content)
    found = UnicodeDammit(content, user_encodings=[unicode, _CODE_PAGE])
    text, encoding = found.unicode_markup or "", found.original_encoding or unicode
    if not encoding.startswith("utf"):
        # A mark, or valid UTF-8, beside the bad byte means damage and not another encoding.
        is_unmarked = unicode == "utf-8" and content.decode(unicode, "ignore").isascii()
        if encoding != _CODE_PAGE or not is_unmarked:
            line = content.decode(unicode, "replace").partition("\ufffd")[0].count("\n") + 1
            raise InputError(f"is not valid {unicode}; save it as UTF-8", name, line)
        word = next((w for w in re.split(r"[ \t\r\n,;]", text) if not w.isascii()), "")
        warn(
            f"is not UTF-8, so it was read as Windows-1252, which gives {word[-40:]!r}; "
            "if that is wrong, save the file as UTF-8"
        )
    return text, encoding


def read_bytes(path: Path, limit: int) -> bytes:
    """The file's content; more than `limit` bytes is refused."""
    try:
        with path.open("rb") as stream:
            too_large = os.fstat(stream.fileno()).st_size > limit
            content = b"" if too_large else stream.read(limit + 1)
    except FileNotFoundError:
        raise InputError("no such file", path) from None
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", path) from None
    if too_large or len(content) > limit:
        raise InputError(f"is larger than the limit of {limit / MIB:g} MiB", path)
    return content


def decode_text(content: bytes, path: Path) -> str:
    """Text with `\\n` line ends, from UTF-8, UTF-16, UTF-32 or Windows-1252."""
    text, _ = decode(content, path, lambda warning: tell(f"warning: {path}: {warning}"))
    if "\0" in text:
        raise InputError("is not a text file", path)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, limit: int) -> str:
    return decode_text(read_bytes(path, limit), path)


def write_atomically(path: Path, content: bytes | str) -> None:
    """Replace `path` in one step, so that a reader or a crash never meets half a file."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}")
    try:
        with draft.open("wb") as stream:
            stream.write(content.encode() if isinstance(content, str) else content)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
