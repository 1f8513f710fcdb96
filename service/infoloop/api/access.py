"""Who may do what. One guard stands before every route, WebSocket and page, so none can be left open by mistake."""

import hmac
import ipaddress
from typing import Literal
from urllib.parse import urlsplit

from fastapi.responses import RedirectResponse, Response
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from infoloop.api.encoding import Json
from infoloop.api.settings import Settings

Role = Literal["control", "view"]

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_OPEN_PATHS = ("/healthz", "/login", "/logout")


class Keys:
    """The tokens of a server, and the cookies that stand for them in a browser."""

    def __init__(self, settings: Settings) -> None:
        tokens: dict[Role, str | None] = {"control": settings.token, "view": settings.view_token}
        self._tokens = {role: token for role, token in tokens.items() if token}
        self._cookies = {role: self.cookie(token) for role, token in self._tokens.items()}
        self.required = bool(self._tokens)

    @staticmethod
    def cookie(token: str) -> str:
        """Derived from the token, so that every server of a cluster knows it, and a new token ends all logins."""
        return hmac.new(token.encode(), b"infoloop login", "sha256").hexdigest()

    @staticmethod
    def cookie_name(connection: HTTPConnection) -> str:
        """Browsers share cookies between the ports of a host."""
        return f"infoloop-{connection.url.port or 0}"

    def role_of_token(self, token: str) -> Role | None:
        return _match(token, self._tokens)

    def role(self, connection: HTTPConnection) -> Role | None:
        if not self.required:
            return "control"
        scheme, _, token = connection.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return self.role_of_token(token.strip())
        return _match(connection.cookies.get(self.cookie_name(connection), ""), self._cookies)


class Guard:
    """Checks the Host, the Origin and the token, and leaves the caller's role in `request.state.role`."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._keys = Keys(settings)
        self._hosts = {*_LOOPBACK_NAMES, *(_hostname(host) or host.lower() for host in settings.allowed_hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["type"] == "lifespan" else self._refusal(HTTPConnection(scope))
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, connection: HTTPConnection) -> Response | None:
        headers, path = connection.headers, connection.scope["path"]
        host = headers.get("host", "").lower()
        # A page from elsewhere can reach this port through a name of its own, or with its own Origin.
        # Load balancers ask for the health by address, which is no such name.
        name = _hostname(host)
        if name not in self._hosts and not (path == "/healthz" and _is_address(name)):
            return _refuse(400, "unknown_host", f"the host {host[:80]!r} is not allowed; name it with --allowed-host")
        if "origin" in headers and headers["origin"].lower() not in (f"http://{host}", f"https://{host}"):
            return _refuse(403, "foreign_origin", "pages from other sites may not use this service")
        connection.state.role = role = self._keys.role(connection)
        if path in _OPEN_PATHS or role == "control" or (role == "view" and _only_views(connection.scope)):
            return None
        if role == "view":
            return _refuse(403, "view_only", "this token may only view; use the control token")
        if connection.scope.get("method") == "GET" and "text/html" in headers.get("accept", ""):
            return RedirectResponse("/login", 303)
        cause = "that is not this server's token" if "authorization" in headers else "this server needs its token"
        remedy = "give the client its token file, or send what that holds as the header Authorization: Bearer TOKEN"
        refusal = _refuse(401, "unauthorized", f"{cause}; {remedy}")
        refusal.headers["WWW-Authenticate"] = "Bearer"
        return refusal


def _only_views(scope: Scope) -> bool:
    if scope["type"] == "websocket":
        return scope["path"].endswith("/watch")
    return scope["method"] in ("GET", "HEAD") or (scope["method"] == "POST" and scope["path"].endswith("/predict"))


def _hostname(host: str) -> str | None:
    try:
        parts = urlsplit(f"//{host}")
        parts.port  # noqa: B018 (raises unless the port is a number)
    except ValueError:
        return None
    return parts.hostname


def _is_address(name: str | None) -> bool:
    try:
        return bool(ipaddress.ip_address(name or ""))
    except ValueError:
        return False


def _match(secret: str, known: dict[Role, str]) -> Role | None:
    return next((role for role, value in known.items() if hmac.compare_digest(secret.encode(), value.encode())), None)


def _refuse(status: int, code: str, message: str) -> Response:
    return Json({"code": code, "message": message}, status)
