"""Uploaded files. Each is read once, in a worker, and kept as a table that any number of jobs can use."""

import asyncio
import io
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import orjson

from infoloop.notices import DataError, Notice
from infoloop.runtime.jobs import archives
from infoloop.runtime.jobs.workers import Pool
from infoloop.runtime.refusals import NotFound
from infoloop.store import blobs, uploads
from infoloop.store.database import Database
from infoloop.tables.files import naming, read_table
from infoloop.tables.logs import LogColumns
from infoloop.tables.records import select
from infoloop.tables.table import Column, Kind, Table


@dataclass(frozen=True)
class ColumnSummary:
    name: str
    kind: Kind
    filled: int
    """How many of its cells hold a value."""
    fault: str | None
    """Its first cell that cannot be read. A job that uses the column is refused."""
    aliases: tuple[str, ...] = ()
    """What else the file calls it."""


@dataclass(frozen=True)
class Upload:
    """A file as it was understood. `outputs`, `inputs` and `sample_time` are what a job takes if told nothing."""

    id: str
    name: str
    created: float
    rows: int
    columns: tuple[ColumnSummary, ...]
    outputs: tuple[str, ...]
    inputs: tuple[str, ...]
    environment: str | None
    sample_time: float | None
    warnings: tuple[Notice, ...]
    sample_time_source: str | None = None
    notes: tuple[str, ...] = ()
    """What was skipped, held or aligned."""

    def check(self, references: Sequence[str | int]) -> None:
        """Raise `DataError` unless the file has these columns."""
        columns = tuple(Column(column.name, np.empty(0), aliases=column.aliases) for column in self.columns)
        with naming(self.name):
            Table(columns, np.empty(0, np.int64)).find(references)


class Uploads:
    def __init__(self, database: Database, clerks: Pool) -> None:
        self._database = database
        self._clerks = clerks

    async def add(self, name: str, content: bytes, sheet: str | None, decimal: Literal[".", ","] | None) -> Upload:
        with naming(name):
            upload, table = await self._clerks.call(_read, uuid.uuid4().hex, name, content, sheet, decimal)
        await asyncio.to_thread(blobs.put, self._database, _key(upload.id), table)
        await self._database.call(uploads.add, self._database, upload.id, orjson.dumps(upload).decode())
        return upload

    async def find(self, id: str) -> Upload:
        return await self._database.call(find_upload, self._database, id)

    async def page(self, limit: int, offset: int) -> tuple[list[orjson.Fragment], int]:
        descriptions, total = await asyncio.to_thread(uploads.page, self._database, limit, offset)
        return [*map(orjson.Fragment, descriptions)], total

    async def delete(self, id: str) -> None:
        await self.find(id)
        await asyncio.to_thread(blobs.delete, self._database, _key(id))
        await self._database.call(uploads.delete, self._database, id)


def find_upload(database: Database, id: str) -> Upload:
    if not id.isalnum() or (description := uploads.find(database, id)) is None:
        raise _no_upload(id)
    return archives.rebuild(Upload, orjson.loads(description))


def load_table(database: Database, id: str) -> Table:
    if not id.isalnum() or (archive := blobs.get(database, _key(id))) is None:
        raise _no_upload(id)
    return replace(archives.rebuild(Table, archives.unpack(archive)), name=find_upload(database, id).name)


def _key(id: str) -> str:
    return blobs.key_of("uploads", id, "table")


def _no_upload(id: str) -> NotFound:
    return NotFound("not_found", f"there is no upload {id[:80]!r}")


def _read(
    id: str, name: str, content: bytes, sheet: str | None, decimal: Literal[".", ","] | None
) -> tuple[Upload, bytes]:
    table = read_table(io.BytesIO(content), sheet=sheet, decimal=decimal)
    return _describe(id, name, table), archives.pack(table)


def _describe(id: str, name: str, table: Table) -> Upload:
    columns = tuple(
        ColumnSummary(each.name, each.kind, int(np.count_nonzero(~np.isnan(each.values))), each.fault, each.aliases)
        for each in table.columns
    )
    known = (id, name, time.time(), len(table.lines), columns)
    try:
        record = select(table)
    except DataError as error:  # Another choice of columns may do.
        return Upload(
            *known, (), (), None, None, (*table.warnings, Notice(error.code, error.message)), None, table.notes
        )
    log = LogColumns.among([column.name for column in columns])
    environment = log.environment if log and record.environment is not None else None
    roles = (record.output_names, record.input_names, environment)
    return Upload(*known, *roles, record.sample_time, record.warnings, record.sample_time_source, record.notes)
