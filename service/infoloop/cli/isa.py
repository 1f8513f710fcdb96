"""`infoloop isa`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from infoloop.cli import analysis
from infoloop.cli.analysis import grid, labelled

if TYPE_CHECKING:
    from infoloop.batch.isa import IsaResult
    from infoloop.runtime.jobs.results import Outcome, Separated

_SERIES = analysis.Target("csv", "npz")


@click.command()
@click.argument("file", type=analysis.EXISTING_FILE)
@analysis.columns_option("--inputs", "Known inputs, if there are any: names, or numbers from 1.")
@analysis.common_options
@click.option("--dims", type=analysis.numbers(int), metavar="LIST", help="The size of each subspace, as in 3,3,2.")
@click.option("--ar-order", type=int, help="Past measurements in the model; 0 for no dynamics.")
@click.option("--input-order", type=int, help="Past inputs in the model.")
@click.option("--method", type=click.Choice(["likelihood", "ica", "jfd"]), default="likelihood")
@click.option("--sources", type=_SERIES, help="Write the hidden sources: the estimated noise that drives the plant.")
@click.option("--noise", type=_SERIES, help="Write that noise as it reaches the sensors.")
@click.option("--states", type=_SERIES, help="Write the hidden states.")
@click.option("--projection", type=_SERIES, help="Write what the sensors would read from the groups alone.")
@click.option("--groups", type=analysis.numbers(int), metavar="LIST", help="Write only these groups, counted from 0.")
@click.option("--apply", type=analysis.EXISTING_FILE, help="Write the series of this file's data instead.")
def isa(file: str, groups: list[int] | None, apply: str | None, **fields: Any) -> None:
    """Separate the hidden independent sources behind the outputs.

    What is left out is found from the data.
    """
    from infoloop.runtime.jobs.analyses import load_records
    from infoloop.runtime.jobs.requests import Data, IsaRequest
    from infoloop.tables.exports import write_series

    names: tuple[Separated, ...] = ("sources", "noise", "states", "projection")
    targets: dict[Separated, Path] = {name: path for name in names if (path := fields.pop(name))}
    if (groups or apply) and not targets:
        raise click.UsageError("--groups and --apply need one of --sources, --noise, --states and --projection")
    done = analysis.run(IsaRequest, {"upload": file} | fields, _summary)
    records = done.records
    if apply:
        records = load_records(done.outcome.for_new_data(Data(upload=apply, time=fields["time"])), done.files)
    for name, path in targets.items():
        path.write_bytes(write_series(*done.outcome.separate(name, records[0], groups or ()), analysis.form(path)))


def _summary(outcome: "Outcome") -> Iterator[str]:
    result: IsaResult = outcome.result
    orders = f"ar_order {result.ar_order}" + (f", input_order {result.input_order}" if outcome.input_names else "")
    yield from labelled({"Dynamics": orders, "Sources": f"{len(result.demixing)} in {len(result.groups)} groups"})
    groups = zip(result.groups, result.shares, result.stability, strict=True)
    rows = [[k, len(group), f"{share:.1%}", f"{stability:.0%}"] for k, (group, share, stability) in enumerate(groups)]
    yield from grid([["Group", "size", "share of variance", "found again in halves of the data"], *rows])
