"""`fit`: from a user's log to a model with its evidence."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from infoloop.arrays import Array
from infoloop.batch.fit.evidence import validate
from infoloop.batch.fit.excitation import excitation_notices
from infoloop.batch.fit.motor import motor_constants
from infoloop.batch.fit.notices import model_notices
from infoloop.batch.fit.polish import Trial
from infoloop.batch.fit.prediction_error import plant_of
from infoloop.batch.fit.problem import Options, Problem
from infoloop.batch.fit.result import Continuous, FitResult
from infoloop.batch.fit.running import free_run
from infoloop.batch.fit.search import Estimate, estimate
from infoloop.batch.fit.sizes import SEARCH_ROWS
from infoloop.batch.fit.uncertainty import Spread
from infoloop.batch.series import as_series
from infoloop.notices import DataError
from infoloop.systems.responses import band, finite, responses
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
        motor: Read a DC motor's constants. The input must be voltage, and the outputs current and speed.
        seed: Sets the draws behind the bands. The model does not depend on it.
        progress: Called with the fraction done.

    Raises:
        DataError: The tables or options are malformed, the rows too few, or no input or no output changes.
    """
    report = progress or (lambda fraction: None)
    series = as_series(x, u, output_names=output_names, input_names=input_names)
    problem = Problem.pose(series, Options(order, delay, feedthrough, sample_time, polish, motor))
    # Among many candidates a few overflow. They lose every comparison, which is all the notice they need.
    with np.errstate(over="ignore", invalid="ignore"):
        model = estimate(problem.record, problem.plan, lambda fraction: report(0.8 * fraction))
        result = _describe(problem, model, np.random.default_rng(seed))
    report(1.0)
    return result


def _describe(problem: Problem, model: Estimate, rng: np.random.Generator) -> FitResult:
    series, options, delays = problem.series, problem.options, problem.delays
    validation, poor = validate(problem, model), excitation_notices(problem, model.plant.order)
    warnings = (*problem.repairs, *poor, *model_notices(problem, model, validation))
    motor, draws = None, []
    if problem.plan.polish and (options.motor or not poor):
        spread = _spread(problem, model, rng)
        draws = [] if poor else spread.draws()
        if options.motor and options.sample_time:
            motor, doubts = motor_constants(spread, options.sample_time)
            warnings += doubts
    with_delay = model.plant.delayed(problem.plan.structure.delay)
    system, core = problem.in_units(with_delay), problem.in_units(model.plant)
    gain = core.gain() if model.stability == "stable" else None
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
        gain=None if gain is None else band(gain, np.array([g for draw in draws if (g := draw.gain()) is not None])),
        markov=finite(system.markov(_MARKOV_PARAMETERS + int(delays.max()))),
        responses=responses(core, draws, options.sample_time, delays),
        validation=validation,
        continuous=_continuous(core, problem),
        motor=motor,
        warnings=warnings,
    )


def _spread(problem: Problem, model: Estimate, rng: np.random.Generator) -> Spread:
    """A model that has no predictor gets the spread of the fit by simulation error."""
    if model.drifting is not None:
        return Spread.of(model.drifting.trial, rng).mapped(problem.in_units)
    if model.predictor is None:
        return Spread.of(Trial.start(model.plant, problem.record), rng).mapped(problem.in_units)
    return Spread.of(model.predictor.trial, rng).mapped(plant_of).mapped(problem.in_units)


def _initial_states(problem: Problem, system: StateSpace, stable: bool) -> Array:
    """The state at each experiment's first usable row. A model that does not settle follows only the opening rows."""
    record, firsts = problem.undelayed, [experiment.start for experiment in problem.series.experiments]
    segments = np.searchsorted(record.rows[record.bounds[:-1]], firsts).clip(max=len(record.segments) - 1)
    length, states = SEARCH_ROWS if stable else 3 * system.order + 20, []
    for segment in (record.segments[index] for index in segments):
        rows = slice(segment.start, min(segment.stop, segment.start + length))
        states.append(free_run(system, record.unbroken(record.u[rows], record.x[rows], record.direct)).starts[0])
    return np.array(states)


def _continuous(core: StateSpace, problem: Problem) -> Continuous | None:
    if (sample_time := problem.options.sample_time) is None:
        return None
    try:
        system = core.continuous(sample_time)
    except DataError:
        return None
    poles = StateSpace.linear(system.A, system.B, system.C).poles()[::-1]
    return Continuous(system, problem.delays.astype(np.float64) * sample_time, poles)
