"""Write to standard output or error, whose reader may have gone."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from nightowl_base.secrets import without_credentials
from nightowl_base.wording import printable


@contextmanager
def reader_may_leave(stream: TextIO) -> Iterator[None]:
    """A closed pipe or terminal ends the output. It must not end a run, or change its verdict."""
    try:
        yield
        stream.flush()
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EIO):
            raise
        with open(os.devnull, "w") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), stream.fileno())


def write_line(stream: TextIO, text: str) -> None:
    with reader_may_leave(stream):
        stream.write(printable(without_credentials(text)) + "\n")


def tell(text: str) -> None:
    """Progress, warnings and errors."""
    write_line(sys.stderr, text)
