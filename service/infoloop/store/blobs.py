"""Large values, stored in parts so that writing one never keeps a step from the database for long.

Part 0 is written last and deleted first, so a blob is whole exactly when it has a part 0.
"""

from typing import Literal

import sqlalchemy as sa

from infoloop.store.database import Database
from infoloop.store.schema import blobs, jobs, sessions, uploads

PART_BYTES = 1 << 17

Owner = Literal["session", "jobs", "uploads"]
_OWNERS: dict[Owner, sa.Table] = {"session": sessions, "jobs": jobs, "uploads": uploads}

_DELETE_PART = blobs.delete().where(blobs.c.key == sa.bindparam("key"), blobs.c.part == sa.bindparam("part"))


def key_of(owner: Owner, id: str, name: str = "") -> str:
    """The key of a blob that belongs to a session, a job or an upload. With no name, the prefix of them all."""
    return f"{owner}/{id}/{name}"


def put(database: Database, key: str, data: bytes | memoryview) -> None:
    """Store `data` under a new key."""
    view, insert = memoryview(data), database.prepare(blobs.insert(), ("key", "part", "data"))
    for part, start in reversed(list(enumerate(range(0, len(view) or 1, PART_BYTES)))):
        chunk = view[start : start + PART_BYTES]
        insert((key, part, chunk))
        database.give_way(len(chunk))


def get(database: Database, key: str) -> bytes | None:
    with database.read() as connection:
        parts = connection.execute(
            sa.select(blobs.c.part, blobs.c.data).where(blobs.c.key == key).order_by(blobs.c.part)
        ).all()
    return b"".join(part.data for part in parts) if parts and parts[0].part == 0 else None


def keys(database: Database, prefix: str) -> list[str]:
    """The keys of the whole blobs that start with `prefix`, in order."""
    query = sa.select(blobs.c.key).where(_starting(prefix), blobs.c.part == 0).order_by(blobs.c.key)
    with database.read() as connection:
        return list(connection.scalars(query))


def delete(database: Database, prefix: str, *, before: str | None = None) -> None:
    """Remove every blob, whole or not, whose key starts with `prefix` and, if given, sorts before `before`."""
    query = sa.select(blobs.c.key, blobs.c.part).where(_starting(prefix, before)).order_by(blobs.c.key, blobs.c.part)
    with database.read() as connection:
        parts = connection.execute(query).all()
    delete_part = database.prepare(_DELETE_PART, ("key", "part"))
    for key, part in parts:
        delete_part((key, part))
        database.give_way(PART_BYTES)  # SQLite overwrites what it deletes.


def unowned(database: Database) -> set[str]:
    """The prefixes of the blobs, whole or not, whose session, job or upload has no record."""
    found: set[str] = set()
    with database.read() as connection:
        for owner, table in _OWNERS.items():
            stored = connection.scalars(sa.select(blobs.c.key).where(_starting(f"{owner}/")).distinct())
            ids = {key.split("/")[1] for key in stored}
            found.update(key_of(owner, id) for id in ids.difference(connection.scalars(sa.select(table.c.id))))
    return found


def _starting(prefix: str, before: str | None = None) -> sa.ColumnElement[bool]:
    """A range, since LIKE would not use the index. Keys are ASCII."""
    return sa.and_(blobs.c.key >= prefix, blobs.c.key < (before or f"{prefix}\x7f"))
