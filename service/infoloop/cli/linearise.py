"""`infoloop linearise`."""

from pathlib import Path

import click

from infoloop.cli import analysis


@click.command()
@click.argument("model", type=analysis.EXISTING_FILE)
@click.option("--at", required=True, type=analysis.numbers(float), metavar="LIST", help="The level of each input.")
@click.option("--save", type=analysis.Target("json", "npz", "mat"), help="Write it here. Default: print it as JSON.")
def linearise(model: str, at: list[float], save: Path | None) -> None:
    """Give the state-space model of a saved MODEL for small changes about an operating point."""
    from infoloop.runtime.jobs.checks import Model

    if save and save.resolve() == Path(model).resolve():
        raise click.UsageError(f"{save} would be overwritten; write to another file")
    plant = Model.read(Path(model).read_bytes())
    if save:
        save.write_bytes(plant.linearised(at, analysis.form(save)))
    else:
        click.echo(plant.linearised(at, "json"), nl=False)
