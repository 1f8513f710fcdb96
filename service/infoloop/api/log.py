"""A session's log, streamed as CSV or JSON in constant memory, or whole as NumPy arrays."""

import asyncio
import csv
import io
import math
from collections.abc import Iterable, Iterator
from typing import Annotated, Literal

import numpy as np
from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from numpy.typing import NDArray

from infoloop.online.spec import SessionSpec
from infoloop.runtime.encoding import encode
from infoloop.runtime.log import Log, LogReader
from infoloop.tables.exports import write_npz
from infoloop.tables.logs import log_header

router = APIRouter(prefix="/v1/sessions/{id}", tags=["sessions"])

_COLUMNS = ("t", "x", "u", "gap", "status", "relative_error", "environment", "plant_time", "server_time")


@router.get(
    "/log",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/csv": {}, "application/json": {}, "application/x-npz": {}}}},
)
async def session_log(
    id: str,
    request: Request,
    format: Literal["csv", "json", "npz"] = "csv",
    start: Annotated[int, Query(description="The first row; a negative one counts from the end.")] = 0,
    stop: Annotated[int | None, Query(description="The row after the last.")] = None,
    max_rows: Annotated[int | None, Query(ge=1, description="Thin the rows evenly to this many, for a plot.")] = None,
) -> Response:
    """Every step. Row t holds the measurement `x_t` and the input that really acted from then on."""
    state = request.app.state
    record = await state.sessions.find(id)
    reader = await state.database.call(LogReader, state.database, record)
    rows = reader.rows(start, stop, max_rows)
    if format == "npz":
        return Response(await asyncio.to_thread(lambda: _npz(reader.read(rows))), media_type="application/x-npz")
    pages = reader.pages(rows)
    if format == "json":
        return StreamingResponse(_json(reader.spec, pages), media_type="application/json")
    headers = {"Content-Disposition": f'attachment; filename="infoloop-{record.id}.csv"'}
    return StreamingResponse(_csv(reader.spec, pages), media_type="text/csv", headers=headers)


def _names(spec: SessionSpec) -> dict[str, list[str]]:
    return {"outputs": [output.name for output in spec.outputs], "inputs": [input.name for input in spec.inputs]}


def _csv(spec: SessionSpec, pages: Iterable[Log]) -> Iterator[bytes]:
    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(log_header(**_names(spec)))
    yield header.getvalue().encode()
    for page in pages:
        sample_time = np.full(len(page.t), spec.sample_time, float)
        columns = [page.t, *page.x.T, page.gap.astype(int), *page.u.T, _labels(page), sample_time]
        rows = zip(*(column.tolist() for column in (*columns, page.plant_time, page.server_time)), strict=True)
        # JSON's numbers are CSV's, and orjson writes them exactly and ten times as fast as `csv` does.
        yield encode(list(rows))[2:-2].replace(b"],[", b"\n").replace(b"null", b"") + b"\n"


def _json(spec: SessionSpec, pages: Iterable[Log]) -> Iterator[bytes]:
    yield encode({**_names(spec), "sample_time": spec.sample_time, "rows": []}).removesuffix(b"]}")
    for number, page in enumerate(pages):
        columns = [(_labels(page) if name == "environment" else getattr(page, name)).tolist() for name in _COLUMNS]
        rows = [dict(zip(_COLUMNS, row, strict=True)) for row in zip(*columns, strict=True)]
        yield (b"," if number else b"") + encode(rows)[1:-1]
    yield b"]}"


def _npz(log: Log) -> bytes:
    return write_npz({name: getattr(log, name) for name in _COLUMNS if name != "status"} | _names(log.spec))


def _labels(page: Log) -> NDArray[np.object_]:
    return np.array([None if math.isnan(label) else int(label) for label in page.environment.tolist()], object)
