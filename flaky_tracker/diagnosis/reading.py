"""Turn a log, however it was saved, into UTF-8 blocks of bounded size."""

import codecs
import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from nightowl_base.errors import InputError
from nightowl_base.textfile import sniff_encoding

# Small enough to stay in the processor's cache between the copy, the scan and the line count.
BLOCK_BYTES = 256 * 1024

_GZIP = b"\x1f\x8b"
# Scanned as they are, these would pass for logs without a failure.
_NOT_TEXT = {
    _GZIP: "is gzipped twice; unpack it first",
    b"PK\x03\x04": "is a zip archive; unpack it first",
    b"\xfd7zXZ\x00": "is packed with xz; pipe it in: xzcat LOG | nightowl diagnose -",
    b"BZh91AY": "is packed with bzip2; pipe it in: bzcat LOG | nightowl diagnose -",
    b"\x28\xb5\x2f\xfd": "is packed with zstd; pipe it in: zstdcat LOG | nightowl diagnose -",
    b"\x7fELF": "is a program or a core dump, not a log",
    b"\x89PNG": "is an image, not a log",
    b"\xff\xd8\xff": "is an image, not a log",
    b"%PDF-": "is a PDF, not a log",
}


class DamagedLogError(InputError):
    """The log breaks off. All that could be read has been delivered."""


def read_blocks(stream: BinaryIO, name: Path | str) -> Iterator[bytes]:
    head = stream.read(BLOCK_BYTES)
    blocks: Iterator[bytes] = iter(lambda: stream.read(BLOCK_BYTES), b"")
    if head.startswith(_GZIP):
        blocks = _unpack(_Rejoined(head, stream.read), name)
        head = next(blocks, b"")
    for mark, cause in _NOT_TEXT.items():
        if head.startswith(mark):
            raise InputError(cause, name)
    yield from _as_utf8(head, blocks)


def output_blocks(stream: BinaryIO, size: int) -> Iterator[bytes]:
    """The first `size` bytes of what a program printed, which is never taken for an archive."""
    sizes = (min(BLOCK_BYTES, size - start) for start in range(0, size, BLOCK_BYTES))
    blocks = map(stream.read, sizes)
    return _as_utf8(next(blocks, b""), blocks)


def _as_utf8(head: bytes, blocks: Iterator[bytes]) -> Iterator[bytes]:
    encoding = sniff_encoding(head)
    blocks = chain([head], blocks)
    if encoding != "utf-8":
        blocks = (text.encode() for text in codecs.iterdecode(blocks, encoding, "replace"))
    first = next(blocks, b"")
    # Elsewhere a lone carriage return redraws a progress bar, and does not count as a line.
    if first.endswith(b"\r") and b"\n" not in first:
        first = first.replace(b"\r", b"\n")
    yield first
    yield from blocks


class _Rejoined(io.RawIOBase):
    """A stream with its head put back, since a pipe cannot seek."""

    def __init__(self, head: bytes, read_rest: Callable[[int], bytes]) -> None:
        self._head = io.BytesIO(head)
        self._read_rest = read_rest

    def read(self, size: int = -1) -> bytes:
        return self._head.read(size) or self._read_rest(size)


def _unpack(packed: _Rejoined, name: Path | str) -> Iterator[bytes]:
    block = bytearray()
    try:
        with gzip.GzipFile(fileobj=packed, mode="rb") as stream:
            # `read` would drop what it had unpacked before meeting the damage.
            while piece := stream.read1(BLOCK_BYTES):
                block += piece
                if len(block) >= BLOCK_BYTES:
                    yield bytes(block)
                    block.clear()
    except (EOFError, gzip.BadGzipFile, zlib.error):
        yield bytes(block)
        cause = "the gzip data is cut short or damaged, and the readable part shows no failure"
        raise DamagedLogError(cause, name) from None
    yield bytes(block)
