"""Pack what states are judged from into fixed-width rows of numbers."""

import struct
from hashlib import blake2b
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sql

from flaky_tracker.index import schema
from flaky_tracker.records import Attempt, Outcome
from flaky_tracker.scope import Origin

# Of two records with one id, the earlier outcome here wins: a pass never hides a failure, and
# anything recorded replaces `missing`.
OUTCOMES: tuple[Outcome, ...] = ("failed", "passed", "infra", "skipped", "missing")
FAILED, PASSED, INFRA, SKIPPED, MISSING = range(len(OUTCOMES))


class Series(NamedTuple):
    check: str
    lane: str
    config_hash: str | None


class HostDevices(NamedTuple):
    host: str | None
    devices: tuple[str, ...]


class PackedFault(NamedTuple):
    signature: str
    kind: str
    title: str
    symptom: bool


# The fields that are stored as a code, with the type of the word that a code stands for.
WORD_TYPES: dict[str, Any] = {
    "series": Series,
    "commit": str,
    "origin": Origin,
    "place": HostDevices,
    "fault": PackedFault | None,
    "run": str | None,
}
# No row has a code for a signature and its former one, so the rows stay as the release reads them.
ALL_WORD_TYPES: dict[str, Any] = WORD_TYPES | {"succession": tuple[str, str]}
# An id is stored as a 64-bit hash: among a million, two collide once in 37 million histories.
ROW_FIELDS = [("id", "<u8"), ("started_at", "<f8"), ("seconds", "<f8"), ("outcome", "u1")] + [
    (field, "<i4") for field in WORD_TYPES
]
_ROW = struct.Struct(f"<8sddB{len(WORD_TYPES)}i")


def read_words(connection: sql.Connection, field: str) -> list[Any]:
    """A field's words, each at the index that is its code."""
    words = schema.words.c
    query = sql.select(words.json).where(words.field == field).order_by(words.code)
    listed = b"[" + b",".join(connection.scalars(query).all()) + b"]"
    kind = ALL_WORD_TYPES[field]
    return msgspec.json.decode(listed, type=list[kind])  # type: ignore[valid-type]


class Packer:
    """Hands out codes in sequence, so it may only be used under the index's write lock."""

    def __init__(self, connection: sql.Connection) -> None:
        self._connection = connection
        self._codes: dict[str, dict[Any, int]] = {
            field: {word: code for code, word in enumerate(read_words(connection, field))}
            for field in ALL_WORD_TYPES
        }
        self._saved = {field: len(codes) for field, codes in self._codes.items()}

    def pack(self, attempts: list[Attempt]) -> bytes:
        series, commits, origins, places, faults, runs, successions = self._codes.values()
        rows = []
        # Plain tuples equal the named ones, and are several times quicker to make.
        for a in attempts:
            d = a.diagnosis
            fault = (d.signature, d.kind, d.title, d.symptom) if d else None
            if d and d.formerly:
                for former in d.formerly:
                    successions.setdefault((d.signature, former), len(successions))
            origin = (a.purpose, a.branch, a.pull_request, a.modified)
            rows.append(
                _ROW.pack(
                    blake2b(a.id.encode(), digest_size=8).digest(),
                    a.started_at.timestamp(),
                    a.duration_seconds or 0.0,
                    OUTCOMES.index(a.outcome),
                    series.setdefault((a.check, a.lane, a.config_hash), len(series)),
                    commits.setdefault(a.commit, len(commits)),
                    origins.setdefault(origin, len(origins)),
                    places.setdefault((a.host, tuple(a.devices)), len(places)),
                    faults.setdefault(fault, len(faults)),
                    runs.setdefault(a.run_id, len(runs)),
                )
            )
        return b"".join(rows)

    def save_new_words(self) -> None:
        rows = [
            {"field": field, "code": code, "json": msgspec.json.encode(word)}
            for field, codes in self._codes.items()
            for word, code in codes.items()
            if code >= self._saved[field]
        ]
        if rows:
            self._connection.execute(schema.words.insert(), rows)
