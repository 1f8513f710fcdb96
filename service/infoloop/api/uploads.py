"""Uploading a file once, to use it in many jobs."""

from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request

from infoloop.api.encoding import Json
from infoloop.api.jobs import BINARY, MAX_DATA_BYTES, large_body
from infoloop.api.paging import Limit, Offset
from infoloop.notices import DataError
from infoloop.runtime.excerpts import erase_excerpts
from infoloop.runtime.jobs.uploads import Upload, Uploads

router = APIRouter(prefix="/v1/uploads", tags=["uploads"], max_body_size=MAX_DATA_BYTES)

_FILE = {"requestBody": {"required": True, "content": {"application/octet-stream": BINARY}}}


@dataclass(frozen=True)
class UploadPage:
    uploads: list[Upload]
    total: int


def _uploads(request: Request) -> Uploads:
    return request.app.state.uploads


@router.post("", status_code=201, response_model=Upload, openapi_extra=_FILE)
async def upload(
    request: Request,
    name: Annotated[str, Query(max_length=255, description="To know it by in lists and messages.")] = "",
    sheet: Annotated[str | None, Query(max_length=255, description="For a workbook with several tables.")] = None,
    decimal: Annotated[Literal[".", ","] | None, Query(description="Where no number shows the decimal mark.")] = None,
) -> Json:
    """Read the body as text, a workbook, NumPy, MATLAB, Parquet, TDMS, EDF or SysId JSON, and keep its table."""
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise DataError("invalid_request", "send the file itself as the body, as curl --data-binary @FILE does")
    return Json(await _uploads(request).add(name, await large_body(request), sheet, decimal), 201)


@router.get("", response_model=UploadPage)
async def list_uploads(request: Request, limit: Limit = 100, offset: Offset = 0) -> Json:
    """Uploads, the newest first."""
    uploads, total = await _uploads(request).page(limit, offset)
    return Json({"uploads": uploads, "total": total})


@router.get("/{id}", response_model=Upload)
async def upload_details(id: str, request: Request) -> Json:
    """An upload's columns, and the roles that they take by default."""
    return Json(await _uploads(request).find(id))


@router.delete("/{id}", status_code=204)
async def delete_upload(id: str, request: Request) -> None:
    """Remove an upload. Jobs on it are cancelled; finished ones keep their models."""
    state = request.app.state
    await erase_excerpts(state.database, state.jobs, "upload", (await _uploads(request).find(id)).id)
    await _uploads(request).delete(id)
