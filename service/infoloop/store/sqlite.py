"""SQLite, arranged so that a commit takes microseconds and never waits for the disk.

A commit appends to the write-ahead log, which survives a killed process. A thread does the slow work beside the
commits: it flushes the log to the disk, which bounds what a power cut can cost, and copies it into the database.
"""

import logging
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from infoloop.store.database import Database, StorageError, explain

FLUSH_SECONDS = 0.1
# After a checkpoint the next commit restarts the log, and waits for the disk once. So checkpoints are rare.
_CHECKPOINT_COMMITS = 2000
# Under commits without pause the thread never catches up. Then a commit copies the last few pages itself.
_BACKSTOP_PAGES = 16_000
_BUSY_SECONDS = 2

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
        self._commits = 0
        self._closed = threading.Event()
        self._housekeeper = threading.Thread(target=self._keep_house, name="checkpoints", daemon=True)
        self._housekeeper.start()

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        with self.engine.connect() as connection, self._writer, connection.begin():
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection
            self._commits += 1

    def prepare(self, statement: sa.Insert, names: tuple[str, ...]) -> Callable[[tuple[Any, ...]], int]:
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

    def flush(self) -> None:
        # SQLite holds no lock on this file, so closing it releases none. Without it there is nothing to flush.
        try:
            with suppress(FileNotFoundError), Path(f"{self.path}-wal").open("rb+") as log:
                os.fsync(log.fileno())
        except OSError as error:
            raise StorageError(str(error)) from error

    def checkpoint(self) -> None:
        with self.read() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)")

    def copy_to(self, path: Path) -> None:
        """Write the database as it is at one moment to a new file. Servers may go on writing meanwhile."""
        with closing(self.engine.raw_connection()) as source, closing(sqlite3.connect(path)) as target:
            source.backup(target)
            target.execute("PRAGMA journal_mode = DELETE")

    def close(self) -> None:
        self._closed.set()
        self._housekeeper.join()
        if "_direct" in vars(self):
            self._direct.close()
        super().close()

    def _keep_house(self) -> None:
        flushed = copied = 0
        while not self._closed.wait(FLUSH_SECONDS):
            commits = self._commits
            try:
                if commits - copied >= _CHECKPOINT_COMMITS:
                    copied = commits
                    self.checkpoint()
                if commits > flushed:
                    flushed = commits
                    self.flush()
            except StorageError as error:
                logger.error("cannot write the journal to the disk", extra={"cause": explain(error)})


def _configure(connection: sqlite3.Connection, _: object) -> None:
    connection.executescript(f"""
        PRAGMA journal_mode = WAL;
        PRAGMA synchronous = NORMAL;
        PRAGMA wal_autocheckpoint = {_BACKSTOP_PAGES};
        PRAGMA foreign_keys = ON;
    """)
