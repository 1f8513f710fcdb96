"""For commands that talk to a running server."""

import functools
from collections.abc import Callable
from typing import Any

import click

# Someone at a terminal would rather hear soon that the server is down.
_PATIENCE_SECONDS = 1.0


def with_client(command: Callable[..., None]) -> Callable[..., None]:
    """Add --url and --token-file to a command, and pass it a `client`."""

    @click.option("--url", multiple=True, help="The server; else INFOLOOP_URL, else http://127.0.0.1:8000.")
    @click.option("--token-file", type=click.Path(dir_okay=False), help="Holds its token; else INFOLOOP_TOKEN_FILE.")
    @functools.wraps(command)
    def connected(url: tuple[str, ...], token_file: str | None, **arguments: Any) -> None:
        from infoloop_client import Client, InfoloopError

        try:
            with Client(url or None, token_file=token_file, patience=_PATIENCE_SECONDS) as client:
                command(client=client, **arguments)
        except InfoloopError as error:
            raise click.ClickException(str(error)) from error

    return connected
