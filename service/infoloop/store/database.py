"""Connections and transactions. What differs between SQLite and PostgreSQL is settled here and in `sqlite`."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar

import sqlalchemy as sa

from infoloop.notices import DataError
from infoloop.store import schema

_P = ParamSpec("_P")
_T = TypeVar("_T")

# What a full disk, a locked file or a lost connection raises.
StorageError = sa.exc.SQLAlchemyError

_CONNECTIONS = 16
_MIGRATION_LOCK = 0x696E666F


def explain(error: Exception) -> str:
    """The driver's own words for a failure, without the statement and its values."""
    return str(getattr(error, "orig", None) or error).strip().partition("\n")[0]


class Database:
    """A database that any thread may use. Opening one connects to nothing and changes nothing."""

    local = False
    """Whether a small query is quicker than a hop to another thread, and so may run on the event loop."""

    def __init__(self, url: sa.URL, **connect_args: Any) -> None:
        self.location = url.render_as_string(hide_password=False)
        self.engine = sa.create_engine(
            url,
            connect_args=connect_args,
            # A lone statement then needs one round trip. `write` opens transactions itself.
            isolation_level="AUTOCOMMIT",
            pool_size=_CONNECTIONS,
            hide_parameters=True,
        )
        self._threads = ThreadPoolExecutor(_CONNECTIONS, thread_name_prefix="database")

    def __str__(self) -> str:
        """A name for messages, which leaves out whatever could hold a password."""
        url = self.engine.url
        return f"{url.database} on {url.host}" if url.host else str(url.database)

    def read(self) -> sa.Connection:
        """A connection, for a `with` block, on which each statement is a transaction of its own."""
        return self.engine.connect()

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """A transaction. On SQLite every plant waits for it, so keep it well under a millisecond."""
        with (
            self.engine.connect().execution_options(isolation_level="READ COMMITTED") as connection,
            connection.begin(),
        ):
            yield connection

    def prepare(self, statement: sa.Insert | sa.Delete, names: tuple[str, ...]) -> Callable[[tuple[Any, ...]], int]:
        """A function that commits `statement` with values in the order of `names`, and counts the rows written."""

        def execute(values: tuple[Any, ...]) -> int:
            with self.engine.connect().execution_options(preserve_rowcount=True) as connection:
                return connection.execute(statement, dict(zip(names, values, strict=True))).rowcount

        return execute

    async def call(self, query: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
        """Run a small query from the event loop, in whichever way delays the loop least."""
        if not self.local:
            return await self.offload(query, *args, **kwargs)
        await asyncio.sleep(0)  # Steps pass between one query and the next.
        return query(*args, **kwargs)

    async def offload(self, work: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
        """Run in a thread something that a plant may wait for, and that must not queue behind long computations."""
        return await asyncio.wrap_future(self._threads.submit(work, *args, **kwargs))

    def ping(self) -> None:
        """Raise `StorageError` unless the database answers."""
        with self.read() as connection:
            connection.execute(sa.select(schema.sessions.c.key).limit(1)).all()

    def flush(self) -> None:
        """Make all commits so far survive a power cut. PostgreSQL has done so at each commit."""

    def give_way(self, written: int) -> None:
        """Between the commits of a long task, with the last one's bytes: let steps pass. On PostgreSQL none waits."""

    def migrate(self) -> None:
        """Create or upgrade the tables. Several servers may do so at once."""
        if self.revision() == schema.REVISION:
            return
        # Alembic takes a tenth of a start-up to import.
        from alembic import command, config, util

        settings = config.Config()
        settings.set_main_option("script_location", "infoloop.store:migrations")
        with self.write() as connection:
            if not self.local:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            settings.attributes["connection"] = connection
            try:
                command.upgrade(settings, "head")
            except util.CommandError as error:
                raise DataError("bad_database", f"the database is from a newer infoloop: {error}") from error

    def revision(self) -> str | None:
        """The schema's version, or None for a database that infoloop has never used."""
        with self.read() as connection:
            if not sa.inspect(connection).has_table("alembic_version"):
                return None
            return connection.scalar(sa.text("SELECT version_num FROM alembic_version"))

    def close(self) -> None:
        self._threads.shutdown()
        self.engine.dispose()
