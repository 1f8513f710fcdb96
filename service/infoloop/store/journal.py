"""The journal of steps, from which everything else about a session can be rebuilt."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sa

from infoloop.store.database import Database
from infoloop.store.schema import sessions, steps

_ERASE_ROWS = 250
# About what an entry takes beside its vectors.
_FIXED_BYTES = 64


class Entry(NamedTuple):
    """A step and its reply. Vectors are little-endian doubles, with NaN for a missing value."""

    session: int
    t: int
    x: bytes
    applied: bytes | None
    gap: bool
    plant_time: float | None
    server_time: float
    stopped: bool
    """Whether a stop had been asked for when the reply was computed."""
    u: bytes
    status: str
    relative_error: float | None
    notice: str | None
    environment: int | None


_COLUMNS = [steps.c[name] for name in Entry._fields]
_LAST = sa.select(*_COLUMNS).where(steps.c.session == sa.bindparam("key")).order_by(steps.c.t.desc()).limit(1)
_ERASE = steps.delete().where(steps.c.session == sa.bindparam("key"), steps.c.t >= sa.bindparam("start"))


def appender(database: Database) -> Callable[[Entry], bool]:
    """A function that commits an entry, or returns False if another writer has taken its step or it is outdated."""
    value = {column.name: sa.bindparam(column.name, type_=column.type) for column in _COLUMNS}
    # An outdated entry's key is null, which the table refuses. INSERT ... SELECT would cost SQLite a temporary table.
    statement = steps.insert().inline().values(value | {"session": _key_if_current(value)})
    execute = database.prepare(statement, Entry._fields)

    def append(entry: Entry) -> bool:
        try:
            return execute(entry) == 1
        except sa.exc.IntegrityError:
            return False

    return append


def append_together(database: Database, entries: Iterable[Entry]) -> set[int]:
    """Commit entries of different sessions to PostgreSQL at once. Returns the keys of those that it has taken."""
    # In one order everywhere, so that two servers never wait for each other.
    rows = [entry._asdict() for entry in sorted(entries)]
    # The driver would convert each value in Python.
    text = orjson.dumps(rows, default=lambda data: f"\\x{data.hex()}", option=orjson.OPT_SERIALIZE_NUMPY).decode()
    try:
        with database.read() as connection:
            return set(connection.scalars(_append_rows(), {"rows": text}).all())
    except sa.exc.IntegrityError:  # A session was removed in that very moment.
        return set()


@cache
def _append_rows() -> sa.Executable:
    from sqlalchemy.dialects.postgresql import insert

    rows = sa.func.json_populate_recordset(
        sa.literal_column("NULL::steps"), sa.cast(sa.bindparam("rows", type_=sa.Text), sa.JSON)
    )
    value = rows.table_valued(*Entry._fields).c
    current = sa.select(*value).where(_key_if_current(dict(value.items())).is_not(None))
    return insert(steps).from_select(Entry._fields, current).on_conflict_do_nothing().returning(steps.c.session)


def _key_if_current(value: Mapping[str, sa.ColumnElement[Any]]) -> sa.ScalarSelect[Any]:
    """An entry's session, or null if the step before is missing, a stop has been asked for since, or it is gone.

    With the journal's unique key, this is all the agreement that servers need.
    """
    before = (steps.c.session == value["session"], steps.c.t == value["t"] - sa.literal_column("1"))
    current = sa.select(sessions.c.key).where(
        sessions.c.key == value["session"],
        sessions.c.stopped == value["stopped"],
        sa.not_(sessions.c.deleted),
        sa.or_(value["t"] == sa.literal_column("0"), sa.exists().where(*before).correlate_except(steps)),
    )
    return current.scalar_subquery()


def last(database: Database, key: int) -> Entry | None:
    with database.read() as connection:
        row = connection.execute(_LAST, {"key": key}).first()
    return None if row is None else Entry(*row)


def entries(database: Database, key: int, start: int, stop: int, page: int = 1000) -> Iterator[Entry]:
    """The entries with start <= t < stop. No connection is held between pages."""
    for first in range(start, stop, page):
        yield from map(Entry._make, read(database, key, range(first, min(first + page, stop))))


def read(database: Database, key: int, at: range | Sequence[int]) -> Sequence[Sequence[Any]]:
    """The fields of the entries at these values of t, in order of t."""
    dense = isinstance(at, range) and at.step == 1
    chosen = steps.c.t.between(at[0], at[-1]) if dense else steps.c.t.in_(at)
    with database.read() as connection:
        return connection.execute(sa.select(*_COLUMNS).where(steps.c.session == key, chosen).order_by(steps.c.t)).all()


def erase(database: Database, key: int) -> None:
    """Remove a session's entries in short transactions."""
    newest = last(database, key)
    if newest is None:
        return
    erase_from = database.prepare(_ERASE, ("key", "start"))
    for start in reversed(range(0, newest.t + 1, _ERASE_ROWS)):
        database.give_way(erase_from((key, start)) * (len(newest.x) + len(newest.u) + _FIXED_BYTES))
