"""Read users' text files however they were saved, and write files whole or not at all."""

import os
import uuid
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from pathlib import Path

from nightowl_base.errors import InputError

MIB = 1024 * 1024

# The one code page that is read. No detector tells code pages apart by a few letters.
CODE_PAGE = "cp1252"
_UNICODE = ("utf-8-sig", *(f"utf-{n}{order}" for n in (16, 32) for order in ("", "-le", "-be")))
# chardet knows UTF-16 by its share of letters, which digits and colour codes would spoil.
_AS_LETTERS = bytes.maketrans(b"\x1b" + bytes(range(33, 127)), b"a" * 95)


def sniff_encoding(head: bytes, otherwise: str = "utf-8") -> str:
    """The Unicode codec that these bytes are in, or `otherwise` if they are in none."""
    if _is_plain_utf8(head):  # nearly every file, which spares it the loading of chardet's models
        return "utf-8"
    import chardet

    found = chardet.detect(
        head.translate(_AS_LETTERS),
        max_bytes=len(head),
        include_encodings=("utf-8", *_UNICODE, otherwise),
        no_match_encoding=otherwise,
        compat_names=False,
    )
    return found["encoding"] or otherwise


def _is_plain_utf8(head: bytes) -> bool:
    """Valid UTF-8 beside a bad byte counts: that is damage, not another encoding."""
    if head.startswith((BOM_UTF8, BOM_UTF16_LE, BOM_UTF16_BE)):
        return False
    if b"\0" in (start := head[:4096]):  # a few are stray bytes, which chardet takes for UTF-16
        return start.count(0) < len(start) / 4
    return head.isascii() or not head.decode("utf-8", "ignore").isascii()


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
    encoding = sniff_encoding(content, CODE_PAGE)
    try:
        text = content.decode(encoding, "replace" if encoding == CODE_PAGE else "strict")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"is not valid {encoding}; save it as UTF-8", path, line) from None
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
