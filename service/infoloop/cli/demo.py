"""`infoloop demo`."""

import os
import sys

import click


@click.command(add_help_option=False, context_settings={"ignore_unknown_options": True})
@click.argument("options", nargs=-1, type=click.UNPROCESSED)
def demo(options: tuple[str, ...]) -> None:
    """Run two simulated plants against a private server."""
    # Only the simulator may know the true plants, so this process becomes it. The server is a process of its own.
    os.execv(sys.executable, [sys.executable, "-m", "infoloop_sim", "demo", *options])
