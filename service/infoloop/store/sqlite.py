"""SQLite, arranged so that a commit takes microseconds and never waits for the disk.

A commit appends to the write-ahead log, which survives a killed process. A thread does the slow work beside the
commits: it flushes the log to the disk, which bounds what a power cut can cost, and copies it into the database.
"""

import logging
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from typing import Any, BinaryIO

import sqlalchemy as sa

from infoloop.store.database import Database, StorageError, explain

FLUSH_SECONDS = 0.1
_PAGE_BYTES = 4096
# To start the log afresh, commits must wait for the disk. So it is done rarely, once the log has about this size.
_LOG_BYTES = 32 << 20
# Another process that writes without pause can keep a checkpoint from finishing. Then a commit makes one itself.
_BACKSTOP_BYTES = 8 * _LOG_BYTES
_OPEN_PASSES = 2
# After each of its commits a long task rests for each commit of others since its last, up to a limit.
_REST_SECONDS, _LONGEST_REST_SECONDS = 1e-3, 4e-3
_BUSY_SECONDS = 2
# Unlike fsync, it spares the file system a commit of its own for the time of the last change.
_sync = getattr(os, "fdatasync", os.fsync)

logger = logging.getLogger(__name__)


class SqliteDatabase(Database):
    local = True

    def __init__(self, url: sa.URL) -> None:
        super().__init__(url, timeout=_BUSY_SECONDS)
        self.path = Path(str(url.database)).resolve()
        self.location = str(self.path)
        sa.event.listen(self.engine, "connect", _configure)
        # SQLite makes a second writer sleep for a millisecond or more. A lock hands over at once.
        self._writer = threading.Lock()
        self._commits = self._given_way = 0
        self._checkpointer = threading.Lock()
        self._log = Path(f"{self.path}-wal")
        self._bulk_bytes = self._copied_bytes = 0
        with suppress(OSError):
            self._bulk_bytes = self._log.stat().st_size  # A killed server leaves its log behind.
        self._closed = threading.Event()
        self._housekeeper = threading.Thread(target=self._keep_house, name="checkpoints", daemon=True)
        self._housekeeper.start()

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        with self.engine.connect() as connection, self._writer, connection.begin():
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection
            self._commits += 1

    def prepare(self, statement: sa.Insert | sa.Delete, names: tuple[str, ...]) -> Callable[[tuple[Any, ...]], int]:
        """Compile once and go straight to the driver, which takes a third of the time."""
        compiled = statement.compile(self.engine)
        sql, arrange = str(compiled), itemgetter(*map(names.index, compiled.positiontup or ()))
        cursor = self._direct.cursor()

        def execute(values: tuple[Any, ...]) -> int:
            with self._writer:
                try:
                    cursor.execute(sql, arrange(values))
                except sqlite3.Error as error:
                    raise sa.exc.DBAPIError.instance(sql, None, error, sqlite3.Error) from error
                self._commits += 1
                return cursor.rowcount

        return execute

    @cached_property
    def _direct(self) -> sa.PoolProxiedConnection:
        return self.engine.raw_connection()

    @cached_property
    def _file(self) -> BinaryIO:
        """Closing it would release SQLite's locks on the same file, so it must outlive every connection."""
        return self.path.open("rb+")

    def flush(self) -> None:
        # SQLite holds no lock on this file, so closing it releases none. Without it there is nothing to flush.
        with _as_storage_error(), suppress(FileNotFoundError), self._log.open("rb+") as log:
            _sync(log.fileno())

    def give_way(self, written: int) -> None:
        others, self._given_way = self._commits - self._given_way - 1, self._commits
        if others > 0:
            time.sleep(min(others * _REST_SECONDS, _LONGEST_REST_SECONDS))
        self._checkpoint_if_due(written)

    def migrate(self) -> None:
        _create_private(self.path)
        super().migrate()

    def copy_to(self, path: Path) -> None:
        """Write the database as it is at one moment to a new file. Servers may go on writing meanwhile."""
        _create_private(path)
        with closing(self.engine.raw_connection()) as source, closing(sqlite3.connect(path)) as target:
            source.backup(target)
            target.execute("PRAGMA journal_mode = DELETE")

    def close(self) -> None:
        self._closed.set()
        self._housekeeper.join()
        if "_direct" in vars(self):
            self._direct.close()
        super().close()
        if "_file" in vars(self):
            self._file.close()

    def _checkpoint_if_due(self, written: int = 0) -> None:
        """Copy the log into the database. Each pass leaves less for the next, and commits wait for the last alone."""
        with self._checkpointer:
            self._bulk_bytes += written
            logged = self._commits * _PAGE_BYTES + self._bulk_bytes
            if logged - self._copied_bytes < _LOG_BYTES:
                return
            for _ in range(_OPEN_PASSES):
                if not self._copy_log():
                    return
                # SQLite would leave this to the pass that catches up with the log.
                with _as_storage_error():
                    _sync(self._file.fileno())
            with self._writer:
                self._copy_log()
            self._copied_bytes = logged

    def _copy_log(self) -> bool:
        """Whether nearly all of the log was copied. A long read in another connection prevents that."""
        with self.read() as reader, self.read() as connection:
            # Before 3.51.3, SQLite corrupts the database if a commit restarts the log just as a checkpoint begins:
            # https://sqlite.org/wal.html#the_wal_reset_bug. An open read holds back either the restart or the copying.
            reader.exec_driver_sql("BEGIN")
            reader.exec_driver_sql("PRAGMA schema_version").one()
            try:
                busy, pages, copied = connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").one()
            finally:
                reader.exec_driver_sql("ROLLBACK")
        return not busy and (pages - copied) * _PAGE_BYTES < _LOG_BYTES / 8

    def _keep_house(self) -> None:
        flushed = 0
        while not self._closed.wait(FLUSH_SECONDS):
            commits = self._commits
            try:
                if commits > flushed:
                    flushed = commits
                    self.flush()
                    self._checkpoint_if_due()
            except StorageError as error:
                logger.error("cannot write the journal to the disk", extra={"cause": explain(error)})


@contextmanager
def _as_storage_error() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(str(error)) from error


def _create_private(path: Path) -> None:
    """SQLite would follow the umask. It gives its other files the permissions of this one."""
    with suppress(OSError):  # It exists, or SQLite will say what is wrong.
        path.touch(0o600, exist_ok=False)


def _configure(connection: sqlite3.Connection, _: object) -> None:
    connection.executescript(f"""
        PRAGMA journal_mode = WAL;
        PRAGMA synchronous = NORMAL;
        PRAGMA wal_autocheckpoint = {_BACKSTOP_BYTES // _PAGE_BYTES};
        PRAGMA journal_size_limit = {2 * _LOG_BYTES};
        PRAGMA foreign_keys = ON;
        PRAGMA secure_delete = ON;
    """)
