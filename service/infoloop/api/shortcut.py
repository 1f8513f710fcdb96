"""A WebSocket route may answer a frame where it is parsed, which spares a turn of the event loop and the ASGI layers.

That is about a tenth of a small plant's round trip. The route opens the shortcut, so a socket has passed every guard
by then. Any frame that does not take it, and every frame under another ASGI server, reaches the route as usual and in
order.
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
    def handle_events(self) -> None:
        # The rest of a burst goes through the route, which takes turns with other sockets.
        self._first = True
        super().handle_events()

    def handle_text(self, event: Frame) -> None:
        first, self._first = self._first, False
        ready = first and event.fin and self.conn.state is State.OPEN and self.queue.empty() and self.writable.is_set()
        if ready and (answer := self.scope["state"].get(_KEY)) and (reply := answer(bytes(event.data))):
            self.conn.send_text(reply)
            self.transport.write(b"".join(self.conn.data_to_send()))
        else:
            super().handle_text(event)
