"""The bounded cache of builds, which concurrent hunts share.

NAME/        a build, complete once `build_once` has marked it
NAME.use     locked, shared, by each hunt that uses the build; its time is the last use
"""

import os
import shutil
import subprocess
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec

from harness.engine.cached import Progress, Workshop, build_once, is_built
from harness.hardware.host import GIB
from harness.hardware.settings import number_setting
from nightowl_base.cache import cache_folder
from nightowl_base.locks import lock, try_lock
from nightowl_base.textfile import write_atomically

# The dozen builds of one bisection, at about 4 GiB each.
DEFAULT_LIMIT_GIB = 50
_RECEIPT = "receipt.json"
_REMOVAL_SECONDS = 120


class Receipt(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    seconds: float = 0.0
    size: int = 0  # in bytes, with the image's
    failure: str | None = None  # why the commit itself does not build
    pulled_image: str | None = None  # which leaves with the build


class BuildCache:
    def __init__(self) -> None:
        self.folder = cache_folder() / "builds"
        self._limit = number_setting("NIGHTOWL_BUILD_CACHE_GIB", DEFAULT_LIMIT_GIB) * GIB
        self._uses = ExitStack()

    def receipt(self, name: str) -> Receipt | None:
        """None if there is no such build."""
        with suppress(OSError, msgspec.DecodeError):
            if is_built(self.folder / name):
                content = (self.folder / name / _RECEIPT).read_bytes()
                return msgspec.json.decode(content, type=Receipt)
        return None

    def obtain(
        self, name: str, make: Callable[[Workshop], Receipt], progress: Progress
    ) -> tuple[Path, Receipt]:
        """The build, made if need be. It stays until `close`, whatever other hunts evict."""
        if is_built(self.folder / name) and self.receipt(name) is None:
            self.remove(name)
        self._use(name)

        def make_with_receipt(workshop: Workshop) -> None:
            receipt = make(workshop)
            receipt = msgspec.structs.replace(
                receipt, size=receipt.size + folder_size(workshop.folder)
            )
            write_atomically(workshop.folder / _RECEIPT, msgspec.json.encode(receipt))

        folder = build_once(self.folder / name, make_with_receipt, progress)
        self._trim()
        return folder, self.receipt(name) or Receipt()

    def remove(self, name: str) -> bool:
        """Unless it is in use."""
        folder, receipt = self.folder / name, self.receipt(name)
        with self._use_path(name).open("a") as use:
            if not try_lock(use.fileno()) or not _is_current(use.fileno(), self._use_path(name)):
                return False
            # Under another name first, so that a kill leaves no half of a "complete" build.
            remains = folder.with_name(f"{name}.removed")
            shutil.rmtree(remains, ignore_errors=True)
            with suppress(FileNotFoundError):
                folder.rename(remains)
            shutil.rmtree(remains, ignore_errors=True)
            if receipt and receipt.pulled_image:
                with suppress(OSError, subprocess.TimeoutExpired):
                    removal = ["docker", "rmi", receipt.pulled_image]
                    subprocess.run(removal, capture_output=True, timeout=_REMOVAL_SECONDS)
            for suffix in ("log", "lock", "use"):
                folder.with_name(f"{name}.{suffix}").unlink(missing_ok=True)
        return True

    def last_uses(self) -> dict[str, float]:
        """When each build was last used, in Unix time."""
        last_used = {}
        for use in self.folder.glob("*.use"):
            with suppress(FileNotFoundError):
                last_used[use.stem] = use.stat().st_mtime
        return last_used

    def close(self) -> None:
        self._uses.close()
        self._trim()

    def _use_path(self, name: str) -> Path:
        self.folder.mkdir(parents=True, exist_ok=True)
        return self.folder / f"{name}.use"

    def _use(self, name: str) -> None:
        while True:
            with ExitStack() as holding:
                use = holding.enter_context(self._use_path(name).open("a"))
                lock(use, shared=True)
                if _is_current(use.fileno(), self._use_path(name)):
                    os.utime(use.fileno())
                    self._uses.push(holding.pop_all())
                    return

    def _trim(self) -> None:
        """Evict the least recently used. What a killed build left goes too."""
        last_used = self.last_uses()
        receipts = {name: self.receipt(name) for name in last_used}
        total = sum(receipt.size for receipt in receipts.values() if receipt)
        for name in sorted(last_used, key=last_used.__getitem__):
            receipt = receipts[name]
            if receipt is None:
                self._remove_remains(name)
            elif total > self._limit and self.remove(name):
                total -= receipt.size

    def _remove_remains(self, name: str) -> None:
        """The log of a build that failed for an outside reason stays, as messages point to it."""
        folder = self.folder / name
        if not is_built(folder) and (folder.exists() or Path(f"{folder}.removed").exists()):
            self.remove(name)


def _is_current(descriptor: int, path: Path) -> bool:
    """False if an eviction took the file away between its opening and its locking."""
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False


def folder_size(folder: Path) -> int:
    return sum(
        os.lstat(f"{parent}/{name}").st_blocks * 512
        for parent, _, names in os.walk(folder)
        for name in names
    )
