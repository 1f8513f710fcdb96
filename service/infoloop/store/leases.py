"""Which program drives a session's plant. The lease is in the database, so all servers agree and a restart keeps it."""

from typing import NamedTuple

import orjson
import sqlalchemy as sa

from infoloop.store.database import Database
from infoloop.store.schema import blobs
from infoloop.store.sessions import blob_key


class Lease(NamedTuple):
    holder: str | None
    """None once it has been given back."""
    changed: float
    """When it was last taken, renewed or given back, in seconds since 1970."""


def find(database: Database, id: str) -> Lease | None:
    with database.read() as connection:
        data = connection.scalar(sa.select(blobs.c.data).where(blobs.c.key == blob_key(id, "lease")))
    return None if data is None else Lease(*orjson.loads(data))


def replace(database: Database, id: str, old: Lease | None, new: Lease) -> bool:
    """Store the new lease, unless another writer has changed the old one."""
    key, data = blob_key(id, "lease"), orjson.dumps(tuple(new))
    statement: sa.Executable = blobs.insert().values(key=key, part=0, data=data)
    if old is not None:
        statement = blobs.update().where(blobs.c.key == key, blobs.c.data == orjson.dumps(tuple(old))).values(data=data)
    try:
        with database.write() as connection:
            return connection.execute(statement.execution_options(preserve_rowcount=True)).rowcount == 1
    except sa.exc.IntegrityError:
        return False
