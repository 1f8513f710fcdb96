"""Self-contained HTML reports, and the view of a job that its page and its report both draw."""

import asyncio
from typing import Any

import orjson
from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse
from starlette.datastructures import State

from infoloop.runtime.refusals import NotFound
from infoloop.web import job_view, pages

router = APIRouter(prefix="/v1", tags=["reports"])


@router.get("/sessions/{id}/report", response_class=HTMLResponse)
async def session_report(id: str, request: Request) -> HTMLResponse:
    """The session's page as it is now, in one HTML file that needs no server."""
    view = await request.app.state.feeds[id].whole()
    return _download(await asyncio.to_thread(pages.report, "session", view), f"session-{id}")


@router.get("/jobs/{id}/report", response_class=HTMLResponse)
async def job_report(id: str, request: Request) -> HTMLResponse:
    """A finished job's page, in one HTML file that needs no server."""
    state = request.app.state
    return _download(await state.jobs.on_result(id, job_view.stored_report, await _source(state, id)), f"job-{id}")


@router.get("/jobs/{id}/view", include_in_schema=False)
async def view_of_job(id: str, request: Request) -> Response:
    state = request.app.state
    view = await state.jobs.on_result(id, job_view.stored_view, await _source(state, id))
    return Response(view, media_type="application/json")


@router.get("/jobs/{id}/source", include_in_schema=False)
async def source_of_job(id: str, request: Request) -> str:
    return await _source(request.app.state, id)


def _download(report: bytes, name: str) -> HTMLResponse:
    return HTMLResponse(report, headers={"Content-Disposition": f'attachment; filename="infoloop-{name}.html"'})


async def _source(state: State, id: str) -> str:
    """The names of a job's files and sessions."""
    request = orjson.loads((await state.jobs.find(id)).request)
    parts = request.get("experiments") or request.get("environments") or [request]
    return ", ".join(dict.fromkeys([await _name(state, part) for part in parts]))


async def _name(state: State, part: dict[str, Any]) -> str:
    try:
        if upload := part.get("upload"):
            return (await state.uploads.find(upload)).name or "a file"
        if session := part.get("session"):
            return orjson.loads((await state.sessions.find(session)).spec)["name"] or f"session {session}"
    except NotFound:
        return "data since deleted"
    return "arrays"
