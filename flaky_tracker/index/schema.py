"""The index's tables.

Every copy of an attempt is kept, under its bundle, so that removing a bundle is a plain delete;
readers choose among copies. Whole records sit in `attempts`, which no survey scans. What states
are judged from is packed into `chunks`, where text is replaced by its code in `words`.
"""

import sqlalchemy as sql

# Part of each table's name, so that hosts with different versions can share one database.
VERSION = 1
# An attempt's key is its chunk's number times this, plus its place in the chunk.
CHUNK_ATTEMPTS = 2**14

metadata = sql.MetaData()
# SQLite stores rows by their primary key only when that is declared as INTEGER.
_Key = sql.BigInteger().with_variant(sql.Integer, "sqlite")
_PREFIX = f"nightowl_v{VERSION}_"

bundles = sql.Table(
    _PREFIX + "bundles",
    metadata,
    sql.Column("home", sql.Text, primary_key=True),
    sql.Column("name", sql.Text, primary_key=True),
    sql.Column("progress", sql.LargeBinary, nullable=False),
)
chunks = sql.Table(
    _PREFIX + "chunks",
    metadata,
    sql.Column("number", _Key, primary_key=True),
    sql.Column("home", sql.Text, nullable=False),
    sql.Column("bundle", sql.Text, nullable=False),
    sql.Column("missing", sql.Boolean, nullable=False),  # made from the plan, not recorded
    sql.Column("checksum", sql.BigInteger, nullable=False),
    sql.Column("packed", sql.LargeBinary, nullable=False),
    sql.Index(_PREFIX + "chunks_by_bundle", "home", "bundle"),
    sqlite_autoincrement=True,
)
words = sql.Table(
    _PREFIX + "words",
    metadata,
    sql.Column("field", sql.Text, primary_key=True),
    sql.Column("code", sql.Integer, primary_key=True),
    sql.Column("json", sql.LargeBinary, nullable=False),
)
attempts = sql.Table(
    _PREFIX + "attempts",
    metadata,
    sql.Column("key", _Key, primary_key=True, autoincrement=False),
    sql.Column("id", sql.Text, nullable=False),
    sql.Column("check", sql.Text, nullable=False),
    sql.Column("lane", sql.Text, nullable=False),
    sql.Column("outcome", sql.SmallInteger, nullable=False),  # an index into OUTCOMES
    sql.Column("started_at", sql.Double, nullable=False),
    sql.Column("record", sql.LargeBinary, nullable=False),
    # PostgreSQL's B-trees refuse long values, which a parametrised test's name can be.
    sql.Index(_PREFIX + "attempts_by_id", "id", postgresql_using="hash"),
    sql.Index(_PREFIX + "attempts_by_check", "check", postgresql_using="hash"),
)


class DamagedIndexError(Exception):
    """The database answers, but not with what was written."""


def column_text(text: str) -> str:
    """PostgreSQL's text holds no NUL."""
    return text.replace("\0", "\ufffd")
