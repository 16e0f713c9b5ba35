"""Bundles are the truth: one folder per run, hunt or import, in plain, versioned files.

plan.json        written first: the format version, and the attempts that are due
attempts.jsonl   append-only; a torn last line is ignored
logs/ID/...      each attempt's logs
"""

import errno
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

import msgspec

from flaky_tracker.records import UNKNOWN_COMMIT, Attempt, Purpose, now
from nightowl_base.errors import InputError
from nightowl_base.locks import lock, try_lock
from nightowl_base.textfile import MIB, read_bytes, write_atomically
from nightowl_base.versioned import decode_versioned

FORMAT_VERSION = 1
MAX_PLAN_BYTES = 64 * MIB
MAX_ATTEMPT_BYTES = 8 * MIB
# Set aside while a bundle runs, so that a full disk still takes the records that say so.
RESERVE_BYTES = MIB // 4
DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
_BLOCK_BYTES = 4096


class Due(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """An attempt that the plan expects. It is `missing` until one with its id is recorded."""

    id: str
    check: str
    lane: str
    commit: str = UNKNOWN_COMMIT
    config_hash: str | None = None


class Plan(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    format: int
    id: str
    purpose: Purpose
    created_at: datetime
    run_id: str | None = None  # shared by the bundles of one night's lanes and shards
    host: str | None = None
    branch: str | None = None
    pull_request: str | None = None
    due: list[Due] = []


_ATTEMPTS = msgspec.json.Decoder(Attempt)


def new_plan(
    purpose: Purpose,
    due: Iterable[Due] = (),
    *,
    run_id: str | None = None,
    host: str | None = None,
    branch: str | None = None,
    pull_request: str | None = None,
) -> Plan:
    created_at = now()
    bundle_id = f"{created_at:%Y%m%d-%H%M%S}-{purpose}-{uuid.uuid4().hex[:6]}"
    return Plan(
        format=FORMAT_VERSION,
        id=bundle_id,
        purpose=purpose,
        created_at=created_at,
        run_id=run_id or bundle_id,
        host=host,
        branch=branch,
        pull_request=pull_request,
        due=list(due),
    )


@dataclass(frozen=True)
class Bundle:
    folder: Path

    @classmethod
    def create(cls, parent: Path, plan: Plan) -> "Bundle":
        bundle = cls(parent / plan.id)
        bundle.folder.mkdir(parents=True)
        bundle.attempts_path.touch()
        write_atomically(bundle.plan_path, msgspec.json.format(msgspec.json.encode(plan)))
        return bundle

    @property
    def plan_path(self) -> Path:
        return self.folder / "plan.json"

    @property
    def attempts_path(self) -> Path:
        return self.folder / "attempts.jsonl"

    def plan(self) -> Plan:
        content = read_bytes(self.plan_path, MAX_PLAN_BYTES)
        try:
            return decode_versioned(content, Plan, FORMAT_VERSION, self.plan_path)
        except msgspec.DecodeError as error:
            raise InputError(f"is not a bundle's plan: {error}", self.plan_path) from None

    def append(self, attempts: Iterable[Attempt], *, durable: bool = True) -> None:
        """Record attempts; safe beside other writers. `durable` also outlasts a power cut."""
        lines = msgspec.json.Encoder().encode_lines(attempts)
        with self.attempts_path.open("a+b", buffering=0) as stream:
            lock(stream)
            _drop_torn_line(stream)
            while lines:
                try:
                    lines = lines[stream.write(lines) :]
                except OSError as error:
                    if error.errno not in DISK_FULL or not self._spend_reserve(len(lines)):
                        raise
            if durable:
                os.fsync(stream.fileno())

    def read_from(self, offset: int) -> Iterator[tuple[Attempt, bytes]]:
        """Each whole attempt after byte `offset`, with its line as stored."""
        if not self.attempts_path.exists():
            return
        with self.attempts_path.open("rb") as stream:
            stream.seek(offset)
            while line := stream.readline(MAX_ATTEMPT_BYTES + 1):
                if len(line) > MAX_ATTEMPT_BYTES:
                    raise self._bad_line(offset, f"longer than {MAX_ATTEMPT_BYTES // MIB} MiB")
                if not line.endswith(b"\n"):
                    return
                try:
                    yield _ATTEMPTS.decode(line), line
                except (msgspec.DecodeError, UnicodeDecodeError) as error:
                    raise self._bad_line(offset, str(error)) from None
                offset += len(line)

    def attempts(self) -> list[Attempt]:
        return [attempt for attempt, _ in self.read_from(0)]

    def find(self, attempt_id: str) -> Attempt | None:
        wanted = msgspec.json.encode(attempt_id)
        with self.attempts_path.open("rb") as stream:
            whole = (line for line in stream if wanted in line and line.endswith(b"\n"))
            return next((a for a in map(_ATTEMPTS.decode, whole) if a.id == attempt_id), None)

    def has_begun(self, attempt_id: str) -> bool:
        """An attempt's first act is to make its log folder."""
        return (self.folder / "logs" / attempt_id).exists()

    def log_folder(self, attempt_id: str) -> Path:
        folder = self.folder / "logs" / attempt_id
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            if error.errno not in DISK_FULL or not self._spend_reserve(_BLOCK_BYTES):
                raise
            folder.mkdir(parents=True, exist_ok=True)
        return folder

    def log_path(self, attempt: Attempt, name: str) -> Path | None:
        """Where that log is; None if it is gone, or if the record points outside the bundle."""
        if name not in attempt.logs:
            return None
        path = (self.folder / attempt.logs[name]).resolve()
        return path if path.is_relative_to(self.folder.resolve()) and path.is_file() else None

    @contextmanager
    def running(self) -> Iterator[None]:
        """While this is held, what is still due is not yet `missing`. A kill releases it."""
        with self.plan_path.open("r+b") as stream:
            lock(stream)
            with suppress(OSError):
                self._reserve.write_bytes(bytes(RESERVE_BYTES))
            try:
                yield
            finally:
                self._reserve.unlink(missing_ok=True)

    def is_running(self) -> bool:
        with self.plan_path.open("rb") as stream:
            return not try_lock(stream, shared=True)

    @property
    def _reserve(self) -> Path:
        return self.folder / ".reserve"

    def _spend_reserve(self, needed: int) -> bool:
        """Free some of the reserve, and no more, since a log would take the rest at once."""
        size = self._reserve.stat().st_size if self._reserve.exists() else 0
        if size:
            os.truncate(self._reserve, max(0, size - needed - _BLOCK_BYTES))
        return size > 0

    def _bad_line(self, offset: int, cause: str) -> InputError:
        with self.attempts_path.open("rb") as stream:
            line = 1
            while stream.tell() < offset:
                stream.readline()
                line += 1
        return InputError(f"is not an attempt: {cause}", self.attempts_path, line)


def missing_attempts(plan: Plan, recorded_ids: set[str]) -> list[Attempt]:
    """The plan less the attempts."""
    return [
        Attempt(
            id=due.id,
            check=due.check,
            lane=due.lane,
            commit=due.commit,
            config_hash=due.config_hash,
            outcome="missing",
            started_at=plan.created_at,
            purpose=plan.purpose,
            run_id=plan.run_id,
            branch=plan.branch,
            pull_request=plan.pull_request,
            host=plan.host,
            message="was due, and never reported",
        )
        for due in plan.due
        if due.id not in recorded_ids
    ]


def _drop_torn_line(stream: BinaryIO) -> None:
    """Cut what a killed writer left, which the next line would otherwise be glued to."""
    size = end = stream.seek(0, os.SEEK_END)
    while end:
        start = max(0, end - 4096)
        stream.seek(start)
        newline = stream.read(end - start).rfind(b"\n")
        if newline >= 0:
            end = start + newline + 1
            break
        end = start
    if end < size:
        stream.truncate(end)
