"""The session's lease, which keeps a second program from driving the same plant."""

import logging
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from infoloop_client._connection import Connection
from infoloop_client._errors import InfoloopError, Refused

# A lease lasts five times as long.
_RENEW_SECONDS = 1.0
_ASK_SECONDS = 0.1

logger = logging.getLogger("infoloop_client")


@contextmanager
def leased(connection: Connection, path: str, quiet: float) -> Iterator[str]:
    """Hold the lease on the session at `path` for a `with` block, and give the holder's name that its steps need.

    A program that steps without a lease counts as alive until its last step is `quiet` seconds old.
    """
    holder, path, ended = secrets.token_hex(8), f"{path}/lease", threading.Event()

    def tell(method: str) -> None:
        def attempt(seconds: float) -> object:
            return connection.request_once(method, path, params={"holder": holder}, timeout=seconds)

        # The steps find out for themselves if the server is away or the lease is lost.
        with suppress(InfoloopError):
            connection.persist(attempt, _RENEW_SECONDS)

    def renew() -> None:
        while not ended.wait(_RENEW_SECONDS):
            tell("PUT")

    _claim(connection, path, {"holder": holder, "quiet": quiet})
    renewing = threading.Thread(target=renew, name="infoloop lease", daemon=True)
    renewing.start()
    try:
        yield holder
    finally:
        ended.set()
        renewing.join()
        tell("DELETE")


def _claim(connection: Connection, path: str, query: dict[str, Any]) -> None:
    """Wait out a program that has died. One that is alive shows it by putting off the time at which it lets go."""
    free_at = None
    while not (claim := connection.request("PUT", path, params=query).json())["granted"]:
        if free_at is None:
            logger.warning("waiting to see whether another program still runs this session")
        elif claim["until"] != free_at:
            raise Refused("in_use", "another program is running this session; end it first")
        free_at = claim["until"]
        time.sleep(_ASK_SECONDS)
