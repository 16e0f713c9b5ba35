"""The index over a home's bundles. It can always be rebuilt from them."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
import sqlalchemy as sql

from flaky_tracker.bundle import Bundle, missing_attempts
from flaky_tracker.home import Home
from flaky_tracker.records import Attempt
from nightowl_base.errors import InputError

_schema = sql.MetaData()
_attempts = sql.Table(
    "attempts",
    _schema,
    sql.Column("id", sql.Text, primary_key=True),
    sql.Column("bundle", sql.Text),
    sql.Column("check", sql.Text),
    sql.Column("lane", sql.Text),
    sql.Column("commit", sql.Text),
    sql.Column("outcome", sql.Text),
    sql.Column("started_at", sql.Double),
    sql.Column("record", sql.LargeBinary),
)


class Store:
    def __init__(self, home: Home, connection: sql.Connection) -> None:
        self.home = home
        self.problems: list[InputError] = []  # bundles that could not be read whole
        self._connection = connection

    def sync(self) -> None:
        """Index whatever the bundles have gained."""
        for bundle in self.home.bundles():
            try:
                attempts = bundle.attempts()
                if not bundle.is_running():
                    attempts += missing_attempts(bundle.plan(), {a.id for a in attempts})
            except InputError as problem:
                self.problems.append(problem)
                continue
            if attempts:
                rows = [_row(attempt, bundle) for attempt in attempts]
                self._connection.execute(_attempts.insert().prefix_with("OR REPLACE"), rows)
        self._connection.commit()

    def attempts(
        self,
        *,
        check: str | None = None,
        lane: str | None = None,
        outcomes: Collection[str] | None = None,
        newest_first: bool = False,
        limit: int | None = None,
    ) -> Iterator[Attempt]:
        """Whole records, by start time."""
        started_at = _attempts.c.started_at
        query = sql.select(_attempts.c.record).limit(limit)
        query = query.order_by(started_at.desc() if newest_first else started_at)
        if check is not None:
            query = query.where(_attempts.c.check == check)
        if lane is not None:
            query = query.where(_attempts.c.lane == lane)
        if outcomes is not None:
            query = query.where(_attempts.c.outcome.in_(outcomes))
        for (record,) in self._connection.execute(query):
            yield msgspec.json.decode(record, type=Attempt)

    def find(self, attempt_id: str) -> tuple[Attempt, Bundle]:
        """The attempt with that id, or with the only id that begins so, and its bundle."""
        query = sql.select(_attempts.c.record, _attempts.c.bundle)
        begins = _attempts.c.id.startswith(attempt_id, autoescape=True)
        rows = self._connection.execute(query.where(_attempts.c.id == attempt_id)).all()
        rows = rows or self._connection.execute(query.where(begins).limit(2)).all()
        if len(rows) != 1:
            cause = "more than one attempt begins with" if rows else "no attempt has the id"
            raise InputError(f'{cause} "{attempt_id}"', self.home.folder)
        return msgspec.json.decode(rows[0].record, type=Attempt), self.home.bundle(rows[0].bundle)

    def known_ids(self, ids: Collection[str]) -> set[str]:
        """Those of `ids` that are recorded. A `missing` attempt is not."""
        query = sql.select(_attempts.c.id).where(_attempts.c.outcome != "missing")
        return set(self._connection.scalars(query)).intersection(ids)


@contextmanager
def open_store(home: Home) -> Iterator[Store]:
    """The index, brought up to date with the bundles."""
    home.folder.mkdir(parents=True, exist_ok=True)
    engine = sql.create_engine(f"sqlite:///{home.index_path}", connect_args={"timeout": 120})
    try:
        _schema.create_all(engine)
        with engine.connect() as connection:
            store = Store(home, connection)
            store.sync()
            yield store
    finally:
        engine.dispose()


def _row(attempt: Attempt, bundle: Bundle) -> dict[str, Any]:
    return {
        "id": attempt.id,
        "bundle": bundle.folder.name,
        "check": attempt.check,
        "lane": attempt.lane,
        "commit": attempt.commit,
        "outcome": attempt.outcome,
        "started_at": attempt.started_at.timestamp(),
        "record": msgspec.json.encode(attempt),
    }
