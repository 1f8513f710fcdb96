"""From the linear fit to the whole model: a search for nonlinear elements, for each output that shows signs of one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from infoloop.arrays import Array, Indices
from infoloop.batch.fit.estimate import Estimate
from infoloop.batch.fit.problem import Problem
from infoloop.batch.fit.record import Record, Scales
from infoloop.batch.fit.running import free_run
from infoloop.batch.nonlinear import linearity, running
from infoloop.batch.nonlinear.elements import Channel, Reader
from infoloop.batch.nonlinear.model import NonlinearModel, OutputModel, stored
from infoloop.batch.nonlinear.result import Element, OutputFit
from infoloop.batch.nonlinear.search import Search
from infoloop.batch.nonlinear.trial import Stretch, Trial

MOST_INPUTS = 8
FEWEST_ROWS = 100
_SEARCH_ROWS = 8000
_FITTED_ROWS = 200_000
# Each stretch has a state of its own to fit, so only the longest are used.
_MOST_STRETCHES = 24
_SHORTEST_STRETCH = 20
_LEAST_NOISE = 1e-6
_SIGNIFICANT = 1e-4
# A linear model that leaves this share of the variance is too poor to test from, and one that leaves the next, exact.
_POOR, _EXACT = 0.5, 1e-10
# The whole model may leave at most this share of the linear model's squared error.
_CLEARLY = 0.8


@dataclass(frozen=True)
class Findings:
    """What a fit's result holds of the search."""

    elements: tuple[Element, ...] = ()
    model: NonlinearModel | None = None
    fits: tuple[OutputFit, ...] = ()


def find_elements(problem: Problem, linear: Estimate, progress: Callable[[float], None]) -> Findings:
    """An unstable plant has no free run, and so no search."""
    record, series = problem.record, problem.series
    if linear.stability == "unstable" or record.u.shape[1] > MOST_INPUTS:
        return Findings()
    inputs, outputs = _channels(problem.inputs, series.input_names), _channels(problem.outputs, series.output_names)
    elements, models, fits = list[Element](), [], []
    for k, trial in _trials(problem, linear, outputs, progress):
        output = outputs[k]
        elements += Reader(inputs, output, problem.options.sample_time).elements(trial)
        low, high = output.value(np.array([np.nanmin(record.x[:, k]), np.nanmax(record.x[:, k])])).tolist()
        plain = trial.with_span(0).restarted()
        noise = max(float(linearity.whitened(plain.known_errors).std()), _LEAST_NOISE)
        models.append(OutputModel(output.index, output.level, output.spread, low, high, noise, stored(trial.chain)))
        view = record.excerpt(_FITTED_ROWS).delayed(linear.delay, linear.rest)
        fits.append(
            OutputFit(
                output.index,
                _fit(np.concatenate([each.x for each in plain.data]), np.concatenate(plain.errors)),
                _fit(view.x[:, k], (view.x - free_run(linear.plant, view).outputs)[:, k]),
                _held_out_fit(trial),
            )
        )
    if not models:
        return Findings()
    level, spread = problem.inputs.level[problem.inputs.kept], problem.inputs.spread
    lows, highs = (tuple((level + spread * end).tolist()) for end in (record.u.min(axis=0), record.u.max(axis=0)))
    places = tuple(each.index for each in inputs)
    model = NonlinearModel(places, tuple(level.tolist()), tuple(spread.tolist()), lows, highs, tuple(models))
    return Findings(tuple(elements), model, tuple(fits))


def whole_runs(model: NonlinearModel, record: Record, outputs: Scales, inputs: Scales) -> Array:
    """Free runs (T, Dx) in the user's units, each segment from the state that fits it. NaN for a linear output."""
    runs = np.full((len(record), len(outputs.kept)), np.nan)
    for each in model.outputs:
        chain = each.chain
        for rows in record.segments:
            x = (outputs.restore(record.x[rows][: running.MAX_START_ROWS])[:, each.output] - each.level) / each.spread
            run = running.free_run(chain, model.standardise(inputs.restore(record.u[rows])), x, each.noise)
            runs[rows, each.output] = each.level + each.spread * run
    return runs


def _trials(
    problem: Problem, linear: Estimate, outputs: tuple[Channel, ...], progress: Callable[[float], None]
) -> Iterator[tuple[int, Trial]]:
    """The fitted chain of each output that needs one."""
    record, system = problem.record, linear.plant
    excerpt, least_delay = record.excerpt(_SEARCH_ROWS), [int(not direct) for direct in problem.causal]
    view = excerpt.delayed(linear.delay, linear.rest)
    simulated = free_run(system, view, refit_offset=True).outputs
    for k, output in enumerate(outputs):
        plant = replace(system, C=system.C[[k]], D=system.D[[k]], output_offset=system.output_offset[[k]])
        errors, standstill = view.x[:, k] - simulated[:, k], -output.level / output.spread
        runs = [(view.u[rows], simulated[rows, k], errors[rows]) for rows in _longest(view, k)]
        if sum(np.isfinite(each).sum() for *_, each in runs) < FEWEST_ROWS or (left := np.nanmean(errors**2)) < _EXACT:
            continue

        def report(done: float, k: int = k) -> None:
            progress((k + done) / len(outputs))

        search = Search(_stretches(excerpt, k, linear.delay), plant, linear.delay, least_delay, standstill, report)
        if not linearity.p_value(plant, runs, standstill) < _SIGNIFICANT and not (
            left > _POOR if linear.stability == "stable" else search.drags()
        ):
            continue
        if (trial := search.run()) is None or trial.variance > _CLEARLY * left:
            continue
        if excerpt is not record:
            trial = search.refined(trial, _stretches(record.excerpt(_FITTED_ROWS), k, linear.delay))
        if trial.chain.elements and np.isfinite(trial.cost):
            yield k, trial


def _channels(scales: Scales, names: tuple[str, ...]) -> tuple[Channel, ...]:
    places = zip(np.flatnonzero(scales.kept).tolist(), scales.spread.tolist(), strict=True)
    return tuple(Channel(index, names[index], float(scales.level[index]), spread) for index, spread in places)


def _longest(record: Record, k: int) -> list[slice]:
    counts = np.add.reduceat(np.isfinite(record.x[:, k]), record.bounds[:-1], dtype=np.int64)
    chosen = np.sort(np.argsort(-counts, kind="stable")[:_MOST_STRETCHES])
    return [record.segments[index] for index in chosen if counts[index] >= _SHORTEST_STRETCH]


def _stretches(record: Record, k: int, delay: Indices) -> tuple[Stretch, ...]:
    """The first rows of each answer to inputs from before it, so they do not count."""
    stretches = []
    for rows in _longest(record, k):
        x = record.x[rows, k].copy()
        x[: min(int(delay.max()) + 10, np.isfinite(x).sum() // 20)] = np.nan
        stretches.append(Stretch(record.u[rows], x))
    return tuple(stretches)


def _held_out_fit(trial: Trial) -> float | None:
    measured = np.concatenate([each.x for each in trial.data])
    late = np.arange(len(measured)) >= 3 * len(measured) // 4
    if not np.nanstd(np.append(measured[late], measured[late][-1:])) > 0:
        return None
    parts = np.split(np.where(late, np.nan, measured), np.cumsum([len(each.x) for each in trial.data])[:-1])
    early = replace(trial, data=tuple(replace(each, x=x) for each, x in zip(trial.data, parts, strict=True)))
    errors = np.concatenate(replace(early.polished(10).with_span(0).restarted(), data=trial.with_span(0).data).errors)
    return _fit(measured[late], errors[late])


def _fit(x: Array, errors: Array) -> float:
    known = ~np.isnan(x)
    return float(100 * (1 - np.sqrt(np.mean(errors[known] ** 2) / np.var(x[known]))))
