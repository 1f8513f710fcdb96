"""`infoloop uploads`: the files that a running server keeps, from the command line."""

from __future__ import annotations

from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from infoloop.cli.remote import with_client

if TYPE_CHECKING:
    from infoloop_client import Client


@click.group()
def uploads() -> None:
    """Add, list and delete the uploaded files of a running server."""


@uploads.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--sheet", help="For a workbook with several tables.")
@click.option("--decimal", type=click.Choice([".", ","]), help="Where no number shows the decimal mark.")
@with_client
def add(client: Client, file: Path, sheet: str | None, decimal: Literal[".", ","] | None) -> None:
    """Send FILE, and print its id."""
    upload = client.upload(file, sheet=sheet, decimal=decimal)
    for warning in upload.warnings:
        click.echo(f"warning: {warning.code}: {warning.message}", err=True)
    click.echo(upload.id)


@uploads.command("list")
@click.option("--limit", type=click.IntRange(1), default=50, help="How many to show.")
@with_client
def list_(client: Client, limit: int) -> None:
    """List uploads, the newest first."""
    click.echo(f"{'ID':32}  {'ROWS':>9} {'COLUMNS':>7}  NAME")
    for each in islice(client.uploads(), limit):
        click.echo(f"{each.id}  {each.rows:9} {len(each.columns):7}  {each.name}")


@uploads.command()
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@click.confirmation_option(prompt="Delete, and cancel the jobs that wait for them?")
@with_client
def delete(client: Client, ids: tuple[str, ...]) -> None:
    """Remove uploads. Finished jobs keep their models."""
    for upload in [client.find_upload(id) for id in dict.fromkeys(ids)]:
        client.delete_upload(upload)
