"""How a command finds its server."""

import contextlib
import functools
import os
from collections.abc import Callable
from typing import Any

import click

Command = Callable[..., None]


def _connected(command: Command, *, private: bool) -> Command:
    otherwise = "a private one that ends with this command" if private else "http://127.0.0.1:8000"

    @click.option("--url", multiple=True, help=f"The server; else INFOLOOP_URL, else {otherwise}.")
    @click.option(
        "--token-file", type=click.Path(exists=True, dir_okay=False), help="Holds its token; else INFOLOOP_TOKEN_FILE."
    )
    @functools.wraps(command)
    def connect(url: tuple[str, ...], token_file: str | None, **arguments: Any) -> None:
        from infoloop_client import Client
        from infoloop_sim.server import local_server

        with contextlib.ExitStack() as stack:
            if private and not url and not os.environ.get("INFOLOOP_URL"):
                url = (stack.enter_context(local_server()).url,)
            command(stack.enter_context(Client(url, token_file=token_file)), **arguments)

    return connect


pass_client = functools.partial(_connected, private=True)
"""Adds --url and --token-file, and passes a client first. With no server named, it starts a private one."""
pass_running_client = functools.partial(_connected, private=False)
"""The same, for a command that is meant to be watched: with no server named, it uses the usual local one."""
