"""`infoloop report`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from infoloop.cli.analysis import Target
from infoloop.cli.remote import with_client

if TYPE_CHECKING:
    from infoloop_client import Client


@click.command()
@click.argument("id")
@click.option("--output", "-o", type=Target("html"), show_default="infoloop-ID.html", help="The file to write.")
@with_client
def report(client: "Client", id: str, output: Path | None) -> None:
    """Save a session or a job as one HTML file that needs no server."""
    from infoloop_client import NotFound

    for find in (client.attach, client.job):
        try:
            subject = find(id)
        except NotFound:
            continue
        path = output or Path(f"infoloop-{subject.id}.html")
        subject.save_report(path)
        click.echo(f"Saved {path}")
        return
    raise click.ClickException(f"there is no session or job {id!r}")
