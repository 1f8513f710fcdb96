"""Delivering each step exactly once, through lost replies, restarts, a change of server and power cuts."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import orjson
from numpy.typing import ArrayLike
from websockets.exceptions import WebSocketException
from websockets.sync.client import ClientConnection

from infoloop_client._connection import Connection
from infoloop_client._errors import OutOfOrder, Refused, Unavailable, error_in
from infoloop_client._values import Notice, Reply, vector

# A server flushes its journal ten times a second, so this is ample at any rate that it can serve.
REMEMBERED_STEPS = 10_000
# How long one server gets for a step before the next is asked.
_STEP_SECONDS = 5.0


def step_fields(x: ArrayLike, applied: ArrayLike | None, time: float | None, gap: bool) -> dict[str, Any]:
    """A step's message but for its `t`."""
    fields: dict[str, Any] = {"x": vector(x)}
    if applied is not None:
        fields["applied"] = vector(applied)
    if time is not None:
        fields["time"] = vector(time)[0]
    if gap:
        fields["gap"] = True
    return fields


class Stepper:
    """The steps of one session.

    A step stays pending until it is answered or refused. While one is, the server may or may not have it, and only
    sending it again can tell.
    """

    def __init__(self, connection: Connection, path: str, t: int) -> None:
        self._connection = connection
        self._path = path
        self._exchange = self._over_socket if connection.transport == "websocket" else self._over_rest
        self._socket: ClientConnection | None = None
        self._pending: dict[str, Any] | None = None
        self._answered: deque[tuple[dict[str, Any], tuple[float, ...]]] = deque(maxlen=REMEMBERED_STEPS)
        self._query = ""
        self.t = t
        self.given: tuple[float, ...] | None = None
        """The input in the last reply that the caller got."""

    def step(self, values: dict[str, Any], seconds: float) -> Reply:
        """Deliver a step's fields as step `t`, trying for `seconds`."""
        if self._pending is not None and orjson.dumps(self._pending["x"]) != orjson.dumps(values["x"]):
            # The plant has moved on without the reply to that step.
            deadline = time.monotonic() + seconds
            self.settle(seconds)
            values = {"applied": self.given, **values, "gap": True}
            seconds = max(deadline - time.monotonic(), seconds / 2)
        self._pending = self._pending or {"t": self.t, **values}
        reply = self._deliver(self._pending, seconds)
        self.given = tuple(reply.u)
        return reply

    @property
    def has_stepped(self) -> bool:
        return bool(self._answered or self._pending)

    @contextmanager
    def holding(self, holder: str) -> Iterator[None]:
        """Step as the holder of the session's lease, for a `with` block."""
        self.close()
        self._query = f"?holder={holder}"
        try:
            yield
        finally:
            self._query = ""
            self.close()

    def settle(self, seconds: float) -> None:
        """Deliver the pending step, if there is one, and discard its reply."""
        if self._pending is not None:
            self._deliver(self._pending, seconds)

    def connect(self, seconds: float) -> None:
        """Open the socket now, so that the next step does not wait for that."""
        if self._connection.transport == "websocket":
            self._connection.persist(self._open, seconds)

    def close(self) -> None:
        socket, self._socket = self._socket, None
        if socket is not None:
            self._connection.close_socket(socket)

    def _deliver(self, step: dict[str, Any], seconds: float) -> Reply:
        try:
            body = self._connection.persist(lambda left: self._attempt(step, min(left, _STEP_SECONDS)), seconds)
        except Refused:
            self._pending = None
            raise
        if "notice" in body:
            body["notice"] = Notice(**body["notice"])
        reply = Reply(body["t"], body["u"], body["status"], body.get("relative_error"), body.get("notice"))
        self._answered.append((step, tuple(reply.u)))
        self.t, self._pending = reply.t, None
        return reply

    def _attempt(self, step: dict[str, Any], seconds: float) -> dict[str, Any]:
        try:
            return self._exchange(step, seconds)
        except OutOfOrder as error:
            lost = step["t"] - error.expected_t
            if not 0 < lost <= len(self._answered):
                raise
        # The server has lost its last commits. It may answer otherwise this time, so tell it what the plant really got.
        answered = list(self._answered)[-lost - 1 :]
        for (_, u), following in zip(answered, [*(earlier for earlier, _ in answered[1:]), step], strict=True):
            following["applied"] = following.get("applied") or u
        for earlier, _ in answered[-lost:]:
            self._exchange(earlier, seconds)
        return self._exchange(step, seconds)

    def _over_rest(self, step: dict[str, Any], seconds: float) -> dict[str, Any]:
        path = f"{self._path}/steps{self._query}"
        return orjson.loads(
            self._connection.request_once("POST", path, content=orjson.dumps(step), timeout=seconds).content
        )

    def _open(self, seconds: float) -> ClientConnection:
        self._socket = self._socket or self._connection.open_socket(f"{self._path}/ws{self._query}", seconds)
        return self._socket

    def _over_socket(self, step: dict[str, Any], seconds: float) -> dict[str, Any]:
        socket = self._open(seconds)
        try:
            socket.send(orjson.dumps(step), text=True)
            body = orjson.loads(socket.recv(seconds, decode=False))
        except BaseException as error:
            # Even after Ctrl-C, a reply that is still on its way must not be taken for the next one.
            self.close()
            if isinstance(error, OSError | WebSocketException):
                raise self._connection.no_answer(error) from error
            raise
        if "code" in body:
            # The next try may be meant for another server.
            if isinstance(refusal := error_in(body), Unavailable):
                self.close()
            raise refusal
        return body
