"""Locks between processes. All are `flock`s, which closing the file or a kill releases."""

import fcntl
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

_POLL_SECONDS = 0.05
_holders: set[tuple[int, Path]] = set()  # each thread, with a path that it holds


def lock(file: int | IO[Any], *, shared: bool = False) -> None:
    """Lock an open file, waiting for as long as it takes."""
    fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)


def try_lock(descriptor: int | IO[Any], *, shared: bool = False) -> bool:
    """Lock an open file, unless that would mean waiting."""
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def unlock_and_close(descriptor: int) -> None:
    """Release a lock, even if a child that another thread is forking has a copy of it."""
    fcntl.flock(descriptor, fcntl.LOCK_UN)
    os.close(descriptor)


@contextmanager
def holding(path: Path, timeout: float = float("inf")) -> Iterator[None]:
    """Hold a lock file, which is made if need be. The thread that holds it may ask again."""
    holder = (threading.get_ident(), path)
    if holder in _holders:
        yield
        return
    deadline = time.monotonic() + timeout
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
    try:
        while not try_lock(descriptor):
            if time.monotonic() > deadline:
                raise TimeoutError(f"another process has held {path} for over {timeout:g} s")
            time.sleep(_POLL_SECONDS)
        _holders.add(holder)
        yield
    finally:
        _holders.discard(holder)
        unlock_and_close(descriptor)
