"""Bring the index up to date with a home's bundles."""

import gc
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext

import msgspec
import sqlalchemy as sql

from flaky_tracker.bundle import Bundle, Plan, missing_attempts
from flaky_tracker.home import Home
from flaky_tracker.index import schema
from flaky_tracker.index.database import Database
from flaky_tracker.index.packing import OUTCOMES, Packer
from flaky_tracker.index.reading import Progress, Stamp, only_grew, read_on
from flaky_tracker.index.schema import column_text
from flaky_tracker.records import Attempt
from nightowl_base.errors import InputError
from nightowl_base.textfile import MIB

# Bounds the memory that a chunk of large records takes on its way in.
CHUNK_BYTES = 16 * MIB
# Below this, a sync takes well under a second either way.
BULK_BYTES = 4 * MIB

_PROGRESS = msgspec.json.Decoder(Progress)


def sync(home: Home, database: Database) -> list[InputError]:
    """Returns what is wrong with the bundles, whenever it was first noticed."""
    with database.engine.connect() as connection:
        known = _read_progress(connection, database.home_id)
    stamps, problems = _stamps(home)
    if {name: progress.stamp for name, progress in known.items()} != stamps:
        with database.writing() as connection:
            # Another process may have done the work, or made more, while this one waited.
            known = _read_progress(connection, database.home_id)
            stamps, problems = _stamps(home)
            read = sum(progress.offset for progress in known.values())
            bulk = sum(stamp[2] for stamp in stamps.values()) > max(2 * read, BULK_BYTES)
            with _in_bulk(connection) if bulk else nullcontext():
                _Writer(connection, database.home_id).catch_up(home, known, stamps)
    return problems + [
        InputError(problem.cause, home.bundles_folder / name / problem.file, problem.line)
        for name, progress in sorted(known.items())
        for problem in progress.problems
    ]


@contextmanager
def _in_bulk(connection: sql.Connection) -> Iterator[None]:
    """Sorting once beats growing B-trees row by row, and records hold no cycles to collect."""
    # In a shared database, the rows of other homes would have to be sorted too.
    indexes = schema.attempts.indexes if connection.dialect.name == "sqlite" else set()
    if indexes:
        connection.exec_driver_sql("BEGIN")  # the driver would commit each DROP at once
    for index in indexes:
        index.drop(connection)
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()
    for index in indexes:
        index.create(connection)


def _read_progress(connection: sql.Connection, home_id: str) -> dict[str, Progress]:
    bundles = schema.bundles.c
    query = sql.select(bundles.name, bundles.progress).where(bundles.home == home_id)
    return {name: _PROGRESS.decode(progress) for name, progress in connection.execute(query)}


def _stamps(home: Home) -> tuple[dict[str, Stamp], list[InputError]]:
    """The size and time of each bundle's two files. It avoids pathlib, which triples the cost."""
    stamps, problems = {}, []
    if home.bundles_folder.is_dir():
        for folder in sorted(os.scandir(home.bundles_folder), key=lambda folder: folder.name):
            if folder.name.startswith("."):
                continue
            plan, attempts = (
                _stat(f"{folder.path}/plan.json"),
                _stat(f"{folder.path}/attempts.jsonl"),
            )
            if not folder.name.isprintable():
                problems.append(InputError(f"rename {folder.name!a}", home.bundles_folder))
            elif plan[1] or attempts[0]:  # otherwise it is being created, or is no bundle
                stamps[folder.name] = (*plan, *attempts)
    return stamps, problems


def _stat(path: str) -> tuple[int, int]:
    try:
        found = os.stat(path)  # noqa: PTH116
    except OSError:
        return (0, 0)
    return (found.st_size, found.st_mtime_ns or 1)


class _Writer:
    def __init__(self, connection: sql.Connection, home_id: str) -> None:
        self._connection = connection
        self._home_id = home_id
        self._packer = Packer(connection)
        # Rows go to the driver as tuples, since building dictionaries would double the cost.
        mark = "?" if connection.dialect.name == "sqlite" else "%s"
        marks = ", ".join(mark for _ in schema.attempts.c)
        self._insert = f"INSERT INTO {schema.attempts.name} VALUES ({marks})"

    def catch_up(self, home: Home, known: dict[str, Progress], stamps: dict[str, Stamp]) -> None:
        """Updates `known` as it goes."""
        for name in known.keys() - stamps.keys():
            self._forget(name)
            del known[name]
        for name, stamp in stamps.items():
            if name not in known or known[name].stamp != stamp:
                known[name] = self._index(home.bundle(name), stamp, known.get(name))
        self._packer.save_new_words()

    def _index(self, bundle: Bundle, stamp: Stamp, earlier: Progress | None) -> Progress:
        name, progress = bundle.folder.name, Progress()
        plan = _read_plan(bundle, progress)
        if earlier is not None:
            grew = plan is not None and not earlier.problems and only_grew(bundle, earlier)
            self._forget(name, keep_recorded=grew)
            progress = earlier if grew else progress
        progress.stamp = stamp
        try:
            # Asked first: a run that ends during the reading may have recorded more by then.
            running = plan is not None and bundle.is_running()
            if not any("upgrade Nightowl" in problem.cause for problem in progress.problems):
                recorded = self._add(name, read_on(bundle, progress), missing=False)
                if running:
                    progress.stamp = None
                elif plan is not None:
                    self._finish(bundle, plan, progress, recorded, size=stamp[2])
        except OSError as error:
            progress.note(InputError(f"cannot be read: {error.strerror}", bundle.attempts_path))
        # Mending a file's permissions does not change its stamp.
        if any(problem.cause.startswith("cannot be read") for problem in progress.problems):
            progress.stamp = None
        row = {"home": self._home_id, "name": name, "progress": msgspec.json.encode(progress)}
        self._connection.execute(schema.bundles.insert(), row)
        return progress

    def _forget(self, name: str, *, keep_recorded: bool = False) -> None:
        bundles, chunks, execute = schema.bundles.c, schema.chunks.c, self._connection.execute
        execute(schema.bundles.delete().where(bundles.home == self._home_id, bundles.name == name))
        doomed = (chunks.home == self._home_id) & (chunks.bundle == name)
        if keep_recorded:
            doomed &= chunks.missing
        for number in self._connection.scalars(sql.select(chunks.number).where(doomed)).all():
            first = number * schema.CHUNK_ATTEMPTS
            keys = schema.attempts.c.key.between(first, first + schema.CHUNK_ATTEMPTS - 1)
            execute(schema.attempts.delete().where(keys))
        execute(schema.chunks.delete().where(doomed))

    def _finish(
        self, bundle: Bundle, plan: Plan, progress: Progress, recorded: set[str], size: int
    ) -> None:
        if progress.offset < size and not progress.problems:
            cause = "is cut short; its last line is ignored, and the whole lines count"
            progress.note(InputError(cause, bundle.attempts_path))
        # `recorded` lacks what an earlier sync read, but any recorded copy beats a missing one.
        missing = missing_attempts(plan, recorded)
        lines = ((attempt, msgspec.json.encode(attempt)) for attempt in missing)
        self._add(bundle.folder.name, lines, missing=True)

    def _add(self, name: str, lines: Iterable[tuple[Attempt, bytes]], *, missing: bool) -> set[str]:
        ids, chunk, size = set(), [], 0
        for attempt, line in lines:
            ids.add(attempt.id)
            chunk.append((attempt, line))
            size += len(line)
            if len(chunk) == schema.CHUNK_ATTEMPTS or size > CHUNK_BYTES:
                self._add_chunk(name, chunk, missing)
                chunk, size = [], 0
        if chunk:
            self._add_chunk(name, chunk, missing)
        return ids

    def _add_chunk(self, name: str, chunk: list[tuple[Attempt, bytes]], missing: bool) -> None:
        packed = self._packer.pack([attempt for attempt, _ in chunk])
        row = {"home": self._home_id, "bundle": name, "missing": missing, "packed": packed}
        row["checksum"] = zlib.crc32(packed)
        added = self._connection.execute(schema.chunks.insert(), row).inserted_primary_key
        assert added is not None
        (number,) = added
        rows = [
            (
                key,
                column_text(attempt.id),
                column_text(attempt.check),
                column_text(attempt.lane),
                OUTCOMES.index(attempt.outcome),
                attempt.started_at.timestamp(),
                line,
            )
            for key, (attempt, line) in enumerate(chunk, number * schema.CHUNK_ATTEMPTS)
        ]
        self._connection.exec_driver_sql(self._insert, rows)


def _read_plan(bundle: Bundle, progress: Progress) -> Plan | None:
    try:
        return bundle.plan()
    except InputError as error:
        progress.note(error)
    except UnicodeDecodeError:
        progress.note(InputError("is not valid UTF-8", bundle.plan_path))
    return None
