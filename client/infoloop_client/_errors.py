"""Everything that the client itself raises is an `InfoloopError`."""

from collections.abc import Mapping
from typing import Any


class InfoloopError(Exception):
    """`code` is stable; `message` names the cause and the remedy."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class Refused(InfoloopError):
    """The service refused the request, which changed nothing. The same request would be refused again."""


class NotFound(Refused):
    """There is no such session, job or upload."""


class AccessDenied(Refused):
    """The token is missing, wrong, or may only view."""


class OutOfOrder(Refused):
    """Someone else has stepped this session, or the server has lost more steps than the client remembers."""

    expected_t: int


class Unavailable(InfoloopError):
    """No server answered, or had room, in time. The request may or may not have taken effect."""


class Stalled(InfoloopError):
    """One of the functions given to `run` passed its time limit."""


_KINDS: dict[str, type[InfoloopError]] = {
    "not_found": NotFound,
    "unauthorized": AccessDenied,
    "view_only": AccessDenied,
    "out_of_order": OutOfOrder,
    "storage_unavailable": Unavailable,
    "contended": Unavailable,
    "out_of_memory": Unavailable,
    "queue_full": Unavailable,
    "no_answer": Unavailable,
}


def error_in(body: Mapping[str, Any]) -> InfoloopError:
    """The exception for a `{"code", "message"}` from the service."""
    error = _KINDS.get(body["code"], Refused)(body["code"], body["message"])
    if isinstance(error, OutOfOrder):
        error.expected_t = body["expected_t"]
    return error
