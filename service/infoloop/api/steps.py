"""The step, over REST and over a WebSocket. A plant waits on this code, so it does nothing that can wait."""

import logging
import time
from contextlib import suppress

from fastapi import APIRouter, Request, Response, WebSocket, WebSocketDisconnect
from starlette.datastructures import State

from infoloop.api.errors import refusal
from infoloop.runtime.encoding import encode
from infoloop.runtime.messages import Step, StepReply

MAX_STEP_BYTES = 1 << 16

router = APIRouter(prefix="/v1/sessions/{id}", tags=["sessions"], max_body_size=MAX_STEP_BYTES)

_BODY = {"required": True, "content": {"application/json": {"schema": Step.model_json_schema()}}}
_parse = Step.__pydantic_validator__.validate_json

logger = logging.getLogger(__name__)


async def _answer(state: State, id: str, message: str | bytes) -> tuple[int, bytes]:
    try:
        return 200, encode(await state.sessions.step(id, _parse(message)))
    except Exception as error:
        status, body = refusal(error)
        if status == 500:
            logger.exception("a step failed", extra={"session": id})
        state.metrics.refused.labels(body["code"]).inc()
        return status, encode(body)


@router.post("/steps", response_model=StepReply, openapi_extra={"requestBody": _BODY})
async def step(id: str, request: Request) -> Response:
    """Send a measurement and get the next input. The WebSocket at `ws`, beside this route, takes the same messages."""
    state, message = request.app.state, await request.body()
    start = time.perf_counter()
    status, reply = await _answer(state, id, message)
    state.metrics.step_seconds.observe(time.perf_counter() - start)
    return Response(reply, status, media_type="application/json")


@router.websocket("/ws")
async def steps(id: str, socket: WebSocket) -> None:
    """One text frame each way a step. A refused step gets an error frame, and the socket stays open."""
    state = socket.app.state
    observe = state.metrics.step_seconds.observe
    await socket.accept()
    with suppress(WebSocketDisconnect):
        while (frame := await socket.receive())["type"] == "websocket.receive":
            start = time.perf_counter()
            _, reply = await _answer(state, id, frame.get("text") or frame.get("bytes") or "")
            seconds = time.perf_counter() - start
            await socket.send_text(reply.decode())
            observe(seconds)
