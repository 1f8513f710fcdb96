"""`infoloop serve`."""

import gc
import ipaddress
import logging
import os
import secrets
import signal
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from infoloop.api.settings import Settings
from infoloop.cli.logs import configure_logs

_SOUND_TOKEN_LENGTH = 16
_FILE = click.Path(dir_okay=False, path_type=Path)
_EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

logger = logging.getLogger(__name__)


def setting(flag: str, *name: str, **attributes: Any) -> Callable[[Any], Any]:
    """An option that an environment variable can set too: `--max-sessions` is INFOLOOP_MAX_SESSIONS."""
    variable = "INFOLOOP_" + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(flag, *name, envvar=variable, show_envvar=True, **attributes)


database_option = setting("--db", default=Settings.db, metavar="FILE_OR_URL", help="SQLite file or postgresql:// URL.")


@click.command()
@setting("--host", default="127.0.0.1", help="Address to listen on. Beyond loopback, --token-file is required.")
@setting("--port", type=click.IntRange(0, 65535), default=8000, help="0 takes a free port.")
@database_option
@setting("--token-file", type=_FILE, help="Holds the token that controls; created if absent.")
@setting("--view-token-file", type=_FILE, help="Holds a token that only views; created if absent.")
@setting("--allowed-host", "allowed_hosts", multiple=True, help="A name or address that clients use; may be repeated.")
@setting("--tls-cert", type=_EXISTING_FILE, help="PEM certificate chain, to serve HTTPS and WSS.")
@setting("--tls-key", type=_EXISTING_FILE, help="Its private key, unless that is in the same file.")
@setting("--max-sessions", type=click.IntRange(1), default=Settings.max_sessions, help="Sessions in the database.")
@setting("--session-memory", type=click.IntRange(1), default=Settings.session_memory, help="MiB for live sessions.")
@setting(
    "--idle-seconds", type=click.FloatRange(0), default=Settings.idle_seconds, help="Then a session leaves memory."
)
@setting("--workers", type=click.IntRange(0), default=Settings.workers, help="Jobs at once; 0 leaves them to others.")
@setting("--max-queued-jobs", type=click.IntRange(1), default=Settings.max_queued_jobs, help="Jobs that may wait.")
@setting("--job-seconds", type=click.FloatRange(0), default=Settings.job_seconds, help="Time limit of a job.")
@setting("--job-memory", type=click.IntRange(1), default=Settings.job_memory, help="MiB that a job may take.")
@setting("--dask", metavar="ADDRESS", help="A Dask scheduler on which to run the jobs.")
@setting("--log-level", type=click.Choice(["debug", "info", "warning", "error"]), default="info")
@setting("--log-format", type=click.Choice(["text", "json"]), help="Text on a terminal and JSON elsewhere, if not set.")
def serve(
    host: str,
    port: int,
    token_file: Path | None,
    view_token_file: Path | None,
    allowed_hosts: tuple[str, ...],
    tls_cert: Path | None,
    tls_key: Path | None,
    log_level: str,
    log_format: str | None,
    **options: Any,
) -> None:
    """Run the service."""
    if token_file is None and not _is_loopback(host):
        raise click.UsageError("beyond loopback anyone could drive your plants: give --token-file")
    if view_token_file and not token_file:
        raise click.UsageError("--view-token-file needs --token-file")
    if tls_key and not tls_cert:
        raise click.UsageError("--tls-key needs --tls-cert")
    token, view_token = (_token(file) if file else None for file in (token_file, view_token_file))
    if token and token == view_token:
        raise click.UsageError("the view token must differ from the control token")
    configure_logs(log_level, log_format)
    if any(each and len(each) < _SOUND_TOKEN_LENGTH for each in (token, view_token)):
        logger.warning("a token is short enough to be guessed; delete its file to get a sound one")
    if not token and not all(map(_is_loopback, allowed_hosts)):
        logger.warning("no token is set: whatever forwards requests to this server must check who sends them")

    # Collecting garbage would take a fifth of the start-up, which makes none. `run_server` turns it on again.
    gc.disable()
    from infoloop.api.server import run_server

    settings = Settings(allowed_hosts=(host, *allowed_hosts), token=token, view_token=view_token, **options)
    # Uvicorn raises the signal again after its shutdown. As an exception, it lets the database close.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        run_server(settings, host, port, tls_cert, tls_key)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _token(file: Path) -> str:
    """Read a token, first making one that only this user can read if there is none."""
    if not file.exists():
        # A link appears whole or not at all, so servers that start together agree on one token.
        with tempfile.NamedTemporaryFile("w", dir=file.parent) as draft, suppress(FileExistsError):
            print(secrets.token_urlsafe(32), file=draft, flush=True)
            os.link(draft.name, file)
    token = file.read_text("utf-8-sig", errors="replace").strip()
    if not (token and token.isascii() and token.isprintable()):
        raise click.UsageError(f"{file} must hold one line of ASCII characters; delete it to get a new token")
    return token
