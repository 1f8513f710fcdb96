"""One server process, tuned so that nothing else in it keeps a step waiting."""

import asyncio
import gc
import logging
import socket
import sys
from pathlib import Path

import uvicorn
from threadpoolctl import threadpool_limits

from infoloop import online
from infoloop.api.app import create_app
from infoloop.api.settings import Settings
from infoloop.api.shortcut import ShortcutProtocol
from infoloop.api.steps import MAX_STEP_BYTES
from infoloop.notices import DataError
from infoloop.store.location import open_migrated

# Longer than any client keeps an idle connection, so that the two never close one at the same moment.
_KEEP_ALIVE_SECONDS = 75
_SHUTDOWN_SECONDS = 5
# How long a busy thread may keep the interpreter from the event loop. Python's default is 5 ms.
_SWITCH_SECONDS = 2e-4
# Each plant's socket is one, and the usual allowance is 256 or 1,024. macOS grants no more than this.
_OPEN_FILES = 10_240
_HEADERS = [("X-Content-Type-Options", "nosniff"), ("X-Frame-Options", "DENY")]

logger = logging.getLogger(__name__)


def run_server(settings: Settings, host: str, port: int, tls_cert: Path | None, tls_key: Path | None) -> None:
    """Serve until SIGINT or SIGTERM, then finish the requests under way and close the database."""
    closing = asyncio.Event()
    with open_migrated(settings.db) as database:
        config = uvicorn.Config(
            create_app(settings, database, closing),
            host,
            port,
            ssl_certfile=tls_cert,
            ssl_keyfile=tls_key,
            headers=_HEADERS,
            ws=ShortcutProtocol,
            ws_max_size=MAX_STEP_BYTES,
            ws_per_message_deflate=False,
            # A simple client answers pings only while it reads, which a slow plant may not do for minutes.
            ws_ping_timeout=None,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
            lifespan="on",
            proxy_headers=False,
            server_header=False,
            # A request's line may hold what a user should not have put there, such as a token.
            access_log=False,
            log_config=None,
            log_level="warning",
        )
        try:
            config.load()
        except OSError as error:
            raise DataError("bad_certificate", f"cannot use the TLS certificate and key: {error}") from error
        logger.info("loading the kernels; the first start compiles them")
        online.warm_up()
        threadpool_limits(1)
        _allow_open_files()
        sys.setswitchinterval(_SWITCH_SECONDS)
        # A full collection would otherwise walk every imported object, for a tenth of a second.
        gc.freeze()
        gc.enable()
        _Server(config, closing).run()


def _allow_open_files() -> None:
    if sys.platform != "win32":
        import resource

        allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, min(most, _OPEN_FILES)), most))


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, closing: asyncio.Event) -> None:
        super().__init__(config)
        self._closing = closing

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._closing.set()  # The application itself hears of it only after its last request.
        await super().shutdown(sockets)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self.started:
            host, port = self.servers[0].sockets[0].getsockname()[:2]
            address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
            logger.info("serving on %s://%s", "https" if self.config.is_ssl else "http", address)
