"""The records of sessions: what was asked for, and whether a stop has been."""

import time
from typing import NamedTuple

import sqlalchemy as sa

from infoloop.store import blobs, journal
from infoloop.store.database import Database
from infoloop.store.schema import sessions


class Record(NamedTuple):
    key: int
    id: str
    spec: str
    created: float
    prior_rows: int
    stopped: bool


_COLUMNS = [sessions.c[name] for name in Record._fields]
_PRESENT = sa.not_(sessions.c.deleted)
_FIND = sa.select(*_COLUMNS).where(sessions.c.id == sa.bindparam("id"), _PRESENT)


def create(database: Database, id: str, spec: str, prior_rows: int) -> Record:
    row = {"id": id, "spec": spec, "created": time.time(), "prior_rows": prior_rows, "stopped": False, "deleted": False}
    with database.write() as connection:
        record = Record(*connection.execute(sessions.insert().returning(*_COLUMNS), row).one())
    database.flush()
    return record


def find(database: Database, id: str) -> Record | None:
    with database.read() as connection:
        row = connection.execute(_FIND, {"id": id}).first()
    return None if row is None else Record(*row)


def newest(database: Database, limit: int, offset: int) -> list[Record]:
    query = sa.select(*_COLUMNS).where(_PRESENT).order_by(sessions.c.key.desc()).limit(limit).offset(offset)
    with database.read() as connection:
        return [Record(*row) for row in connection.execute(query)]


def count(database: Database) -> int:
    with database.read() as connection:
        return connection.execute(sa.select(sa.func.count()).where(_PRESENT)).scalar_one()


def stop(database: Database, id: str) -> None:
    """Ask for a stop. Whichever server takes the next step finds the request when it commits."""
    _mark(database, id, stopped=True)


def delete(database: Database, id: str) -> None:
    """Hide the session at once, then remove its data a little at a time. It need not have been fully created."""
    key = _mark(database, id, deleted=True)
    if key is not None:
        journal.erase(database, key)
    blobs.delete(database, blob_key(id))
    with database.write() as connection:
        connection.execute(sessions.delete().where(sessions.c.id == id))


def finish_deletions(database: Database) -> None:
    """Remove the data of sessions whose deletion was cut short."""
    with database.read() as connection:
        hidden = connection.scalars(sa.select(sessions.c.id).where(sessions.c.deleted)).all()
    for id in hidden:
        delete(database, id)


def blob_key(id: str, name: str = "") -> str:
    """The key of a blob that goes when its session does."""
    return blobs.key_of("session", id, name)


def _mark(database: Database, id: str, **flags: bool) -> int | None:
    """Set flags for good, and return the session's key."""
    with database.write() as connection:
        key = connection.scalar(sessions.update().where(sessions.c.id == id).values(flags).returning(sessions.c.key))
    database.flush()
    return key
