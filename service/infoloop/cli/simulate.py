"""`infoloop simulate`."""

from pathlib import Path
from typing import Any

import click

from infoloop.cli import analysis


@click.command()
@click.argument("model", type=analysis.EXISTING_FILE)
@click.argument("file", type=analysis.EXISTING_FILE)
@analysis.columns_option("--inputs", "Names, or numbers from 1, in the model's order. Default: the model's names.")
@analysis.columns_option("--outputs", "Likewise, for the measurements that --start takes.")
@click.option("--start", type=click.IntRange(0), default=0, help="So many measured rows set the initial state.")
@click.option("--sheet", help="For a workbook with several tables.")
@click.option("--decimal", type=click.Choice([".", ","]), help="Where no number in the file shows it.")
@click.option("--save", type=analysis.Target("csv", "npz"), help="Write the outputs here. Default: print them as CSV.")
def simulate(
    model: str,
    file: str,
    inputs: list[str] | None,
    outputs: list[str] | None,
    start: int,
    sheet: str | None,
    decimal: Any,
    save: Path | None,
) -> None:
    """Run a saved MODEL, with its nonlinear elements, on the inputs in FILE.

    MODEL is a file that `infoloop fit` wrote with --model or --save. The run starts at rest, unless --start is given.
    """
    import numpy as np

    from infoloop.runtime.jobs.checks import Model
    from infoloop.runtime.jobs.requests import Data
    from infoloop.tables.exports import write_series

    if save and save.resolve() in (Path(model).resolve(), Path(file).resolve()):
        raise click.UsageError(f"{save} would be overwritten; write to another file")
    plant = Model.read(Path(model).read_bytes())
    table = analysis.Files(sheet, decimal)(Data.checked({"upload": file}))

    def columns(names: Any) -> Any:
        return np.column_stack([table.columns[index].checked() for index in table.find(names)])

    x = columns(outputs or plant.output_names)[:start] if start else None
    run = plant.simulate(columns(inputs or plant.input_names), x)
    if save:
        save.write_bytes(write_series(run.x, plant.output_names, analysis.form(save)))
    else:
        click.echo(write_series(run.x, plant.output_names, "csv"), nl=False)
    for warning in run.warnings:
        click.echo(f"Warning: {warning.code}: {warning.message}", err=True)
