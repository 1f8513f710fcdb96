"""`infoloop check`."""

from pathlib import Path
from typing import Any

import click

from infoloop.cli import analysis
from infoloop.cli.fit import fits


@click.command()
@click.argument("model", type=analysis.EXISTING_FILE)
@click.argument("file", type=analysis.EXISTING_FILE)
@analysis.columns_option("--inputs", "Names, or numbers from 1, in the model's order. Default: the model's names.")
@analysis.columns_option("--outputs", "Likewise.")
@click.option("--time", metavar="COLUMN", help="The time column, or 'none'. Default: one that looks like it.")
@click.option("--sheet", help="For a workbook with several tables.")
@click.option("--decimal", type=click.Choice([".", ","]), help="Where no number in the file shows it.")
@click.option("--report", type=analysis.Target("html"), help="Write a report with plots.")
@click.option("--json", "as_json", is_flag=True, help="Print the whole result instead of a summary.")
def check(
    model: str, file: str, sheet: str | None, decimal: Any, report: Path | None, as_json: bool, **columns: Any
) -> None:
    """Check a saved MODEL against another log.

    MODEL is a file that `infoloop fit` wrote with --model or --save.
    """
    from infoloop.runtime.jobs.analyses import load_records
    from infoloop.runtime.jobs.checks import Model
    from infoloop.runtime.jobs.requests import Data

    if report and report.resolve() in (Path(model).resolve(), Path(file).resolve()):
        raise click.UsageError(f"{report} would be overwritten; write to another file")
    data, files = Data.checked({"upload": file} | columns), analysis.Files(sheet, decimal)
    outcome = Model.read(Path(model).read_bytes()).check(data, lambda chosen: load_records(chosen, files))
    result = outcome.result
    if report:
        from infoloop.web import job_view

        report.write_bytes(job_view.check_report(outcome, Path(file).name))
    bias = {"mean error": [each if each is None else f"{each:.3g}" for each in result.bias]}
    summary = [
        f"Rows: {result.scores.rows:,}",
        *fits("Fit, %", result.scores, result.horizon, outcome.output_names, bias),
    ]
    click.echo(outcome.to_json() if as_json else "\n".join(summary))
    for warning in result.warnings:
        click.echo(f"Warning: {warning.code}: {warning.message}", err=True)
