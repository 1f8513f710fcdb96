"""A session's live view. A viewer asks for each frame, so none can pile up for one that is slow."""

import asyncio
import time
from contextlib import suppress

from fastapi import APIRouter, WebSocket, WebSocketDisconnect
from orjson import Fragment

from infoloop.api.errors import REFUSALS, refusal
from infoloop.runtime.encoding import encode
from infoloop.web.feeds import FRAME_SECONDS, Feed

PATIENCE_SECONDS = 5.0
_TRY_AGAIN_LATER = 1013

router = APIRouter(prefix="/v1/sessions/{id}")


@router.websocket("/watch")
async def watch(id: str, socket: WebSocket) -> None:
    """Sends a frame at once, and another for each message, at most four a second. A slow viewer is dropped."""
    await socket.accept()
    with suppress(WebSocketDisconnect, TimeoutError):
        try:
            await _serve(socket.app.state.feeds[id], socket)
        except REFUSALS as error:
            await _close(socket, refusal(error)[1])
        except TimeoutError:
            await _close(socket, {"code": "slow_viewer", "message": "this viewer fell behind; connect again"})


async def _serve(feed: Feed, socket: WebSocket) -> None:
    seen: dict[str, Fragment] = {}
    while True:
        start = time.monotonic()
        frame = await feed.frame(seen)
        async with asyncio.timeout(PATIENCE_SECONDS):
            await socket.send_text(frame.decode())
            if (await socket.receive())["type"] == "websocket.disconnect":
                return
        await asyncio.sleep(start + FRAME_SECONDS - time.monotonic())


async def _close(socket: WebSocket, error: object) -> None:
    async with asyncio.timeout(1):
        await socket.send_text(encode({"error": error}).decode())
        await socket.close(_TRY_AGAIN_LATER)
