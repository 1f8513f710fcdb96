"""The way to one server or several: addresses, the token, and trying again."""

import os
import ssl
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Literal, Self, TypeVar, get_args

import httpx
import numpy as np
import orjson
from websockets.exceptions import InvalidStatus, WebSocketException
from websockets.sync.client import ClientConnection, connect

from infoloop_client._errors import InfoloopError, Unavailable, error_in

DEFAULT_URL = "http://127.0.0.1:8000"

Transport = Literal["websocket", "rest"]
_File = str | os.PathLike[str] | None
_T = TypeVar("_T")

_CONNECT_SECONDS = 2.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.01, 0.25
# What a proxy says when its server is down.
_GATEWAY_STATUSES = (502, 503, 504)
_PIECE_BYTES = 1 << 18


class Connection:
    """Requests go to one server until it fails, and then to the next.

    Args:
        url: The server, or several that share a database. The default is INFOLOOP_URL, or else the local one.
        token: The server's token.
        token_file: A file that holds it. The default is INFOLOOP_TOKEN_FILE.
        ca_file: A certificate to trust, if no known authority signed the server's. The default is INFOLOOP_CA_FILE.
        transport: How steps travel. A WebSocket is several times as fast.
        timeout: Seconds to wait for the answer to a request.
        patience: Seconds to go on trying after the servers stop answering, or while they are full.
    """

    def __init__(
        self,
        url: str | Sequence[str] | None = None,
        *,
        token: str | None = None,
        token_file: _File = None,
        ca_file: _File = None,
        transport: Transport = "websocket",
        timeout: float = 60.0,
        patience: float = 60.0,
    ) -> None:
        url = url or os.environ.get("INFOLOOP_URL", "").split() or DEFAULT_URL
        self._urls = [_checked(each) for each in ([url] if isinstance(url, str) else url)]
        if transport not in get_args(Transport):
            raise InfoloopError("bad_setting", f"transport is {transport!r}; choose 'websocket' or 'rest'")
        self._headers = _credentials(token, token_file or os.environ.get("INFOLOOP_TOKEN_FILE"))
        self._tls = _trust(ca_file or os.environ.get("INFOLOOP_CA_FILE"), self._urls)
        # A proxy from the environment would get the token, and has no place in a control loop.
        self._http = httpx.Client(headers=self._headers, verify=self._tls, trust_env=False)
        self._sockets: set[ClientConnection] = set()
        self._reached = False
        self.transport = transport
        self.timeout = timeout
        self.patience = patience

    @property
    def url(self) -> str:
        """The server now in use."""
        return self._urls[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close all connections. Sessions stay on the server."""
        for socket in list(self._sockets):
            self.close_socket(socket)
        self._http.close()

    def wait_until_ready(self, seconds: float = 120.0) -> None:
        """Wait for a server that is starting."""
        self._reached = True
        self.persist(lambda left: self.request_once("GET", "/healthz", timeout=left), seconds)

    def request(
        self,
        method: str,
        path: str,
        *,
        json: object = None,
        content: bytes | None = None,
        params: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float | None = None,
        repeatable: bool = False,
    ) -> httpx.Response:
        """Send a request, to each server in turn, until one answers or `patience` runs out.

        A POST that may have arrived is not sent again unless it is `repeatable`.
        """
        if json is not None:
            content, headers = encode(json), {"Content-Type": "application/json", **(headers or {})}
        params = {name: value for name, value in (params or {}).items() if value is not None}
        pieces = None
        if content is not None:
            # Given a whole body, httpcore copies all that is left of it after each write to the socket.
            pieces = [memoryview(content)[at : at + _PIECE_BYTES] for at in range(0, len(content), _PIECE_BYTES)]
            headers = {"Content-Length": str(len(content)), **(headers or {})}

        def attempt(_: float) -> httpx.Response:
            return self.request_once(method, path, content=pieces, params=params, headers=headers, timeout=timeout)

        return self.persist(attempt, self.patience, repeatable=repeatable or method != "POST")

    def request_once(self, method: str, path: str, *, timeout: float | None = None, **parts: Any) -> httpx.Response:
        with self._stream(method, path, self.timeout if timeout is None else timeout, **parts) as response:
            response.read()
        return response

    def download(self, path: str, file: IO[bytes]) -> None:
        """Write a body to a file as it arrives. It is asked for once, since a second try would repeat its start."""
        with self._stream("GET", path, self.timeout) as response:
            file.writelines(response.iter_bytes())

    @contextmanager
    def _stream(self, method: str, path: str, seconds: float, **parts: Any) -> Iterator[httpx.Response]:
        self._require_open()
        limit = httpx.Timeout(seconds, connect=min(seconds, _CONNECT_SECONDS))
        try:
            with self._http.stream(method, self.url + path, timeout=limit, **parts) as response:
                if not response.is_success:
                    raise self._error(response.status_code, response.read())
                self._reached = True
                yield response
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise self._unreachable(error) from error
        except httpx.TransportError as error:
            raise self.no_answer(error) from error

    def persist(self, attempt: Callable[[float], _T], seconds: float, *, repeatable: bool = True) -> _T:
        """Call `attempt` with the seconds left until it is not `Unavailable`, moving to the next server each time.

        Until some server has answered, each gets one try: a wrong address should not take a minute to show.
        """
        deadline, pause, tries = time.monotonic() + seconds, _FIRST_PAUSE, 0
        while True:
            try:
                return attempt(seconds)
            except Unavailable as error:
                self._urls = [*self._urls[1:], self.url]
                tries += 1
                all_tried = tries % len(self._urls) == 0
                seconds = deadline - time.monotonic() - (pause if all_tried else 0)
                if seconds <= 0 or (all_tried and not self._reached) or (error.code == "no_answer" and not repeatable):
                    raise
            if all_tried:
                time.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)

    def open_socket(self, path: str, seconds: float) -> ClientConnection:
        self._require_open()
        try:
            socket = connect(
                "ws" + self.url.removeprefix("http") + path,
                ssl=self._tls if self.url.startswith("https") else None,
                additional_headers=self._headers,
                compression=None,
                proxy=None,
                open_timeout=min(seconds, _CONNECT_SECONDS),
                close_timeout=0,
                legacy=True,
            )
        except InvalidStatus as error:
            raise self._error(error.response.status_code, bytes(error.response.body)) from error
        except (OSError, WebSocketException) as error:
            raise self._unreachable(error) from error
        self._sockets.add(socket)
        return socket

    def close_socket(self, socket: ClientConnection) -> None:
        self._sockets.discard(socket)
        socket.close()

    def no_answer(self, cause: Exception) -> Unavailable:
        return Unavailable("no_answer", f"{self.url} did not answer ({str(cause) or type(cause).__name__})")

    def _require_open(self) -> None:
        if self._http.is_closed:
            raise InfoloopError("closed", "the client is closed; use its sessions and jobs inside its `with` block")

    def _unreachable(self, cause: Exception) -> Unavailable:
        if "CERTIFICATE_VERIFY_FAILED" in str(cause):
            remedy = "give a certificate for that name as ca_file or INFOLOOP_CA_FILE"
        else:
            remedy = "is `infoloop serve` running there?"
        return Unavailable("unreachable", f"cannot reach {self.url} ({cause}); {remedy}")

    def _error(self, status: int, body: bytes) -> InfoloopError:
        try:
            error = error_in(orjson.loads(body))
        except (ValueError, TypeError, KeyError):
            if status in _GATEWAY_STATUSES:
                return Unavailable("no_answer", f"{self.url} answered HTTP {status}")
            return InfoloopError("bad_answer", f"{self.url} answered HTTP {status}, and not as infoloop does")
        self._reached = True
        return error


def _checked(url: str) -> str:
    with suppress(httpx.InvalidURL):
        if url.startswith(("http://", "https://")) and httpx.URL(url).host:
            return url.rstrip("/")
    raise InfoloopError("bad_url", f"{url!r} must have the form http://HOST:PORT or https://HOST:PORT")


def _credentials(token: str | None, file: _File) -> dict[str, str]:
    if token is None and file:
        try:
            token = Path(file).read_text("utf-8-sig", errors="replace")
        except OSError as error:
            raise InfoloopError("bad_setting", f"cannot read the token file {file} ({error.strerror})") from error
    token = (token or "").strip()
    # The HTTP library would refuse it too, with a message that shows it.
    if not (token.isascii() and token.isprintable()):
        raise InfoloopError("bad_setting", "a token must be one line of ASCII characters")
    return {"Authorization": f"Bearer {token}"} if token else {}


def _trust(ca_file: _File, urls: Sequence[str]) -> ssl.SSLContext:
    # Loading the known authorities is slow, and of no use without TLS. An empty context trusts nobody.
    if not any(url.startswith("https") for url in urls):
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise InfoloopError("bad_setting", f"cannot read a PEM certificate from {ca_file} ({error})") from error


def encode(value: object) -> bytes:
    """JSON, with null for NaN. Whatever NumPy can take for an array goes as one."""
    return orjson.dumps(
        value, default=lambda array: np.asarray(array, float).tolist(), option=orjson.OPT_SERIALIZE_NUMPY
    )
