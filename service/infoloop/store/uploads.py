"""The list of uploaded tables. Their numbers are blobs."""

import time

import sqlalchemy as sa

from infoloop.store.database import Database
from infoloop.store.schema import uploads


def add(database: Database, upload_id: str, description: str) -> None:
    with database.write() as connection:
        connection.execute(uploads.insert(), {"id": upload_id, "description": description, "created": time.time()})


def find(database: Database, upload_id: str) -> str | None:
    """The upload's description."""
    with database.read() as connection:
        return connection.scalar(sa.select(uploads.c.description).where(uploads.c.id == upload_id))


def page(database: Database, limit: int, offset: int) -> tuple[list[str], int]:
    """Descriptions, the newest first, and how many there are in all."""
    query = sa.select(uploads.c.description).order_by(uploads.c.created.desc(), uploads.c.id)
    with database.read() as connection:
        total = connection.execute(sa.select(sa.func.count()).select_from(uploads)).scalar_one()
        return list(connection.scalars(query.limit(limit).offset(offset))), total


def delete(database: Database, upload_id: str) -> None:
    with database.write() as connection:
        connection.execute(uploads.delete().where(uploads.c.id == upload_id))
