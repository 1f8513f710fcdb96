"""`infoloop lti-ica`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from infoloop.cli import analysis
from infoloop.cli.analysis import complex_numbers, grid, labelled

if TYPE_CHECKING:
    from infoloop.batch.lti_ica import LtiIcaResult
    from infoloop.runtime.jobs.results import Outcome


@click.command("lti-ica")
@click.argument("files", nargs=-1, required=True, type=analysis.EXISTING_FILE)
@click.option("--environment", metavar="COLUMN", help="With one file: the column that labels each row's environment.")
@analysis.common_options
@analysis.model_option
@click.option("--controls", type=analysis.Target("csv", "npz"), help="Write the hidden controls.")
@click.option("--n-inputs", type=int, help="The number of hidden controls.")
@click.option("--order", type=int, help="The number of states.")
@click.option("--mean", multiple=True, type=analysis.numbers(float), metavar="LIST", help="Known means; once a file.")
@click.option("--variance", multiple=True, type=analysis.numbers(float), metavar="LIST", help="Likewise.")
def lti_ica(
    files: tuple[str, ...],
    model: Path | None,
    controls: Path | None,
    mean: tuple[list[float], ...],
    variance: tuple[list[float], ...],
    **fields: Any,
) -> None:
    """Identify a system from its outputs alone, in several environments.

    FILES are one for each environment, or one whose rows are labelled, as a session's exported log is.
    """
    from infoloop.runtime.jobs.requests import LtiIcaRequest
    from infoloop.tables.exports import write_series

    fields |= analysis.sources(files, "environments")
    for name, known in (("mean", mean), ("variance", variance)):
        if known and len(known) != len(fields.get("environments", ())):
            raise click.UsageError(f"--{name} needs a file for each environment, and must be given once for each")
        for environment, values in zip(fields.get("environments", ()), known, strict=False):
            environment[name] = values
    outcome = analysis.run(LtiIcaRequest, fields, _summary).outcome
    if model:
        model.write_bytes(outcome.model(analysis.form(model)))
    if controls:
        controls.write_bytes(write_series(*outcome.controls(), analysis.form(controls), outcome.environments))


def _summary(outcome: "Outcome") -> Iterator[str]:
    result: LtiIcaResult = outcome.result
    system, variability = result.system, result.variability
    traits = [word if getattr(system, word) else f"not {word}" for word in ("stable", "controllable", "observable")]
    condition = f", condition number {variability.condition_number:.3g}" if variability.condition_number else ""
    yield from labelled(
        {
            "Model": ", ".join([f"order {system.order}", *traits]),
            "Poles": complex_numbers(result.state_space.poles()),
            "Variability": f"rank {variability.rank} of {len(outcome.input_names)}{condition}",
        }
    )
    rows = {f"variance in environment {k}": row for k, row in zip(outcome.environments, result.variances, strict=True)}
    rows |= {"share revealed by the outputs": result.reliability, "variance to try next": result.next_environment}
    yield from grid(
        [["Control", *outcome.input_names], *([label, *map("{:.3g}".format, row)] for label, row in rows.items())]
    )
