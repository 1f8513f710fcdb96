"""The dashboard's pages and files. One shell serves every page; its script draws the one that the path names."""

import mimetypes

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles

from infoloop.api.access import Keys
from infoloop.web import pages

router = APIRouter(include_in_schema=False)

_files = StaticFiles(directory=pages.STATIC)
# Browsers run no module of another type, and Windows may have another on record.
mimetypes.add_type("text/javascript", ".js")


@router.get("/")
@router.get("/analyse")
@router.get("/sessions/{id}")
@router.get("/jobs/{id}")
async def page(request: Request) -> HTMLResponse:
    html = pages.dashboard(request.state.role, Keys(request.app.state.settings).required)
    return HTMLResponse(html, headers={"Content-Security-Policy": pages.DASHBOARD_POLICY, "Cache-Control": "no-cache"})


@router.get("/static/{path:path}")
async def static_file(path: str, request: Request) -> Response:
    response = await _files.get_response(path, request.scope)
    # A browser must never mix the modules of two versions.
    response.headers["Cache-Control"] = "no-cache"
    return response
