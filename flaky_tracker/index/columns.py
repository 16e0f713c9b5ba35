"""Every attempt in the index, as one array per field."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import sqlalchemy as sql
from numpy.typing import NDArray

from flaky_tracker.index import schema
from flaky_tracker.index.packing import (
    ALL_WORD_TYPES,
    ROW_FIELDS,
    WORD_TYPES,
    HostDevices,
    PackedFault,
    Series,
    read_words,
)
from flaky_tracker.scope import Origin

Codes = NDArray[np.int32]


@dataclass(frozen=True)
class Words:
    """What the codes of the column with the same name stand for."""

    series: list[Series]
    commit: list[str]
    origin: list[Origin]
    place: list[HostDevices]
    fault: list[PackedFault | None]
    run: list[str | None]
    succession: Sequence[tuple[str, str]] = ()  # a signature, and a former one of its fault


@dataclass(frozen=True)
class Columns:
    key: NDArray[np.int64]  # for `Store.records`
    started_at: NDArray[np.float64]
    seconds: NDArray[np.float64]
    outcome: NDArray[np.uint8]
    series: Codes
    commit: Codes
    origin: Codes
    place: Codes
    fault: Codes
    run: Codes
    words: Words

    def take(self, which: NDArray[np.bool_] | NDArray[np.int64]) -> "Columns":
        arrays = {name: array[which] for name, array in vars(self).items() if name != "words"}
        return Columns(**arrays, words=self.words)


def read_columns(connection: sql.Connection) -> Columns:
    chunks = schema.chunks.c
    query = sql.select(chunks.number, chunks.checksum, chunks.packed).order_by(chunks.number)
    found = connection.execute(query).all()
    if any(zlib.crc32(chunk.packed) != chunk.checksum for chunk in found):
        raise schema.DamagedIndexError("a chunk does not match its checksum")
    rows = np.frombuffer(b"".join(chunk.packed for chunk in found), np.dtype(ROW_FIELDS))
    sizes = np.array([len(chunk.packed) // rows.itemsize for chunk in found], np.int64)
    first_keys = np.array([chunk.number for chunk in found], np.int64) * schema.CHUNK_ATTEMPTS
    keys = np.arange(len(rows)) + np.repeat(first_keys - (sizes.cumsum() - sizes), sizes)
    # Words are only ever added, so those read after the chunks explain all of their codes.
    words = {field: read_words(connection, field) for field in ALL_WORD_TYPES}
    if any(rows[field].max(initial=-1) >= len(words[field]) for field in WORD_TYPES):
        raise schema.DamagedIndexError("a code has no word")
    keep = _best_copies(rows["id"], rows["outcome"], rows["started_at"])
    arrays = {name: rows[name][keep] for name, _ in ROW_FIELDS if name != "id"}
    return Columns(key=keys[keep], **arrays, words=Words(**words))


def _best_copies(
    ids: NDArray[np.uint64], outcome: NDArray[np.uint8], started_at: NDArray[np.float64]
) -> NDArray[np.bool_]:
    """One row for each id, chosen as the store's queries choose it."""
    by_id = np.argsort(ids)
    repeats = np.flatnonzero(np.diff(ids[by_id]) == 0)
    shared = np.zeros(len(ids), np.bool_)
    shared[by_id[repeats]] = shared[by_id[repeats + 1]] = True
    copies = np.flatnonzero(shared)
    copies = copies[np.lexsort((started_at[copies], outcome[copies], ids[copies]))]
    keep = np.ones(len(ids), np.bool_)
    keep[copies[1:][np.diff(ids[copies]) == 0]] = False
    return keep
