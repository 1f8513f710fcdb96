"""From what a user writes after `--db` to an open database."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import sqlalchemy as sa

from infoloop.notices import DataError
from infoloop.store.database import Database, StorageError, explain
from infoloop.store.sqlite import SqliteDatabase

_POSTGRESQL = {
    # Without these limits a database that falls silent would hold a step for a quarter of an hour.
    "connect_timeout": 5,
    "tcp_user_timeout": 5000,
    "keepalives_idle": 5,
    "keepalives_interval": 1,
    # A prepared statement keeps its plan, and one made for a short journal reads all of it at every step.
    "prepare_threshold": None,
}


def locate(location: str) -> sa.URL:
    """The URL of a database given as a file's path or as a URL."""
    if "://" not in location:
        return sa.URL.create("sqlite", database=str(Path(location).expanduser().absolute()))
    try:
        url = sa.make_url(location)
    except (sa.exc.ArgumentError, ValueError):
        raise DataError("bad_database", "the database URL cannot be parsed") from None
    if url.get_backend_name() == "sqlite" and url.database:
        return locate(url.database)
    if url.get_backend_name() in ("postgresql", "postgres"):
        return url.set(drivername="postgresql+psycopg")
    raise DataError("bad_database", "the database must be a file's path or a postgresql:// URL")


def open_database(location: str) -> closing[Database]:
    """Open a SQLite file or a PostgreSQL URL, for a `with` block."""
    url = locate(location)
    if url.get_backend_name() == "sqlite":
        return closing(SqliteDatabase(url))
    try:
        return closing(Database(url, **_POSTGRESQL))
    except ImportError as error:
        raise DataError("bad_database", "PostgreSQL needs: pip install 'infoloop[cluster]'") from error


@contextmanager
def open_migrated(location: str) -> Iterator[Database]:
    """Open a database, creating it or bringing its tables up to date."""
    with open_database(location) as database:
        try:
            database.migrate()
        except StorageError as error:
            raise DataError("bad_database", f"cannot use {database}: {explain(error)}") from error
        yield database
