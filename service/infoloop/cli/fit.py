"""`infoloop fit`."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from infoloop.cli import analysis
from infoloop.cli.analysis import complex_numbers, grid, labelled

if TYPE_CHECKING:
    from infoloop.batch.fit import FitResult
    from infoloop.batch.fit.result import Constant, Process, Scores
    from infoloop.runtime.jobs.results import Outcome

# Beyond this gap between the two step responses, the process model is only a sketch of the state-space model.
_ROUGH = 0.1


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
@click.option("--nonlinear/--no-nonlinear", default=True, help="Whether to look for friction, dead bands and curves.")
def fit(files: tuple[str, ...], model: Path | None, delay: list[int] | None, **fields: Any) -> None:
    """Fit a model to logged inputs and outputs: gain, time constants and dead time, and its state-space form.

    Several FILES are experiments on one plant. What is left out is found from the data.
    """
    from infoloop.runtime.jobs.requests import FitRequest

    fields["delay"] = delay[0] if delay and len(delay) == 1 else delay
    outcome = analysis.run(FitRequest, analysis.sources(files, "experiments") | fields, _summary).outcome
    if model:
        model.write_bytes(outcome.model(analysis.form(model)))


def _summary(outcome: "Outcome") -> Iterator[str]:
    result: FitResult = outcome.result
    for output, row in zip(outcome.output_names, result.process or (), strict=False):
        for input_, process in zip(outcome.input_names, row, strict=True):
            yield f"{input_} -> {output}" + ("" if process.gain.lower is None else ", with 95% intervals")
            yield from (f"  {label:<15}{text}" for label, text in _process(process, outcome.sample_time))
            yield ""
    delays = ", ".join(f"{name}: {delay}" for name, delay in zip(outcome.input_names, result.delay, strict=True))
    yield from labelled(
        {
            "Model": f"order {result.order}, {result.stability}, {'with' if result.feedthrough else 'no'} feedthrough",
            "Dead time": f"{delays} (samples)" if any(result.delay) else "none",
            "Poles": complex_numbers(result.poles),
        }
    )
    validation = result.validation
    title = "Held-out fit, %" if validation.held_out else "Training fit, %"
    yield from fits(title, validation.held_out or validation.training, validation.horizon, outcome.output_names, {})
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
    yield from _elements(result)
    if motor := result.motor:
        names = ("resistance", "inductance", "motor_constant", "inertia", "damping")
        constants = [[name.replace("_", " "), _constant(getattr(motor, name))] for name in names]
        yield from grid([["As a DC motor", "(95% interval)"], *constants])


def fits(title: str, scores: "Scores", horizon: int, names: Sequence[str], more: Mapping[str, Any]) -> list[str]:
    """A table of each output's fits, and of `more` columns."""
    columns = {
        "simulation": scores.simulation,
        f"{horizon} steps ahead": scores.k_step,
        "1 step ahead": scores.one_step,
    }
    shown = {key: [fit and f"{fit:.1f}" for fit in column] for key, column in columns.items() if column is not None}
    return grid([[title, *shown, *more], *zip(names, *shown.values(), *more.values(), strict=True)])


def _elements(result: "FitResult") -> Iterator[str]:
    for element in result.nonlinear:
        source = "" if element.input is None else f"{result.input_names[element.input]} -> "
        title = f"{element.kind.replace('_', ' ').capitalize()}, {source}{result.output_names[element.output]}"
        rows = [
            [each.name.replace("_", " "), _estimate(each.value, each.lower, each.upper)] for each in element.parameters
        ]
        yield from grid([[title, "(95% interval)"], *rows])
    if result.nonlinear_fits:
        scores = (
            [
                result.output_names[each.output],
                *(fit and f"{fit:.1f}" for fit in (each.linear, each.training, each.held_out)),
            ]
            for each in result.nonlinear_fits
        )
        yield from grid([["Simulated fit, %", "linear", "with the elements", "the same, held out"], *scores])


def _process(process: "Process", sample_time: float | None) -> Iterator[tuple[str, str]]:
    unit, each, rate = ("s", "s", "Hz") if sample_time else ("samples", "sample", "cycles/sample")
    integrates = ("", f"per {each}: it integrates", f"per {each}^2: it integrates twice")[process.integrators]
    yield "Gain:", _constant(process.gain, integrates)
    yield from (("Time constant:", _constant(lag, unit)) for lag in process.time_constants)
    for resonance in process.resonances:
        yield "Resonance:", f"{_constant(resonance.frequency, rate)}, damping {_constant(resonance.damping)}"
    if process.lead:
        yield "Lead:", _constant(process.lead, unit)
    yield "Dead time:", _constant(process.dead_time, unit)
    if process.mismatch and process.mismatch > _ROUGH:
        yield "Rough:", f"its step response is up to {process.mismatch:.0%} off that of the state-space model"


def _constant(constant: "Constant", unit: str = "") -> str:
    if constant.value is None:
        return "not determined" + ("" if constant.upper is None else f" (below {constant.upper:.4g})")
    return f"{_estimate(constant.value, constant.lower, constant.upper)} {unit}".rstrip()


def _estimate(value: float, lower: float | None, upper: float | None) -> str:
    ends = ["unbounded" if end is None else f"{end:.4g}" for end in (lower, upper)]
    return f"{value:.4g}" + ("" if lower is None and upper is None else f" ({' to '.join(ends)})")
