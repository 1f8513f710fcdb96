"""How well a model follows a record: simulated, a few steps ahead, and one step ahead."""

from dataclasses import dataclass, replace

import numpy as np

from infoloop.arrays import Array
from infoloop.batch.fit.noise import colouring, noise_predictor, shocks
from infoloop.batch.fit.problem import Problem
from infoloop.batch.fit.record import Record, Scales
from infoloop.batch.fit.residuals import examine
from infoloop.batch.fit.result import Comparison, Residuals, Scores, Validation
from infoloop.batch.fit.running import free_run, innovations, mean_square
from infoloop.batch.fit.search import Estimate, repeat
from infoloop.batch.fit.sizes import row_budget

HORIZON = 10
_PLOT_POINTS = 600
# A segment that begins among the held-out rows lends this many to its initial state, and they are not scored.
_START_ROWS = 20
_FEWEST_HELD_OUT = 8


@dataclass(frozen=True)
class _Errors:
    """A model's errors (T, Dx) along a record."""

    simulation: Array | None
    k_step: Array
    one_step: Array

    @property
    def longest(self) -> Array:
        """The errors over the longest horizon that means anything for the model."""
        return self.k_step if self.simulation is None else self.simulation


def validate(problem: Problem, model: Estimate) -> Validation:
    """Score the model on the record, and the same kind of model, fitted to the early rows, on the late ones."""
    record, split, outputs = problem.record, problem.split, problem.outputs
    errors = _errors(model, record, record)
    training, residuals = _scores(errors, record.x, outputs), examine(errors.one_step, record)
    shown, held_out = errors.longest, None
    del errors  # each is as large as the record
    early = record.without(slice(split, None))
    hidden = ((np.arange(len(record)) >= split) & (record.age >= _START_ROWS))[:, None]
    rows, needed = row_budget(early, model.plant.order)
    if rows >= needed and np.sum(hidden & ~np.isnan(record.x).all(axis=1, keepdims=True)) >= _FEWEST_HELD_OUT:
        earlier = repeat(model, early, problem.plan)
        errors = _errors(earlier, record, replace(record, x=np.where(hidden, np.nan, record.x)))
        held_out = _scores(errors, np.where(hidden, record.x, np.nan), outputs)
        shown[split:] = errors.longest[split:]
    points = np.unique(np.linspace(0, len(record) - 1, _PLOT_POINTS).round().astype(np.int64))
    comparison = Comparison(
        "simulation" if model.stability == "stable" else "k_step",
        tuple(record.rows[points].tolist()),
        outputs.restore(record.x[points]),
        outputs.restore(record.x[points] - shown[points]),
        None if held_out is None else int(record.rows[split]),
    )
    return Validation(held_out, training, HORIZON, comparison, _widened(residuals, outputs, problem.inputs))


def _errors(model: Estimate, record: Record, known: Record) -> _Errors:
    """Only the outputs of `known` may set initial states or shape a model of the noise."""
    simulation = record.x - free_run(model.plant, known).outputs if model.stability == "stable" else None
    if model.predictor is not None:
        predictor = model.predictor.trial.model.system()
        starts = free_run(predictor, known.for_predictor(record.filled)).starts
        one_step = innovations(predictor, record, starts)[0]
    else:
        assert simulation is not None
        predictor = noise_predictor(np.where(np.isnan(known.x), np.nan, simulation), record)
        one_step = shocks(predictor, simulation, record)
    # What a prediction from k steps back misses is the sum of the k innovations since, through the noise model.
    weights = colouring(predictor).markov(HORIZON)
    k_step, known_steps = one_step.copy(), np.nan_to_num(one_step)
    for lag in range(1, min(HORIZON, len(record))):
        k_step[lag:] += known_steps[:-lag] @ weights[lag].T * (record.age[lag:, None] >= lag)
    return _Errors(simulation, k_step, one_step)


def _scores(errors: _Errors, x: Array, outputs: Scales) -> Scores:
    scored = ~np.isnan(x)
    spread = mean_square(x - np.nansum(x, axis=0) / np.maximum(scored.sum(axis=0), 1))

    def fits(error: Array) -> tuple[float | None, ...]:
        shares = np.full(len(outputs.kept), np.nan)
        shares[outputs.kept] = mean_square(np.where(scored, error, np.nan)) / np.where(spread > 1e-20, spread, np.nan)
        return tuple(float(100 * (1 - np.sqrt(share))) if np.isfinite(share) else None for share in shares)

    simulation = None if errors.simulation is None else fits(errors.simulation)
    return Scores(int(scored.any(axis=1).sum()), simulation, fits(errors.k_step), fits(errors.one_step))


def _widened(residuals: Residuals, outputs: Scales, inputs: Scales) -> Residuals:
    """The tests with a place for every channel: a constant one correlates with nothing."""
    rows, columns = np.eye(len(outputs.kept))[:, outputs.kept], np.eye(len(inputs.kept))[inputs.kept]
    return Residuals(
        residuals.autocorrelation @ rows.T,
        rows @ residuals.input_correlation @ columns,
        residuals.bound,
        rows @ residuals.whiteness_p_value + ~outputs.kept,
        rows @ residuals.input_p_value @ columns + ~np.outer(outputs.kept, inputs.kept),
    )
