"""Starting jobs, following them, and fetching what they give. Bodies and results pass through here unparsed."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NotRequired

import orjson
from fastapi import APIRouter, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import StreamingResponse
from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from pydantic import BaseModel
from typing_extensions import TypedDict

from infoloop.api.encoding import Json
from infoloop.api.paging import Limit, Offset
from infoloop.notices import Notice
from infoloop.runtime.encoding import encode
from infoloop.runtime.jobs import archives, tasks
from infoloop.runtime.jobs.queue import Jobs
from infoloop.runtime.jobs.requests import (
    CheckRequest,
    Data,
    FitRequest,
    InvalidRequest,
    IsaRequest,
    Kind,
    LineariseRequest,
    LtiIcaRequest,
    SimulateRequest,
)
from infoloop.runtime.jobs.results import Separated
from infoloop.store.database import Database, StorageError
from infoloop.store.jobs import JobRow, State, counts
from infoloop.tables.exports import ModelFormat, SeriesFormat
from infoloop.web.job_view import CheckFormat, checked

MAX_DATA_BYTES = 1 << 30
MAX_WAIT_SECONDS = 3600
BINARY = {"schema": {"type": "string", "contentMediaType": "application/octet-stream"}}

router = APIRouter(prefix="/v1", tags=["jobs"], max_body_size=MAX_DATA_BYTES)

_MEDIA_TYPES = {
    "csv": "text/csv",
    "html": "text/html",
    "json": "application/json",
    "npz": archives.MEDIA_TYPE,
    "mat": "application/x-matlab-data",
}
_CHUNK_BYTES = 1 << 17

Groups = Annotated[list[int], Query(default_factory=list, description="Positions in `groups`; none means all.")]


class Job(TypedDict):
    """A job. Times are seconds since 1970, and `request` has null in place of its arrays."""

    id: str
    kind: Kind
    state: State
    progress: float
    request: dict[str, Any]
    created: float
    started: float | None
    finished: float | None
    error: NotRequired[Notice]
    result: NotRequired[dict[str, Any]]


class JobPage(TypedDict):
    jobs: list[Job]
    total: int


@dataclass(frozen=True, eq=False)
class JobMetrics(Collector):
    database: Database

    def collect(self) -> Iterator[Metric]:
        gauge = GaugeMetricFamily("infoloop_jobs", "Jobs in the database", labels=["state"])
        with suppress(StorageError):
            for state, count in ({"queued": 0, "running": 0, "done": 0, "failed": 0} | counts(self.database)).items():
                gauge.add_metric([state], count)
        yield gauge


def _body(model: type[BaseModel]) -> dict[str, Any]:
    """The OpenAPI entry of a body that a worker validates. Definitions go inline, having no home in the document."""
    schema = model.model_json_schema()
    definitions = schema.pop("$defs", {})

    def inline(node: Any) -> Any:
        if isinstance(node, dict):
            target = definitions[node["$ref"].rpartition("/")[2]] if "$ref" in node else node
            return {key: inline(value) for key, value in target.items()}
        return [*map(inline, node)] if isinstance(node, list) else node

    content = {"application/json": {"schema": inline(schema)}, archives.MEDIA_TYPE: BINARY}
    return {"requestBody": {"required": True, "content": content}}


def _file(*formats: str) -> dict[str, Any]:
    content: dict[str, Any] = {_MEDIA_TYPES[form]: {} for form in formats}
    return {"response_class": StreamingResponse, "responses": {200: {"content": content}}}


def _jobs(request: Request) -> Jobs:
    return request.app.state.jobs


def _describe(job: JobRow) -> dict[str, Any]:
    fields = {name: value for name, value in job._asdict().items() if name in Job.__required_keys__}
    error = {"error": orjson.Fragment(job.error)} if job.error else {}
    return fields | {"request": orjson.Fragment(job.request)} | error


async def large_body(request: Request) -> bytes:
    """Unlike `request.body`, this joins the pieces in a thread, while steps are served."""
    return await asyncio.to_thread(b"".join, [piece async for piece in request.stream()])


def _stream(form: str, *parts: bytes, name: str | None = None) -> StreamingResponse:
    """Send in pieces, between which steps are served."""

    async def chunks() -> AsyncIterator[memoryview]:
        for part in parts:
            for start in range(0, len(part), _CHUNK_BYTES):
                yield memoryview(part)[start : start + _CHUNK_BYTES]
                await asyncio.sleep(0)

    headers = {"Content-Length": str(sum(map(len, parts)))}
    if name:
        headers["Content-Disposition"] = f'attachment; filename="{name}.{form}"'
    return StreamingResponse(chunks(), media_type=_MEDIA_TYPES[form], headers=headers)


@contextmanager
def _validation() -> Iterator[None]:
    """Word a worker's findings as those of any other route."""
    try:
        yield
    except InvalidRequest as error:
        raise RequestValidationError(error.findings) from None


async def _submit(request: Request, kind: Kind) -> Json:
    with _validation():
        return Json(_describe(await _jobs(request).submit(kind, await large_body(request))), 202)


@router.post("/isa", status_code=202, response_model=Job, openapi_extra=_body(IsaRequest))
async def start_isa(request: Request) -> Json:
    """Separate the hidden independent subspaces: `demixing`, `mixing`, `groups`, and the hidden `F` and `B`."""
    return await _submit(request, "isa")


@router.post("/fit", status_code=202, response_model=Job, openapi_extra=_body(FitRequest))
async def start_fit(request: Request) -> Json:
    """Fit a `state_space` model, with its `process` model, `validation`, `responses` and `nonlinear` elements."""
    return await _submit(request, "fit")


@router.post("/lti-ica", status_code=202, response_model=Job, openapi_extra=_body(LtiIcaRequest))
async def start_lti_ica(request: Request) -> Json:
    """Recover the hidden `controls` and the `state_space` model from outputs in several environments."""
    return await _submit(request, "lti-ica")


@router.get("/jobs", response_model=JobPage)
async def list_jobs(request: Request, limit: Limit = 100, offset: Offset = 0) -> Json:
    """Jobs without their results, the newest first."""
    jobs, total = await _jobs(request).page(limit, offset)
    return Json({"jobs": [*map(_describe, jobs)], "total": total})


@router.get("/jobs/{id}", response_model=Job)
async def job_status(
    id: str,
    request: Request,
    wait: Annotated[float, Query(ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for its end.")] = 0,
    result: Annotated[bool, Query(description="Whether to include the result.")] = True,
) -> Response:
    """The job's state and progress, and at its end the `result` or the `error`."""
    job = await _jobs(request).find(id, wait, request.app.state.closing)
    if job.state != "done" or not result:
        return Json(_describe(job))
    return _stream("json", encode(_describe(job))[:-1], b',"result":', await _jobs(request).result(job, "json"), b"}")


@router.post("/jobs/{id}/cancel", response_model=Job)
async def cancel_job(id: str, request: Request) -> Json:
    """Stop a job: it fails with the code `cancelled`. One that has ended stays as it is."""
    return Json(_describe(await _jobs(request).cancel(id)))


@router.delete("/jobs/{id}", status_code=204)
async def delete_job(id: str, request: Request) -> None:
    """Stop a job, and remove it with its arrays and its result."""
    await _jobs(request).delete(id)


@router.get("/jobs/{id}/result", **_file("json", "npz"))
async def job_result(id: str, request: Request, format: Literal["json", "npz"] = "json") -> StreamingResponse:
    """The result alone, as a file."""
    job = await _jobs(request).find(id)
    return _stream(format, await _jobs(request).result(job, format), name=f"{job.kind}-{job.id}")


@router.get("/jobs/{id}/model", **_file("json", "npz", "mat"))
async def job_model(id: str, request: Request, format: ModelFormat = "json") -> StreamingResponse:
    """The state-space model of a fit or lti-ica job: A, B, C, D, the offsets, the names and the sample time.

    A fit with nonlinear elements has `nonlinear_model` as well.
    """
    return _stream(format, await _jobs(request).on_result(id, tasks.model, format), name=f"model-{id}")


@router.get("/jobs/{id}/series/{name}", **_file("csv", "npz"))
async def job_series(
    id: str, name: Literal[Separated, "controls"], request: Request, groups: Groups, format: SeriesFormat = "csv"
) -> StreamingResponse:
    """What an isa job finds in its own data, a row for each of the data's; or the `controls` of an lti-ica job."""
    table = await _jobs(request).on_result(id, tasks.series, name, groups, format, None)
    return _stream(format, table, name=f"{name}-{id}")


@router.post("/jobs/{id}/series/{name}", openapi_extra=_body(Data), **_file("csv", "npz"))
async def apply_job(
    id: str, name: Separated, request: Request, groups: Groups, format: SeriesFormat = "csv"
) -> StreamingResponse:
    """Apply the result of an isa job to new data."""
    with _validation():
        table = await _jobs(request).on_result(id, tasks.series, name, groups, format, await large_body(request))
    return _stream(format, table, name=f"{name}-{id}")


@router.post("/jobs/{id}/check", openapi_extra=_body(Data), **_file("json", "npz", "html"))
async def check_job(id: str, request: Request, format: CheckFormat = "json") -> StreamingResponse:
    """Check a fit's model against another log: its `scores` there, and a `comparison` to plot."""
    with _validation():
        result = await _jobs(request).on_result(id, checked, tasks.check, await large_body(request), format)
    return _stream(format, result, name=f"check-{id}")


@router.post("/jobs/{id}/simulate", openapi_extra=_body(SimulateRequest), **_file("json", "npz"))
async def simulate_job(id: str, request: Request, format: Literal["json", "npz"] = "json") -> StreamingResponse:
    """A free run of a fit's whole model: `x`, with a row for each row of `u`, and `warnings`."""
    with _validation():
        return _stream(format, await _jobs(request).on_result(id, tasks.simulate, await large_body(request), format))


@router.post("/jobs/{id}/linearise", openapi_extra=_body(LineariseRequest), **_file("json", "npz", "mat"))
async def linearise_job(id: str, request: Request, format: ModelFormat = "json") -> StreamingResponse:
    """A fit's model for small changes about the steady state of the inputs `u`, as a model file."""
    with _validation():
        model = await _jobs(request).on_result(id, tasks.linearise, await large_body(request), format)
    return _stream(format, model, name=f"model-{id}")


@router.post("/check", openapi_extra=_body(CheckRequest), **_file("json", "npz", "html"))
async def check_model(request: Request, format: CheckFormat = "json") -> StreamingResponse:
    """Check a saved `model` against a log, as for a fit."""
    with _validation():
        result = await _jobs(request).on_database(checked, tasks.check_saved, await large_body(request), format)
    return _stream(format, result, name="check")
