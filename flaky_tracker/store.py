"""The index over a home's bundles. It can always be rebuilt from them.

An unchanged bundle costs a `stat` of its two files. If one grew, its new lines are indexed; if it
was rewritten, it is read again; if it was removed, it drops out.
"""

import os
import sqlite3
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import msgspec
import sqlalchemy as sql

from flaky_tracker.bundle import Bundle
from flaky_tracker.home import Home
from flaky_tracker.index import schema
from flaky_tracker.index.database import URL_VARIABLE, Database, LocalDatabase, SharedDatabase
from flaky_tracker.index.packing import MISSING, OUTCOMES
from flaky_tracker.index.schema import DamagedIndexError, column_text
from flaky_tracker.index.sync import sync
from flaky_tracker.records import Attempt
from nightowl_base.errors import InputError

if TYPE_CHECKING:
    from flaky_tracker.index.columns import Columns

Answer = TypeVar("Answer")

# Below the 999 parameters that the oldest SQLite builds allow in a query.
_BATCH = 900
_FAULTS = (sql.exc.DBAPIError, DamagedIndexError, msgspec.DecodeError, UnicodeError, OSError)
# These say that the file cannot be used now, not that its content is wrong.
_UNUSABLE = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_READONLY,
}
_ATTEMPT = msgspec.json.Decoder(Attempt)
_rows = schema.attempts.c
_copies = schema.attempts.alias().c
_IS_BEST_COPY = ~sql.exists().where(
    _copies.id == _rows.id,
    _copies.key != _rows.key,
    sql.tuple_(_copies.outcome, _copies.started_at, _copies.key)
    < sql.tuple_(_rows.outcome, _rows.started_at, _rows.key),
)


class Store:
    """Each attempt id counts once, in however many bundles it appears."""

    def __init__(self, home: Home, database_url: str | None = None) -> None:
        self.home = home
        self.problems: list[InputError] = []  # warnings: bad bundles, a database that is down
        self._bundle_problems: list[InputError] = []
        self._database: Database = (
            SharedDatabase(home, database_url) if database_url else LocalDatabase(home)
        )
        self._rebuilt = False

    def sync(self) -> None:
        """Index whatever the bundles have gained, and drop the bundles that are gone."""
        self._recovering(self._sync, then_sync=False)

    def attempts(
        self,
        *,
        check: str | None = None,
        lane: str | None = None,
        outcomes: Collection[str] | None = None,
        newest_first: bool = False,
        limit: int | None = None,
        id_prefix: str | None = None,
    ) -> Iterator[Attempt]:
        """Whole records, by start time."""
        order = (_rows.started_at, _rows.key)
        query = sql.select(_rows.key).where(_IS_BEST_COPY).limit(limit)
        query = query.order_by(*(column.desc() if newest_first else column for column in order))
        if check is not None:
            query = query.where(_rows.check == column_text(check))
        if lane is not None:
            query = query.where(_rows.lane == column_text(lane))
        if id_prefix is not None:
            query = query.where(_rows.id.startswith(column_text(id_prefix), autoescape=True))
        if outcomes is not None:
            codes = [code for code, outcome in enumerate(OUTCOMES) if outcome in outcomes]
            query = query.where(_rows.outcome.in_(codes))
        return self.records(self._ask(lambda connection: connection.scalars(query).all()))

    def records(self, keys: Sequence[int]) -> Iterator[Attempt]:
        """The attempts with these keys, as `columns` gave them to this store, in that order."""
        # In batches, so that a slow reader holds no lock that would keep writers waiting.
        for start in range(0, len(keys), _BATCH):
            yield from self._ask(partial(_read_records, keys[start : start + _BATCH]))

    def columns(self) -> "Columns":
        """What states are judged from, for every attempt."""
        from flaky_tracker.index.columns import read_columns

        return self._ask(read_columns)

    def find(self, attempt_id: str) -> tuple[Attempt, Bundle]:
        """The attempt with that id, or with the only id that begins so, and its bundle."""
        chunks, text = schema.chunks, column_text(attempt_id)
        query = sql.select(_rows.record, chunks.c.bundle).where(_IS_BEST_COPY).limit(2)
        query = query.join_from(
            schema.attempts, chunks, chunks.c.number == _rows.key // schema.CHUNK_ATTEMPTS
        )

        def search(connection: sql.Connection) -> list[tuple[Attempt, Bundle]]:
            begins = sql.func.substr(_rows.id, 1, len(text)) == text
            rows = connection.execute(query.where(_rows.id == text)).all()
            rows = rows or connection.execute(query.where(begins)).all()
            return [(_ATTEMPT.decode(record), self.home.bundle(name)) for record, name in rows]

        found = self._ask(search)
        if len(found) != 1:
            cause = "more than one attempt begins with" if found else "no attempt has the id"
            raise InputError(f'{cause} "{attempt_id}"', self.home.folder)
        return found[0]

    def known_ids(self, ids: Collection[str]) -> set[str]:
        """Those of `ids` that are recorded. A `missing` attempt is not."""
        return self._ask(partial(_recorded_among, ids))

    def close(self) -> None:
        self._database.engine.dispose()

    def _sync(self) -> None:
        self._database.prepare()
        earlier, self._bundle_problems = set(self._bundle_problems), sync(self.home, self._database)
        self.problems[:] = [p for p in self.problems if p not in earlier] + self._bundle_problems

    def _ask(self, question: Callable[[sql.Connection], Answer]) -> Answer:
        def ask() -> Answer:
            with self._database.engine.connect() as connection:
                return question(connection)

        return self._recovering(ask, then_sync=True)

    def _recovering(self, action: Callable[[], Answer], *, then_sync: bool) -> Answer:
        """The bundles hold everything, so no fault of the index needs to stop a command."""
        stale = False
        while True:
            try:
                if stale:
                    self._sync()
                return action()
            except _FAULTS as fault:
                if not self._recover(fault):
                    raise
                stale = then_sync

    def _recover(self, fault: Exception) -> bool:
        """Step down: from the shared index to the local one, to a new one, to one in memory."""
        database, cause = self._database, getattr(fault, "orig", fault)
        reason = str(cause).strip().partition("\n")[0]
        if isinstance(database, SharedDatabase):
            database.engine.dispose()
            self._database = LocalDatabase(self.home)
            warning = (
                f"the shared index at {database.name} cannot be used ({reason}). This is only this "
                "home's history; its bundles are indexed there once it is back"
            )
            self.problems.append(InputError(database.without_password(warning), URL_VARIABLE))
            return True
        if not isinstance(database, LocalDatabase):
            return False
        code = getattr(cause, "sqlite_errorcode", 0) & 0xFF
        if self._rebuilt or isinstance(cause, OSError) or code in _UNUSABLE:
            self._database = Database()
            warning = f"cannot be used ({reason}), so the bundles were read afresh, into memory"
            self.problems.append(InputError(warning, database.path))
            return True
        self._rebuilt = True
        try:
            database.rebuild(partial(sync, self.home))
        except _FAULTS as next_fault:
            return self._recover(next_fault)
        warning = f"was damaged ({reason}), and has been rebuilt from the bundles"
        self.problems.append(InputError(warning, database.path))
        return True


@contextmanager
def open_store(home: Home) -> Iterator[Store]:
    """The index, brought up to date with the bundles."""
    store = Store(home, os.environ.get(URL_VARIABLE))
    try:
        store.sync()
        yield store
    finally:
        store.close()


def _read_records(keys: Sequence[int], connection: sql.Connection) -> list[Attempt]:
    query = sql.select(_rows.key, _rows.record).where(_rows.key.in_(keys))
    records = {key: record for key, record in connection.execute(query)}  # noqa: C416
    return [_ATTEMPT.decode(records[key]) for key in keys if key in records]


def _recorded_among(ids: Collection[str], connection: sql.Connection) -> set[str]:
    wanted = sorted(map(column_text, ids))  # in order, the look-ups walk the index once
    query = sql.select(_rows.id).where(
        _rows.id.in_(sql.bindparam("ids", expanding=True)), _rows.outcome != MISSING
    )
    found: set[str] = set()
    for start in range(0, len(wanted), _BATCH):
        found.update(connection.scalars(query, {"ids": wanted[start : start + _BATCH]}))
    return {attempt_id for attempt_id in ids if column_text(attempt_id) in found}
