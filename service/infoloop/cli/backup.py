"""`infoloop backup`."""

from pathlib import Path

import click

from infoloop.cli.serve import database_option


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@database_option
def backup(file: Path, db: str) -> None:
    """Copy the database to a new FILE, even while it is in use."""
    from infoloop.store.backups import back_up

    click.echo(f"{back_up(db, file)} sessions saved to {file}")
