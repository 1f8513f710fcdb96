"""A backup is a SQLite file, whichever kind of database it came from or goes back to."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from infoloop.notices import DataError
from infoloop.store import schema, sessions
from infoloop.store.database import Database, StorageError, explain
from infoloop.store.location import open_database, open_migrated
from infoloop.store.sqlite import SqliteDatabase

_BATCH_ROWS = 500


def back_up(location: str, file: Path) -> int:
    """Write the database as it is at one moment to a new file, which appears only once whole. Count its sessions."""
    if file.exists():
        raise DataError("file_exists", f"{file} exists already; a backup never overwrites")
    if not file.parent.is_dir():
        raise DataError("no_folder", f"there is no folder {file.parent}")
    with _explained(), open_database(location) as source, tempfile.TemporaryDirectory(dir=file.parent) as folder:
        if (isinstance(source, SqliteDatabase) and not source.path.exists()) or source.revision() is None:
            raise DataError("bad_database", f"there is no infoloop database at {source}; name it with --db")
        draft = Path(folder, "backup.db")
        if isinstance(source, SqliteDatabase):
            source.copy_to(draft)
        else:
            with open_migrated(str(draft)) as target:
                _copy(source, target)
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.rename(file)
        return sessions.count(source)


def restore(file: Path, location: str) -> int:
    """Copy a backup of any earlier version into an empty database, wholly or not at all. Count its sessions."""
    with _explained(), tempfile.TemporaryDirectory() as folder:
        if Path(f"{file}-wal").exists():
            raise DataError(
                "not_a_backup", f"{file} is in use or was not closed; make a backup of it, and restore that"
            )
        # Migrating changes a file, so a copy is migrated.
        with open_database(shutil.copyfile(file, f"{folder}/backup.db")) as source:
            if source.revision() is None:
                raise DataError("not_a_backup", f"{file} is not an infoloop backup")
            source.migrate()
            with open_migrated(location) as target:
                _copy(source, target)
                return sessions.count(target)


def _copy(source: Database, target: Database) -> None:
    with source.read() as reader, target.write() as writer:
        if not source.local:
            reader.execution_options(isolation_level="REPEATABLE READ", stream_results=True)
        for table in schema.metadata.sorted_tables:
            if writer.execute(sa.select(table).limit(1)).first():
                raise DataError("database_in_use", f"{target} holds data already; name a new or empty one with --db")
            for rows in reader.execute(sa.select(table)).mappings().partitions(_BATCH_ROWS):
                writer.execute(table.insert(), [dict(row) for row in rows])
        if not target.local:
            writer.execute(sa.text("SELECT setval(pg_get_serial_sequence('sessions', 'key'), max(key)) FROM sessions"))


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except StorageError as error:
        raise DataError("bad_database", explain(error)) from error
