"""Exclusive use of devices by the processes of one host, first come, first served.

All state is in `flock`s, which the kernel drops with their last descriptor, so a kill leaves
nothing stale. The folder holds:

    device-ID   locked while the device is leased
    wait-TIME   a ticket: locked while its owner waits, and saying what it waits for
    turn        locked for the moment in which someone looks at the others

A lease takes all of its devices at once, or none. Waiters are served in order, so one that needs
two devices is not starved; a suspended waiter is passed over after 10 s. A GPU's ID is its UUID
(NVIDIA) or PCI address (AMD), whatever number a run sees it under. The process that guards an
engine holds its locks too.
"""

import os
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import msgspec

from nightowl_base.errors import InfraError
from nightowl_base.locks import lock, try_lock, unlock_and_close

# Not $TMPDIR: CI agents and Slurm give each job its own, and the locks must be shared.
DEFAULT_FOLDER = Path("/tmp/nightowl-locks")
# A poll is a few system calls a device, and the delay is nothing beside an engine's start.
POLL_SECONDS = 0.02
# A waiter touches its ticket at every poll. One that has not for this long is suspended
# (Ctrl-Z), and must not hold up those behind it.
SUSPENDED_AFTER_SECONDS = 10

_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


class WaitCancelledError(InfraError):
    def __init__(self) -> None:
        super().__init__("cancelled while waiting for a device")


class DeviceRequest(msgspec.Struct, frozen=True):
    """Any `count` of the devices `among`."""

    among: tuple[str, ...]
    count: int


def grant(
    request: DeviceRequest, free: Sequence[str], ahead: Sequence[DeviceRequest]
) -> list[str] | None:
    """The devices that `request` may take now, once those `ahead` have had their pick.

    A request that is ahead reserves free devices even while they are too few for it. That keeps
    a request for two from starving behind a stream of requests for one.
    """
    left = list(free)
    for earlier in ahead:
        reserved = [device for device in left if device in earlier.among][: earlier.count]
        left = [device for device in left if device not in reserved]
    return left[: request.count] if len(left) >= request.count else None


class LockFolder:
    def __init__(self) -> None:
        self.path = Path(os.environ.get("NIGHTOWL_LOCK_DIR") or DEFAULT_FOLDER).expanduser()

    def try_take(
        self, request: DeviceRequest, cancelled: Callable[[], bool], ticket: Path | None = None
    ) -> dict[str, int] | None:
        """Lock all that `request` asks for, or nothing. Returns each device's descriptor."""
        while (turn := self._lock("turn")) is None:
            pause(POLL_SECONDS / 20, cancelled)
        free: dict[str, int] = {}
        try:
            for device in request.among:
                if (descriptor := self._lock(f"device-{quote(device, safe='')}")) is not None:
                    free[device] = descriptor
            granted = grant(request, list(free), self.waiting(ticket))
            if granted is None:
                return None
            if ticket is not None:
                ticket.unlink(missing_ok=True)
            for descriptor in (turn, *(free[device] for device in granted)):
                # Whatever sweeps old files from /tmp must not take a lock that is in use.
                with suppress(OSError):
                    os.utime(descriptor)
            return {device: free.pop(device) for device in granted}
        finally:
            for descriptor in [*free.values(), turn]:
                unlock_and_close(descriptor)

    def queue_for(self, request: DeviceRequest, cancelled: Callable[[], bool]) -> dict[str, int]:
        """As `try_take`, but waits for its turn."""
        with self._ticket(request) as ticket:
            while (taken := self.try_take(request, cancelled, ticket)) is None:
                pause(POLL_SECONDS, cancelled)
                with suppress(FileNotFoundError):
                    os.utime(ticket)
        return taken

    def waiting(self, ahead_of: Path | None = None) -> list[DeviceRequest]:
        """The live requests, oldest first."""
        tickets = sorted(self.path.glob("wait-*"))
        requests = (_read_ticket(path) for path in tickets if ahead_of is None or path < ahead_of)
        return [request for request in requests if request is not None]

    def _lock(self, name: str) -> int | None:
        descriptor = self._open(self.path / name)
        if not try_lock(descriptor):
            os.close(descriptor)
            return None
        return descriptor

    def _open(self, path: Path) -> int:
        # Reading is enough for flock. O_CREAT on another user's file in a sticky folder is
        # refused (fs.protected_regular), so it is only used for a file that is not there.
        try:
            while True:
                with suppress(FileNotFoundError):
                    return os.open(path, _READ)
                if not self.path.is_dir():
                    self.path.mkdir(parents=True, exist_ok=True)
                    self._open_to_all()
                elif self.path == DEFAULT_FOLDER:  # which Docker makes for root alone, to mount it
                    self._open_to_all()
                with suppress(FileExistsError):
                    descriptor = os.open(path, _READ | os.O_CREAT | os.O_EXCL, 0o666)
                    os.fchmod(descriptor, 0o666)
                    return descriptor
        except OSError as error:
            raise InfraError(
                f"cannot lock devices in {self.path}: {error.strerror}; set NIGHTOWL_LOCK_DIR to "
                "a folder that every user of this host can write to"
            ) from None

    def _open_to_all(self) -> None:
        with suppress(PermissionError):  # It is another user's.
            if not self.path.is_symlink():
                self.path.chmod(0o1777)

    @contextmanager
    def _ticket(self, request: DeviceRequest) -> Iterator[Path]:
        # The monotonic clock is the host's own, and a correction of the time does not move it.
        ticket = self.path / f"wait-{time.monotonic_ns():020d}-{uuid.uuid4().hex[:8]}"
        draft = ticket.with_name(f".{ticket.name}")
        descriptor = self._open(draft)
        try:
            lock(descriptor)
            draft.write_bytes(msgspec.json.encode(request))
            draft.rename(ticket)
            yield ticket
        finally:
            ticket.unlink(missing_ok=True)
            os.close(descriptor)


def pause(seconds: float, cancelled: Callable[[], bool]) -> None:
    if cancelled():
        raise WaitCancelledError
    time.sleep(seconds)


def _read_ticket(path: Path) -> DeviceRequest | None:
    """The request of a waiter that is alive and running. A dead one's ticket is swept away."""
    with suppress(OSError, msgspec.DecodeError), os.fdopen(os.open(path, _READ), "rb") as stream:
        if try_lock(stream, shared=True):
            path.unlink()
        elif time.time() - os.fstat(stream.fileno()).st_mtime < SUSPENDED_AFTER_SECONDS:
            return msgspec.json.decode(stream.read(), type=DeviceRequest)
    return None
