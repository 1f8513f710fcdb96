"""A session's journal as a table, in which row t holds x_t and the input that really acted from then on."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infoloop.online.spec import SessionSpec
from infoloop.runtime.refusals import NotFound
from infoloop.store import journal, sessions
from infoloop.store.database import Database
from infoloop.store.journal import Entry
from infoloop.store.sessions import Record

# Not imported from `infoloop.arrays`, which brings numba with it.
_Array = NDArray[np.float64]

# A page is handled without a break, so its size bounds how long a download can delay a step.
_PAGE_VALUES = 4000


@dataclass(frozen=True)
class Log:
    """Rows of a log. NaN stands for a missing value, and `gap` marks a row before which samples were lost."""

    spec: SessionSpec
    t: NDArray[np.int64]
    x: _Array
    u: _Array
    gap: NDArray[np.bool_]
    status: NDArray[np.object_]
    relative_error: _Array
    environment: _Array
    plant_time: _Array
    server_time: _Array

    def with_gaps(self, column: _Array) -> _Array:
        """One of the float columns, with a row of NaN wherever samples were lost."""
        return np.insert(column, np.flatnonzero(self.gap), np.nan, axis=0)


def find(database: Database, id: str) -> Record:
    record = sessions.find(database, id) if id.isalnum() else None
    if record is None:
        raise no_session(id)
    return record


def no_session(id: str) -> NotFound:
    return NotFound("not_found", f"there is no session {id[:80]!r}")


def read_log(database: Database, id: str) -> Log:
    """A session's whole log."""
    reader = LogReader(database, find(database, id))
    return reader.read(reader.rows())


class LogReader:
    """Reads the rows that a session had when the reader was made, a page at a time."""

    def __init__(self, database: Database, record: Record) -> None:
        self._database = database
        self._record = record
        self.spec = SessionSpec.model_validate_json(record.spec)
        last = journal.last(database, record.key)
        self._length = last.t + 1 if last else 0

    def rows(self, start: int = 0, stop: int | None = None, max_rows: int | None = None) -> range:
        """The rows with start <= t < stop, or, if those are more than `max_rows`, every k-th of them."""
        rows = range(self._length)[start:stop]
        return rows if max_rows is None or len(rows) <= max_rows else rows[:: -(-len(rows) // max_rows)]

    def read(self, rows: range) -> Log:
        empty = vars(self._table([], []))
        columns = {
            name: np.empty((len(rows), *column.shape[1:]), column.dtype)
            for name, column in empty.items()
            if isinstance(column, np.ndarray)
        }
        for page in self.pages(rows):
            first = rows.index(int(page.t[0]))
            for name, column in columns.items():
                column[first : first + len(page.t)] = getattr(page, name)
        return Log(self.spec, **columns)

    def pages(self, rows: range) -> Iterator[Log]:
        """The cost follows the number of rows asked for, however long the session is."""
        size = _PAGE_VALUES // (len(self.spec.outputs) + len(self.spec.inputs) + len(Entry._fields))
        for first in range(0, len(rows), size):
            yield self._page(rows[first : first + size])

    def _page(self, rows: range) -> Log:
        # What really acted at row t is reported by step t + 1.
        if rows.step == 1:
            entries = journal.read(self._database, self._record.key, range(rows[0], rows[-1] + 2))
            entries, following = entries[: len(rows)], entries[1:]
        else:
            entries = journal.read(self._database, self._record.key, rows)
            following = journal.read(self._database, self._record.key, [t + 1 for t in rows])
        if len(entries) < len(rows):
            raise no_session(self._record.id)
        return self._table(entries, following)

    def _table(self, entries: Sequence[Sequence[Any]], following: Sequence[Sequence[Any]]) -> Log:
        columns = dict.fromkeys(Entry._fields, ()) | dict(zip(Entry._fields, zip(*entries, strict=True), strict=False))
        u, applied = list(columns["u"]), Entry._fields.index("applied")
        for row, entry in enumerate(following):
            u[row] = entry[applied] or u[row]
        return Log(
            self.spec,
            t=np.array(columns["t"], np.int64),
            x=np.frombuffer(b"".join(columns["x"]), "<f8").reshape(-1, len(self.spec.outputs)),
            u=np.frombuffer(b"".join(u), "<f8").reshape(-1, len(self.spec.inputs)),
            gap=np.array(columns["gap"], bool),
            status=np.array([*map(sys.intern, columns["status"])], object),
            relative_error=np.array(columns["relative_error"], float),
            environment=np.array(columns["environment"], float),
            plant_time=np.array(columns["plant_time"], float),
            server_time=np.array(columns["server_time"], float),
        )
