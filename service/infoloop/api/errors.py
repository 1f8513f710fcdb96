"""Every refusal, over HTTP or a WebSocket, is {"code", "message"}."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any, NotRequired

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import MAX_BODY_SIZE_SCOPE_KEY
from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from typing_extensions import TypedDict

from infoloop.api.encoding import Json
from infoloop.notices import DataError
from infoloop.runtime.refusals import Busy, Conflict, NotFound, OutOfOrder, TooLarge
from infoloop.store.database import StorageError, explain


class Refusal(TypedDict):
    """Why a request was refused. It changed nothing."""

    code: str
    message: str
    expected_t: NotRequired[int]


ERRORS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Refusal, "description": "Refused"},
    503: {"model": Refusal, "description": "Not possible now; try again"},
}

REFUSALS = (
    DataError,
    ValidationError,
    RequestValidationError,
    StorageError,
    MemoryError,
    HTTPException,
    ClientDisconnect,
)
_STATUSES = {NotFound: 404, Conflict: 409, TooLarge: 413, Busy: 503, DataError: 422}
_SHOWN = 3

logger = logging.getLogger(__name__)


def refusal(error: Exception) -> tuple[int, Refusal]:
    """The HTTP status and the body that stand for an exception."""
    match error:
        case OutOfOrder():
            return 409, {"code": error.code, "message": error.message, "expected_t": error.expected_t}
        case DataError():
            status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
            return status, {"code": error.code, "message": error.message}
        case ValidationError() | RequestValidationError():
            return 422, {"code": "invalid_request", "message": describe(error.errors())}
        case StorageError():
            logger.error("the database failed", extra={"cause": explain(error)})
            message = f"the database failed ({explain(error)}); send the same request again once it is back"
            return 503, {"code": "storage_unavailable", "message": message}
        case MemoryError():
            return 503, {"code": "out_of_memory", "message": "the server has no memory left for this request"}
        case HTTPException(status_code=413):
            return 413, {"code": "too_large", "message": "the body is over this route's size limit"}
        case HTTPException():
            return error.status_code, {"code": HTTPStatus(error.status_code).name.lower(), "message": error.detail}
        case ClientDisconnect():
            return 400, {"code": "bad_request", "message": "the request was cut short"}
    return 500, {"code": "internal_error", "message": "infoloop failed; the server's log has the details"}


def describe(errors: Sequence[Mapping[str, Any]]) -> str:
    """Pydantic's first few findings in one line, each with its place: `inputs[0].max: Field required`."""
    findings = []
    for error in errors[:_SHOWN]:
        if error["loc"] == ("body",) and isinstance(error.get("input"), bytes):
            return "the body must be JSON, sent with the header Content-Type: application/json"
        path = "".join(f"[{part}]" if isinstance(part, int) else f".{part[:80]}" for part in error["loc"])
        message = error["msg"].removeprefix("Value error, ")
        if error["type"] == "extra_forbidden":
            message = "there is no such field here; /docs lists them"
        elif error["type"] == "json_invalid":
            path, message = "", f"the body is not valid JSON ({error['ctx']['error']})"
        place = path.removeprefix(".body").removeprefix(".")
        findings.append(f"{place}: {message}" if place else message)
    if len(errors) > _SHOWN:
        findings.append(f"and {len(errors) - _SHOWN} more")
    # A name with half a surrogate pair could not be sent back.
    return "; ".join(findings).encode(errors="replace").decode()


def handle_errors(app: FastAPI) -> None:
    async def respond(connection: HTTPConnection, error: Exception) -> Json:
        status, body = refusal(error)
        if isinstance(error, HTTPException) and status in (404, 405):
            route = f"{connection.scope.get('method', 'WS')} {connection.scope['path'][:200]!r}"
            body["message"] = f"there is no route {route}; /docs lists them"
        return Json(body, status, error.headers if isinstance(error, HTTPException) else None)

    for kind in (*REFUSALS, Exception):
        app.add_exception_handler(kind, respond)


def explain_cuts(app: ASGIApp) -> ASGIApp:
    """Give the usual form to two answers that come in plain text, from outside every handler.

    They are Starlette's refusal of a large body, and uvicorn's 500 for a request that a shutdown cuts short.
    """

    async def explained(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await app(scope, receive, send)
        started = replaced = False

        async def replace(message: Message) -> None:
            nonlocal started, replaced
            started = True
            if message.get("status") == 413 and (b"content-type", b"application/json") not in message["headers"]:
                replaced = True
                limit = scope[MAX_BODY_SIZE_SCOPE_KEY] / 2**20
                body = {"code": "too_large", "message": f"the body is over this route's limit of {limit:g} MiB"}
                await Json(body, 413)(scope, receive, send)
            elif not replaced:
                await send(message)

        try:
            return await app(scope, receive, replace)
        except asyncio.CancelledError:
            if started:
                raise
        body = {"code": "no_answer", "message": "the server shut down during this request, which may have taken effect"}
        return await Json(body, 503)(scope, receive, send)

    return explained
