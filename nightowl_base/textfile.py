"""Read users' text files however they were saved, and write files whole or not at all."""

import codecs
import os
import uuid
from pathlib import Path

from nightowl_base.errors import InputError

MIB = 1024 * 1024

# UTF-32 comes first: its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def sniff_encoding(head: bytes) -> str:
    """The codec that a file's first bytes call for; UTF-8 unless they say otherwise."""
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    # Mostly-ASCII text in UTF-16 without a mark has a zero in every other byte.
    even, odd = head[0:512:2], head[1:512:2]
    if odd and odd.count(0) > 0.8 * len(odd) and even.count(0) < 0.1 * len(even):
        return "utf-16-le"
    if odd and even.count(0) > 0.8 * len(even) and odd.count(0) < 0.1 * len(odd):
        return "utf-16-be"
    return "utf-8"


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
    encoding = sniff_encoding(content)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        # Valid UTF-8 beside the bad byte means damage, not another encoding.
        if encoding != "utf-8" or not content.decode("utf-8", "ignore").isascii():
            raise InputError(f"is not valid {encoding}; save it as UTF-8", path, line) from None
        text = content.decode("cp1252", "replace")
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
