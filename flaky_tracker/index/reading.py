"""Read what a bundle has gained since it was last read, past any bad lines."""

import zlib
from collections.abc import Iterator

import msgspec

from flaky_tracker.bundle import Bundle
from flaky_tracker.records import Attempt
from nightowl_base.errors import InputError
from nightowl_base.textfile import MIB

# A file with more is not a list of attempts, and finding each line's number rereads it.
MOST_BAD_LINES = 10

Stamp = tuple[int, int, int, int]


class BundleProblem(msgspec.Struct):
    file: str  # within the bundle, so that a home can move
    line: int | None
    cause: str


class Progress(msgspec.Struct):
    """How far a bundle has been read."""

    stamp: Stamp | None = None  # of its files; None while it is running or cannot be opened
    offset: int = 0
    checksum: int = 0  # of the bytes before `offset`
    problems: list[BundleProblem] = []

    def note(self, error: InputError) -> None:
        file = str(error.path).rpartition("/")[2]
        self.problems.append(BundleProblem(file, error.line, error.cause))


def only_grew(bundle: Bundle, progress: Progress) -> bool:
    """Whether what was read is still there, unchanged."""
    checksum, left = 0, progress.offset
    try:
        with bundle.attempts_path.open("rb") as stream:
            while block := stream.read(min(left, MIB)):
                checksum, left = zlib.crc32(block, checksum), left - len(block)
    except OSError:
        return False
    return left == 0 and checksum == progress.checksum


def read_on(bundle: Bundle, progress: Progress) -> Iterator[tuple[Attempt, bytes]]:
    """The attempts after `progress`, which moves along with them."""
    for _ in range(MOST_BAD_LINES):
        try:
            for attempt, line in bundle.read_from(progress.offset):
                progress.offset += len(line)
                progress.checksum = zlib.crc32(line, progress.checksum)
                yield attempt, line
        except InputError as error:
            progress.note(error)
            _skip_line(bundle, progress)
        else:
            return
    cause = f"has {MOST_BAD_LINES} bad lines, so the rest of it is not read"
    progress.note(InputError(cause, bundle.attempts_path))


def _skip_line(bundle: Bundle, progress: Progress) -> None:
    with bundle.attempts_path.open("rb") as stream:
        stream.seek(progress.offset)
        while part := stream.readline(MIB):
            progress.offset += len(part)
            if part.endswith(b"\n"):
                return
