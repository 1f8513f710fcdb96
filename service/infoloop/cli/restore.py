"""`infoloop restore`."""

from pathlib import Path

import click

from infoloop.cli.serve import database_option


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@database_option
def restore(file: Path, db: str) -> None:
    """Fill an empty database from the backup in FILE."""
    from infoloop.store.backups import restore

    click.echo(f"{restore(file, db)} sessions restored")
