"""The step, over REST and over a WebSocket. A plant waits on this code, so it does nothing that can wait."""

import asyncio
import logging
import time
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response, WebSocket, WebSocketDisconnect
from starlette.requests import HTTPConnection

from infoloop.api.encoding import Json
from infoloop.api.errors import refusal
from infoloop.api.metrics import Metrics
from infoloop.api.shortcut import receive_unanswered
from infoloop.runtime.encoding import encode
from infoloop.runtime.leases import Claim
from infoloop.runtime.messages import Step, StepReply
from infoloop.runtime.sessions import Sessions

MAX_STEP_BYTES = 1 << 16

router = APIRouter(prefix="/v1/sessions/{id}", tags=["sessions"], max_body_size=MAX_STEP_BYTES)

Holder = Annotated[str, Query(pattern=r"^[0-9A-Za-z_-]{1,64}$", description="A name that no other program uses.")]
Quiet = Annotated[float, Query(ge=0, le=1e15, description="Seconds for which no step may have come without a lease.")]

_BODY = {"required": True, "content": {"application/json": {"schema": Step.model_json_schema()}}}
_parse = Step.__pydantic_validator__.validate_json

logger = logging.getLogger(__name__)


class _Steps:
    """Turns a session's messages into replies or refusals, and times them."""

    def __init__(self, connection: HTTPConnection, id: str) -> None:
        self._sessions: Sessions = connection.app.state.sessions
        self._metrics: Metrics = connection.app.state.metrics
        self._id = id
        self._holder = connection.query_params.get("holder")

    async def answer(self, message: str | bytes) -> tuple[int, bytes]:
        with self._metrics.step_seconds.time():
            try:
                return 200, encode(await self._sessions.step(self._id, _parse(message), self._holder))
            except Exception as error:
                return self._refuse(error)

    def answer_at_once(self, message: bytes) -> bytes | None:
        start = time.perf_counter()
        try:
            if (reply := self._sessions.step_at_once(self._id, _parse(message), self._holder)) is None:
                return None
            answer = encode(reply)
        except Exception as error:
            _, answer = self._refuse(error)
        self._metrics.step_seconds.observe(time.perf_counter() - start)
        return answer

    def _refuse(self, error: Exception) -> tuple[int, bytes]:
        status, body = refusal(error)
        if status == 500:
            logger.error("a step failed", exc_info=error, extra={"session": self._id})
        self._metrics.refused.labels(body["code"]).inc()
        return status, encode(body)


@router.post("/steps", response_model=StepReply, openapi_extra={"requestBody": _BODY})
async def step(id: str, request: Request) -> Response:
    """Send a measurement and get the next input. The WebSocket at `ws`, beside this route, takes the same messages.

    While the session is leased, both need the query `holder`.
    """
    status, reply = await _Steps(request, id).answer(await request.body())
    return Response(reply, status, media_type="application/json")


@router.put("/lease", response_model=Claim)
async def claim_lease(id: str, holder: Holder, request: Request, quiet: Quiet = 0) -> Json:
    """Reserve the session's steps for one program, for 5 s. Ask again to renew that."""
    return Json(await request.app.state.sessions.claim(id, holder, quiet))


@router.delete("/lease", status_code=204)
async def release_lease(id: str, holder: Holder, request: Request) -> None:
    """Let another program step the session at once."""
    await request.app.state.sessions.release(id, holder)


@router.websocket("/ws")
async def step_socket(id: str, socket: WebSocket) -> None:
    """One text frame each way a step. A refused step gets an error frame, and the socket stays open."""
    steps = _Steps(socket, id)
    await socket.accept()
    with suppress(WebSocketDisconnect):
        while (frame := await receive_unanswered(socket, steps.answer_at_once))["type"] == "websocket.receive":
            _, reply = await steps.answer(frame.get("text") or frame.get("bytes") or "")
            await socket.send_text(reply.decode())
            await asyncio.sleep(0)  # Nothing above need wait, so a burst of frames would hold up every other plant.
