"""A WebSocket route may answer a frame where it is parsed, which spares a turn of the event loop and the ASGI layers.

That is as much time as a step's commit takes. It is only a shortcut: any frame that does not take it, and every frame
under another ASGI server, reaches the route as usual and in order.
"""

from collections.abc import Callable

from fastapi import WebSocket
from starlette.types import Message
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import Frame
from websockets.protocol import State

_KEY = "answer_at_once"


async def receive_unanswered(socket: WebSocket, answer: Callable[[bytes], bytes | None]) -> Message:
    """Wait for a message. Meanwhile text frames go to `answer`, until it returns None for one."""
    socket.scope["state"][_KEY] = answer
    try:
        return await socket.receive()
    finally:
        del socket.scope["state"][_KEY]


class ShortcutProtocol(WebSocketsSansIOProtocol):
    def handle_text(self, event: Frame) -> None:
        answer = self.scope["state"].get(_KEY)
        ready = event.fin and self.queue.empty() and self.writable.is_set() and self.conn.state is State.OPEN
        if answer and ready and (reply := answer(bytes(event.data))):
            self.conn.send_text(reply)
            self.transport.write(b"".join(self.conn.data_to_send()))
        else:
            super().handle_text(event)
