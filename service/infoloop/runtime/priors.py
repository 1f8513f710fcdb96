"""The earlier log from which a session starts."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from infoloop.arrays import Array
from infoloop.fields import Name, Number, Strict
from infoloop.notices import DataError
from infoloop.online.spec import MAX_CHANNELS, SessionSpec
from infoloop.runtime import saved
from infoloop.runtime.jobs.requests import Reference, References
from infoloop.runtime.jobs.uploads import load_table
from infoloop.runtime.log import read_log
from infoloop.store.database import Database
from infoloop.tables.files import naming
from infoloop.tables.records import select
from infoloop.tables.table import Table

_Rows = Annotated[list[Annotated[list[Number | None], Field(max_length=MAX_CHANNELS)]], Field(min_length=1)]


class StartFrom(Strict):
    """Earlier data from the same plant: a session, an upload, or arrays. The new session keeps its own copy."""

    session: Name | None = None
    """Its channels are matched by name. What it started from is included."""
    upload: Name | None = None
    outputs: References | None = None
    """The upload's column for each output, by name or by number from 1. Left out: those with the outputs' names."""
    inputs: References | None = None
    time: Reference | None = None
    """The upload's time column, or "none". Left out: one that is named, or runs, like a clock."""
    x: _Rows | None = None
    """Measurements, time first; null where one is missing. A row of nulls in `x` and `u` is a gap."""
    u: _Rows | None = None
    """Row t holds the input that acted from measurement t on."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        given = {name for name, value in self if value is not None}
        if given not in ({"session"}, {"x", "u"}) and given - {"outputs", "inputs", "time"} != {"upload"}:
            raise ValueError("give session, or upload with its columns, or both x and u")
        return self


def read_prior(database: Database, spec: SessionSpec, source: StartFrom) -> tuple[Array, Array]:
    """The (x, u) that `source` names, with the columns of `spec` and a row of NaN at each gap."""
    if source.session is not None:
        return _from_session(database, spec, source.session)
    if source.upload is not None:
        table = load_table(database, source.upload)
        with naming(table.name):
            return _from_upload(table, spec, source)
    x, u = _table("x", source.x or [], len(spec.outputs)), _table("u", source.u or [], len(spec.inputs))
    if len(x) != len(u):
        raise DataError("wrong_shape", f"start_from has {len(x)} rows of x and {len(u)} of u; they must match")
    return x, u


def _table(name: str, rows: list[list[float | None]], width: int) -> Array:
    for number, row in enumerate(rows):
        if len(row) != width:
            raise DataError("wrong_shape", f"start_from.{name}[{number}] has {len(row)} values; it needs {width}")
    return np.array(rows, float)


def _from_upload(table: Table, spec: SessionSpec, source: StartFrom) -> tuple[Array, Array]:
    inputs = source.inputs or [channel.name for channel in spec.inputs]
    outputs = source.outputs or [channel.name for channel in spec.outputs]
    record = select(table, inputs, outputs, source.time, resample_at=spec.sample_time)
    if (record.x.shape[1], record.u.shape[1]) != (len(spec.outputs), len(spec.inputs)):
        raise DataError("wrong_shape", "start_from must name one column for each of the session's outputs and inputs")
    _check_sample_time(spec, record.sample_time)
    return record.x, record.u


def _from_session(database: Database, spec: SessionSpec, id: str) -> tuple[Array, Array]:
    log, earlier = read_log(database, id), saved.load_prior(database, id)
    _check_sample_time(spec, log.spec.sample_time)
    tables = []
    for name, column, had, wanted in (
        ("x", log.x, log.spec.outputs, spec.outputs),
        ("u", log.u, log.spec.inputs, spec.inputs),
    ):
        table, names = log.with_gaps(column), [channel.name for channel in had]
        if earlier is not None:
            table = np.vstack([earlier[name], np.full(len(names), np.nan), table])
        if missing := [channel.name for channel in wanted if channel.name not in names]:
            raise DataError("unknown_channel", f"session {id} has no {missing[0]!r} in {name}, only {', '.join(names)}")
        tables.append(np.ascontiguousarray(table[:, [names.index(channel.name) for channel in wanted]]))
    if len(spec.inputs) < len(log.spec.inputs):
        raise DataError("missing_channel", f"session {id} drove more inputs; without them its data would mislead")
    if not len(tables[0]):
        raise DataError("too_few_samples", f"session {id} has taken no step, so there is nothing to start from")
    return tables[0], tables[1]


def _check_sample_time(spec: SessionSpec, earlier: float | None) -> None:
    if spec.sample_time and earlier and abs(earlier / spec.sample_time - 1) > 0.01:
        raise DataError(
            "wrong_sample_time",
            f"the earlier data was sampled every {earlier:g} s, not every {spec.sample_time:g} s; use the same rate",
        )
