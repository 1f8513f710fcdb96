"""`fit`: from a user's log to a model with its evidence."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from infoloop.arrays import Array, Indices
from infoloop.batch.fit.elements import find_elements, whole_runs
from infoloop.batch.fit.estimate import Estimate
from infoloop.batch.fit.evidence import validate
from infoloop.batch.fit.excitation import dependent_inputs, few_tones
from infoloop.batch.fit.method import estimate
from infoloop.batch.fit.motor import motor_constants
from infoloop.batch.fit.notices import model_notices
from infoloop.batch.fit.problem import Options, Problem
from infoloop.batch.fit.process import process_models
from infoloop.batch.fit.result import Continuous, FitResult
from infoloop.batch.fit.running import free_run
from infoloop.batch.fit.sizes import SEARCH_ROWS
from infoloop.batch.fit.spread import Spread
from infoloop.batch.fit.uncertainty import spread_of
from infoloop.batch.series import as_series
from infoloop.notices import DataError, Notice, listed
from infoloop.systems.responses import finite
from infoloop.systems.state_space import StateSpace

_MARKOV_PARAMETERS = 100


def fit(
    x: Any,
    u: Any,
    *,
    order: int | None = None,
    delay: int | Sequence[int] | None = None,
    feedthrough: bool | None = None,
    sample_time: float | None = None,
    polish: bool = True,
    motor: bool = False,
    nonlinear: bool = True,
    output_names: Sequence[str] | None = None,
    input_names: Sequence[str] | None = None,
    seed: int = 0,
    progress: Callable[[float], None] | None = None,
) -> FitResult:
    """Fit `s' = A s + B (u - input_offset)`, `x = C s + D (u - input_offset) + output_offset`.

    Args:
        x: Outputs (T, Dx), or a list of such tables, one for each experiment. NaN is a missing value.
        u: Inputs (T, Du), likewise. Row t is the input held from the moment that x_t was measured.
        order: The number of states, without those of the dead time. By default it comes from the data.
        delay: The dead time in samples, of every input or of each. By default it comes from the data.
        feedthrough: Whether D may differ from 0. Give False where u_t was computed from x_t.
        sample_time: Seconds from row to row. With it, the result has a continuous-time model.
        polish: False gives a plain subspace model, without bands, many times sooner.
        motor: Read a DC motor's constants. The input must be voltage, and the outputs current and speed, in
            either order.
        nonlinear: Whether to look for nonlinear elements. A fit without `polish` never does.
        seed: Taken by every analysis. A fit draws no random numbers, so it does not depend on it.
        progress: Called with the fraction done.

    Raises:
        DataError: The tables or options are malformed, the rows too few, or no input or no output changes.
    """
    report = progress or (lambda fraction: None)
    series = as_series(x, u, output_names=output_names, input_names=input_names)
    problem = Problem.pose(series, Options(order, delay, feedthrough, sample_time, polish, motor))
    # Among many candidates a few overflow. They lose every comparison, which is all the notice they need.
    with np.errstate(all="ignore"):
        one_tone = tuple(few_tones(problem, 1))
        model = estimate(problem, not one_tone, lambda fraction: report(0.4 * fraction))
        result = _describe(problem, model, (*few_tones(problem, model.plant.order), *dependent_inputs(problem)))
        if nonlinear and problem.options.polish:
            result = _with_elements(result, problem, model, lambda fraction: report(0.5 + 0.5 * fraction))
    report(1.0)
    return result


def _describe(problem: Problem, model: Estimate, poor: tuple[Notice, ...]) -> FitResult:
    series, options, delays = problem.series, problem.options, problem.per_input(model.delay)
    validation = validate(problem, model)
    warnings = (*problem.repairs, *poor, *model_notices(problem, model, validation))
    with_delay = model.plant.delayed(model.delay)
    system, core = problem.in_units(with_delay), problem.in_units(model.plant)
    motor, spread = None, Spread(core)
    if options.polish and (options.motor or not poor) and (core.order or core.D.any()):
        found = spread_of(problem, model)
        spread = spread if poor else found
        if options.motor and options.sample_time:
            motor, doubts = motor_constants(found, options.sample_time, problem.outputs.spread)
            warnings += doubts
    varying = np.outer(problem.outputs.kept, problem.inputs.kept)
    return FitResult(
        state_space=system,
        output_names=series.output_names,
        input_names=series.input_names,
        sample_time=options.sample_time,
        order=core.order,
        delay=tuple(delays.tolist()),
        feedthrough=bool(core.D.any()),
        stability=model.stability,
        method=model.method,
        initial_states=_initial_states(problem, with_delay, model.stability == "stable"),
        poles=core.poles(),
        zeros=model.plant.zeros(),
        gain=spread.gain() if model.stability == "stable" else None,
        markov=finite(system.markov(_MARKOV_PARAMETERS + int(delays.max()))),
        responses=spread.responses(options.sample_time, delays),
        validation=validation,
        continuous=_continuous(core, delays, options.sample_time),
        motor=motor,
        warnings=warnings,
        process=process_models(spread, model.stability, delays, len(problem.record), varying, options.sample_time),
    )


def _with_elements(
    result: FitResult, problem: Problem, model: Estimate, progress: Callable[[float], None]
) -> FitResult:
    found, comparison = find_elements(problem, model, progress), result.validation.comparison
    if found.model is None:
        return result
    runs = whole_runs(found.model, problem.record, problem.outputs, problem.inputs)
    comparison = replace(comparison, whole=runs[np.searchsorted(problem.record.rows, comparison.rows)])
    kinds = listed(dict.fromkeys(element.kind.replace("_", " ") for element in found.elements))
    notice = Notice(
        "nonlinear",
        f"the plant is not linear ({kinds}): its gain, time constants and state-space model are averages over this "
        "log. Simulate the whole model, or linearise it at an operating point",
    )
    return replace(
        result,
        validation=replace(result.validation, comparison=comparison),
        warnings=(*result.warnings, notice),
        nonlinear=found.elements,
        nonlinear_model=found.model,
        nonlinear_fits=found.fits,
    )


def _initial_states(problem: Problem, system: StateSpace, stable: bool) -> Array:
    """The state at each experiment's first usable row. A model that does not settle follows only the opening rows."""
    record, firsts = problem.record, [experiment.start for experiment in problem.series.experiments]
    segments = np.searchsorted(record.rows[record.bounds[:-1]], firsts).clip(max=len(record.segments) - 1)
    length, states = SEARCH_ROWS if stable else 3 * system.order + 20, []
    for segment in (record.segments[index] for index in segments):
        rows = slice(segment.start, min(segment.stop, segment.start + length))
        states.append(free_run(system, record.unbroken(record.u[rows], record.x[rows])).starts[0])
    return np.array(states)


def _continuous(core: StateSpace, delays: Indices, sample_time: float | None) -> Continuous | None:
    if sample_time is None:
        return None
    try:
        system = core.continuous(sample_time)
    except DataError:
        return None
    poles = StateSpace.linear(system.A, system.B, system.C).poles()[::-1]
    return Continuous(system, delays.astype(np.float64) * sample_time, poles)
