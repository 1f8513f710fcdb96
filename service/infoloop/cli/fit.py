"""`infoloop fit`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from infoloop.cli import analysis
from infoloop.cli.analysis import complex_numbers, grid, labelled

if TYPE_CHECKING:
    from infoloop.batch.fit import FitResult
    from infoloop.runtime.jobs.results import Outcome


@click.command()
@click.argument("files", nargs=-1, required=True, type=analysis.EXISTING_FILE)
@analysis.columns_option("--inputs", "Names, or numbers from 1. A session's exported log needs none.")
@analysis.common_options
@analysis.model_option
@click.option("--order", type=int, help="The number of states.")
@click.option(
    "--delay", type=analysis.numbers(int), metavar="LIST", help="Dead time in samples, of all inputs or each."
)
@click.option("--feedthrough/--no-feedthrough", default=None, help="Whether an input acts on its own row's output.")
@click.option("--sample-time", type=float, help="In seconds. Default: from the time column.")
@click.option("--polish/--no-polish", default=True, help="Without it: sooner, but with no search and no bands.")
@click.option("--motor", is_flag=True, help="Find a DC motor's constants from its voltage, and its current and speed.")
def fit(files: tuple[str, ...], model: Path | None, delay: list[int] | None, **fields: Any) -> None:
    """Fit a state-space model to logged inputs and outputs.

    Several FILES are experiments on one plant. What is left out is found from the data.
    """
    from infoloop.runtime.jobs.requests import FitRequest

    fields["delay"] = delay[0] if delay and len(delay) == 1 else delay
    outcome = analysis.run(FitRequest, analysis.sources(files, "experiments") | fields, _summary).outcome
    if model:
        model.write_bytes(outcome.model(analysis.form(model)))


def _summary(outcome: "Outcome") -> Iterator[str]:
    result: FitResult = outcome.result
    delays = ", ".join(f"{name}: {delay}" for name, delay in zip(outcome.input_names, result.delay, strict=True))
    yield from labelled(
        {
            "Model": f"order {result.order}, {result.stability}, {'with' if result.feedthrough else 'no'} feedthrough",
            "Dead time": f"{delays} (samples)" if any(result.delay) else "none",
            "Poles": complex_numbers(result.poles),
        }
    )
    validation = result.validation
    scores = validation.held_out or validation.training
    columns = {
        "simulation": scores.simulation,
        f"{validation.horizon} steps ahead": scores.k_step,
        "1 step ahead": scores.one_step,
    }
    shown = {title: column for title, column in columns.items() if column is not None}
    rows = zip(
        outcome.output_names, *([fit and f"{fit:.1f}" for fit in column] for column in shown.values()), strict=True
    )
    yield from grid([["Held-out fit, %" if validation.held_out else "Training fit, %", *shown], *rows])
    if gain := result.gain:
        lower, upper = gain.lower, gain.upper
        cells = [
            [
                _estimate(value, *((None, None) if lower is None or upper is None else (lower[i, j], upper[i, j])))
                for j, value in enumerate(row)
            ]
            for i, row in enumerate(gain.value)
        ]
        yield from grid(
            [
                ["Gain (95% interval)", *outcome.input_names],
                *([name, *row] for name, row in zip(outcome.output_names, cells, strict=True)),
            ]
        )
    if motor := result.motor:
        names = ("resistance", "inductance", "motor_constant", "inertia", "damping")
        constants = [[name.replace("_", " "), _estimate(**vars(getattr(motor, name)))] for name in names]
        yield from grid([["As a DC motor", "(95% interval)"], *constants])


def _estimate(value: float, lower: float | None, upper: float | None) -> str:
    ends = ["unbounded" if end is None else f"{end:.4g}" for end in (lower, upper)]
    return f"{value:.4g}" + ("" if lower is None and upper is None else f" ({' to '.join(ends)})")
