"""The databases that can hold the index, and the lock that lets one process write at a time."""

import sqlite3
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

import sqlalchemy as sql

from flaky_tracker.home import Home
from flaky_tracker.index import schema
from nightowl_base.errors import InputError
from nightowl_base.locks import holding
from nightowl_base.secrets import MASK
from nightowl_base.textfile import write_atomically

URL_VARIABLE = "NIGHTOWL_DATABASE_URL"
CONNECT_SECONDS = 5
# Several times what indexing a year of a large fleet takes.
LOCK_SECONDS = 300
_ADVISORY_LOCK = int.from_bytes(b"nightowl")


class Database:
    """An index in memory, which lasts for one command. The others build on it."""

    home_id = ""  # tells this home's rows from those of other homes

    def __init__(self, engine: sql.Engine | None = None) -> None:
        self.engine = engine or sql.create_engine("sqlite://", poolclass=sql.StaticPool)

    def prepare(self) -> None:
        with self.writing() as connection:
            schema.metadata.create_all(connection)

    def writing(self) -> AbstractContextManager[sql.Connection]:
        """One transaction, beside which nobody else writes."""
        return self.engine.begin()


class LocalDatabase(Database):
    """SQLite, with its rollback journal: a write-ahead log fails on a home on NFS."""

    def __init__(self, home: Home) -> None:
        self.path = home.index_path
        self._lock = partial(holding, self.path.with_suffix(".lock"), LOCK_SECONDS)
        super().__init__(_sqlite_engine(self.path))

    def prepare(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if self._version() == schema.VERSION:
            return
        with self._lock():
            if self._version() != schema.VERSION:
                self.rebuild(lambda _: None)

    def rebuild(self, fill: Callable[["Database"], object]) -> None:
        """Put a new index in this one's place, once `fill` has filled it."""
        path = self.path.with_suffix(".new")
        with self._lock():
            for leftover in (path, Path(f"{path}-journal")):
                leftover.unlink(missing_ok=True)
            draft = Database(_sqlite_engine(path))
            with draft.writing() as connection:
                connection.exec_driver_sql("BEGIN")  # one flush to disk, not one for each table
                schema.metadata.create_all(connection)
                connection.exec_driver_sql(f"PRAGMA user_version = {schema.VERSION}")
            fill(draft)
            Path(f"{self.path}-journal").unlink(missing_ok=True)
            path.replace(self.path)

    @contextmanager
    def writing(self) -> Iterator[sql.Connection]:
        with self._lock(), self.engine.begin() as connection:
            yield connection

    def _version(self) -> int | None:
        if not self.path.exists():
            return None
        with self.engine.connect() as connection:
            return connection.exec_driver_sql("PRAGMA user_version").scalar()


class SharedDatabase(Database):
    """PostgreSQL, written by many homes. Each adds and drops its own rows only."""

    def __init__(self, home: Home, address: str) -> None:
        self._home = home
        url = _parse_url(address)
        self._passwords = [text for text in (url.password, url.query.get("password")) if text]
        self.name = f"{url.host or 'localhost'}:{url.port or 5432}/{url.database or ''}"
        defaults = {
            "connect_timeout": CONNECT_SECONDS,
            "options": f"-c lock_timeout={LOCK_SECONDS}s",
            # A server that vanishes in mid-query is given up after about a minute.
            "keepalives_idle": 30,
            "keepalives_interval": 10,
            "keepalives_count": 3,
        }
        arguments = {name: value for name, value in defaults.items() if name not in url.query}
        try:
            engine = sql.create_engine(
                url, connect_args=arguments, hide_parameters=True, pool_pre_ping=True
            )
        except ImportError:
            raise InputError("needs psycopg; install nightowl[postgres]", URL_VARIABLE) from None
        super().__init__(engine)

    def prepare(self) -> None:
        self.home_id = _home_id(self._home)
        if not sql.inspect(self.engine).has_table(schema.attempts.name):
            super().prepare()

    @contextmanager
    def writing(self) -> Iterator[sql.Connection]:
        with self.engine.begin() as connection:
            connection.execute(sql.select(sql.func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
            yield connection

    def without_password(self, text: str) -> str:
        for password in self._passwords:
            text = text.replace(str(password), MASK)
        return text


def _sqlite_engine(path: Path) -> sql.Engine:
    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(path, timeout=LOCK_SECONDS)
        # Ids arrive in random order, so their B-tree should fit in memory: 128 MiB at most.
        connection.execute("PRAGMA cache_size = -131072")
        return connection

    # Without a pool, each query opens whichever file is there now, even after a rebuild.
    return sql.create_engine("sqlite://", creator=connect, poolclass=sql.NullPool)


def _parse_url(address: str) -> sql.URL:
    # No part of the address is quoted: in a malformed one, any part may be the password.
    try:
        url = sql.make_url(address.strip())
    except (sql.exc.ArgumentError, ValueError):
        url = None
    if (
        url is None
        or url.get_backend_name() not in ("postgresql", "postgres")
        or "@" in f"{url.host}{url.database}"
    ):
        raise InputError(
            "should read postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
            "with @ in a password written as %40",
            URL_VARIABLE,
        )
    return url.set(drivername="postgresql+psycopg")


def _home_id(home: Home) -> str:
    """New for a home that was wiped or copied, neither of which may drop the first one's rows."""
    path = home.folder / "home-id"
    home.create()
    if not path.exists():
        with holding(path.with_suffix(".lock")):
            if not path.exists():
                write_atomically(path, uuid.uuid4().hex)
    return f"{path.read_bytes()[:32].hex()}-{path.stat().st_ino}"
