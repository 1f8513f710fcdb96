"""The arrays kept beside a session's journal: the log that it started from, and its latest snapshot."""

import io
import time
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infoloop.arrays import Array
from infoloop.store import blobs, sessions
from infoloop.store.database import Database
from infoloop.tables.exports import write_npz

Arrays = Mapping[str, NDArray[Any]]


def save_prior(database: Database, id: str, x: Array, u: Array) -> None:
    _save(database, sessions.blob_key(id, "prior"), {"x": x, "u": u})


def load_prior(database: Database, id: str) -> Arrays | None:
    return _load(database, sessions.blob_key(id, "prior"))


def save_snapshot(database: Database, id: str, t: int, arrays: Arrays) -> None:
    """Store the state before step `t`. Older snapshots go only once this one is whole."""
    prefix = sessions.blob_key(id, "snapshot/")
    # Of two snapshots of one step, the later wins: the earlier may be from another version.
    key = f"{prefix}{t:016d}/{time.time_ns()}"
    _save(database, key, arrays)
    blobs.delete(database, prefix, before=key)
    if sessions.find(database, id) is None:
        blobs.delete(database, prefix)


def load_snapshot(database: Database, id: str) -> Arrays | None:
    # One may be replaced between the listing and the reading.
    while keys := blobs.keys(database, sessions.blob_key(id, "snapshot/")):
        if (arrays := _load(database, keys[-1])) is not None:
            return arrays
    return None


def _save(database: Database, key: str, arrays: Arrays) -> None:
    blobs.put(database, key, write_npz(arrays))


def _load(database: Database, key: str) -> Arrays | None:
    data = blobs.get(database, key)
    return None if data is None else dict(np.load(io.BytesIO(data), allow_pickle=False))
