"""Stream a user's file as text, however it was saved: gzip, UTF-16, Windows-1252."""

import codecs
import gzip
import io
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from flaky_tracker.importers.layout import Layout
from nightowl_base.errors import InputError
from nightowl_base.textfile import MIB, decode, sniff_encoding

MAX_FILE_BYTES = 2048 * MIB  # unpacked; about ten million rows
MAX_LINE_CHARACTERS = 16 * MIB
MAX_OUTPUT_CHARACTERS = 8 * MIB  # of one test
_HEAD_BYTES = 64 * 1024


class NotResultsError(InputError):
    """The file is in no format that can be imported. In a folder, such files are passed over."""


@dataclass
class Source:
    path: Path
    name: str  # as the user gave it
    warnings: list[str] = field(default_factory=list)
    layout: Layout = field(default_factory=Layout)  # if it is a table

    def __post_init__(self) -> None:
        with self.path.open("rb") as stream:
            self._packed = stream.read(2) == b"\x1f\x8b"
        head = next(self._blocks(_HEAD_BYTES), b"")
        if head.startswith(b"PK\x03\x04") or head[257:262] == b"ustar":
            cause = "is an archive or a workbook; unpack it, or save it as CSV"
            raise NotResultsError(cause, self.name)
        self.encoding = sniff_encoding(head)
        self.head = head.decode(self.encoding, "replace").lstrip("\ufeff")

    @property
    def suffix(self) -> str:
        return Path(self.name.lower().removesuffix(".gz")).suffix

    def error(self, cause: str, line: int | None = None) -> InputError:
        return InputError(cause, self.name, line)

    def warn(self, text: str) -> None:
        self.warnings.append(f"{self.name}: {text}")

    def survey(self, *, strict: bool) -> None:
        """Check the size and the packing, and settle the encoding. Only logs may be damaged."""
        size = self.path.stat().st_size
        if self._packed and size <= MAX_FILE_BYTES:
            size = 0
            for block in self._blocks():
                if (size := size + len(block)) > MAX_FILE_BYTES:
                    break
        if size > MAX_FILE_BYTES:
            raise self.error(f"is larger than the limit of {MAX_FILE_BYTES // MIB} MiB; split it")
        if not strict or (line := self._first_damaged_line()) is None:
            return
        sample = next((block for block in self._blocks() if not block.isascii()), b"")
        with suppress(InputError):  # whose line would count from the sample's start
            if self.encoding == "utf-8":
                self.encoding = decode(sample, self.name, self.warn)[1]
        if self.encoding.startswith("utf"):
            raise self.error(f"is not valid {self.encoding}; save it as UTF-8", line)

    def lines(self) -> Iterator[str]:
        """Each line with its end, which is always `\\n`."""
        with self._open_text() as stream:
            number = 0
            while line := stream.readline(MAX_LINE_CHARACTERS):
                number += 1
                if len(line) == MAX_LINE_CHARACTERS:
                    limit = MAX_LINE_CHARACTERS // MIB
                    raise self.error(f"the line is longer than the limit of {limit} MiB", number)
                yield line

    def chunks(self) -> Iterator[str]:
        with self._open_text() as stream:
            while chunk := stream.read(MIB):
                yield chunk

    def _open(self) -> gzip.GzipFile | io.BufferedReader:
        return gzip.open(self.path) if self._packed else self.path.open("rb")

    def _open_text(self) -> io.TextIOBase:
        return io.TextIOWrapper(self._open(), self.encoding, "replace")

    def _blocks(self, size: int = MIB) -> Iterator[bytes]:
        try:
            with self._open() as stream:
                while block := stream.read(size):
                    yield block
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise self.error(f"is a gzip file that is damaged or cut short ({error})") from None

    def _first_damaged_line(self) -> int | None:
        decoder = codecs.getincrementaldecoder(self.encoding)()
        line = 1
        try:
            for block in self._blocks():
                line += decoder.decode(block).count("\n")
            decoder.decode(b"", final=True)
        except UnicodeDecodeError as error:
            return line + error.object.count(b"\n", 0, error.start)
        return None


class Output:
    """Collects text up to a limit. Past it the start and the end stay, where faults are."""

    def __init__(self, limit: int = MAX_OUTPUT_CHARACTERS) -> None:
        self._half = limit // 2
        self._start: list[str] = []
        self._end: deque[str] | None = None
        self._start_size = self._end_size = self._dropped = 0

    def add(self, text: str) -> None:
        if self._start_size < self._half:
            self._start.append(text)
            self._start_size += len(text)
            return
        self._end = self._end or deque()
        self._end.append(text)
        self._end_size += len(text)
        while self._end_size - len(self._end[0]) >= self._half:
            size = len(self._end.popleft())
            self._end_size -= size
            self._dropped += size

    def text(self) -> str:
        start, end = "".join(self._start), "".join(self._end or ())
        if not self._dropped:
            return start + end
        # Cutting at line ends leaves no half of a secret, which masking would miss.
        start, end = start.rpartition("\n")[0], end.partition("\n")[2]
        return f"{start}\n[about {self._dropped:,} characters left out]\n{end}"
