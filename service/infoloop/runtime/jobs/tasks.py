"""What the server has its workers do. Workers read the database; only the server writes to it."""

import functools
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Literal

import numpy as np

from infoloop.notices import DataError
from infoloop.runtime import log
from infoloop.runtime.encoding import encode
from infoloop.runtime.jobs import archives
from infoloop.runtime.jobs.analyses import analyse, load_records
from infoloop.runtime.jobs.checks import Model
from infoloop.runtime.jobs.requests import (
    REQUESTS,
    CheckRequest,
    Data,
    Kind,
    LineariseRequest,
    Request,
    SimulateRequest,
)
from infoloop.runtime.jobs.results import Outcome, Separated
from infoloop.runtime.jobs.uploads import find_upload, load_table
from infoloop.runtime.jobs.workers import Limits, report
from infoloop.runtime.refusals import NotFound
from infoloop.store import blobs
from infoloop.store.database import Database
from infoloop.store.jobs import JobRow
from infoloop.store.location import open_database
from infoloop.tables.exports import ModelFormat, SeriesFormat, write_series
from infoloop.tables.logs import log_header
from infoloop.tables.names import unescape
from infoloop.tables.records import Record
from infoloop.tables.table import Column, Table

_open = ExitStack()


def blob_key(job_id: str, name: str = "") -> str:
    return blobs.key_of("jobs", job_id, name)


def result_key(job: JobRow, form: str = "") -> str:
    """Each attempt has keys of its own, so one that has lost its claim cannot spoil its successor's result."""
    return blob_key(job.id, f"result/{job.attempts}/{form}")


@dataclass(frozen=True)
class Stored:
    """A job in the database, as a worker sees it."""

    location: str
    job: JobRow
    archive: bytes | None = None
    """Its request, where that may not be in the database yet."""

    @functools.cached_property
    def request(self) -> Request:
        return REQUESTS[self.job.kind].parse(self.archive or self._blob(blob_key(self.job.id, "request")))

    @functools.cached_property
    def outcome(self) -> Outcome:
        return Outcome.from_archive(REQUESTS[self.job.kind].kind, self._blob(result_key(self.job, "npz")))

    def records(self, data: Data | None = None) -> list[Record]:
        """The job's own data, read again from its session or upload, or else `data`."""
        return load_records(data or self.request, functools.partial(_table, _database(self.location)))

    def _blob(self, key: str) -> bytes:
        if (blob := blobs.get(_database(self.location), key)) is None:
            raise NotFound("not_found", f"job {self.job.id} has been deleted")
        return blob


def admit(location: str, kind: Kind, body: bytes) -> tuple[str, bytes | None]:
    """Check a job's request. Returns its JSON without the arrays, and an archive of it unless `body` is one."""
    request = REQUESTS[kind].parse(body)
    for part in request.parts():
        if part.session:
            log.find(_database(location), part.session)
        elif part.upload:
            find_upload(_database(location), part.upload).check([*(part.inputs or []), *(part.outputs or [])])
    fields = request.model_dump(exclude_none=True)
    return archives.split(fields)[0].decode(), None if archives.is_archive(body) else archives.pack(fields)


def run(stored: Stored, scheduler: str | None, limits: Limits) -> dict[str, bytes]:
    """Do the job, here or on a Dask cluster. Returns its result in each format."""
    arguments = (stored.request, stored.records())
    if scheduler is None:
        return _solve(*arguments)
    from infoloop.runtime.jobs import cluster

    return cluster.call(scheduler, _solve, arguments, limits)


def model(stored: Stored, form: ModelFormat) -> bytes:
    return stored.outcome.model(form)


def series(
    stored: Stored, what: Separated | Literal["controls"], groups: Sequence[int], form: SeriesFormat, body: bytes | None
) -> bytes:
    """A series from the job's own data, or from the new data in `body`."""
    if what == "controls":
        return write_series(*stored.outcome.controls(), form, stored.outcome.environments)
    data = None if body is None else stored.outcome.for_new_data(Data.parse(body))
    return write_series(*stored.outcome.separate(what, stored.records(data)[0], groups), form)


def check(stored: Stored, body: bytes) -> Outcome:
    """A fit's model against the log in `body`."""
    return Model.of_fit(stored.outcome).check(Data.parse(body), stored.records)


def simulate(stored: Stored, body: bytes, form: Literal["json", "npz"]) -> bytes:
    request = SimulateRequest.checked(archives.unpack(body))
    run = Model.of_fit(stored.outcome).simulate(request.u, request.x)
    return encode(run) if form == "json" else archives.pack(run)


def linearise(stored: Stored, body: bytes, form: ModelFormat) -> bytes:
    return Model.of_fit(stored.outcome).linearised(LineariseRequest.checked(archives.unpack(body)).u, form)


def check_saved(location: str, body: bytes) -> Outcome:
    """The model in `body` against the log in it."""
    request, tables = CheckRequest.parse(body), functools.partial(_table, _database(location))
    return Model.of_saved(request.model).check(request, lambda data: load_records(data, tables))


def _solve(request: Request, records: Sequence[Record]) -> dict[str, bytes]:
    outcome = analyse(request, records, report)
    return {"json": outcome.to_json(), "npz": outcome.to_archive()}


@functools.cache
def _database(location: str) -> Database:
    return _open.enter_context(open_database(location))


def _table(database: Database, part: Data) -> Table:
    """An upload's table, or a session's as its exported log would give it."""
    if part.session is None:
        return load_table(database, part.upload or "")
    steps = log.read_log(database, part.session)
    spec = steps.spec
    if not len(steps.t):
        raise DataError("too_few_samples", f"session {part.session} has taken no step")
    names = log_header([output.name for output in spec.outputs], [input.name for input in spec.inputs])
    sample_time = np.full(len(steps.t), spec.sample_time, float)
    values = (steps.t.astype(float), *steps.x.T, steps.gap.astype(float), *steps.u.T, steps.environment, sample_time)
    return Table(tuple(map(Column, map(unescape, names), values)), steps.t)
