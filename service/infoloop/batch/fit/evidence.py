"""How well a model follows a record: simulated, a few steps ahead, and one step ahead."""

from dataclasses import dataclass, replace

import numpy as np

from infoloop.arrays import Array
from infoloop.batch.fit.autoregression import colouring, noise_predictor, shocks
from infoloop.batch.fit.estimate import Estimate
from infoloop.batch.fit.method import repeat
from infoloop.batch.fit.problem import Problem
from infoloop.batch.fit.record import Record, Scales
from infoloop.batch.fit.residuals import examine
from infoloop.batch.fit.result import Comparison, Residuals, Scores, Stability, Validation
from infoloop.batch.fit.running import START_ROWS, free_run, innovations, mean_square
from infoloop.batch.fit.sizes import row_budget

HORIZON = 10
_PLOT_POINTS = 600
_FEWEST_HELD_OUT = 8


@dataclass(frozen=True)
class Errors:
    """A model's errors (T, Dx) along a record."""

    simulation: Array | None
    k_step: Array
    one_step: Array

    @classmethod
    def of(cls, model: Estimate, record: Record, known: Record) -> "Errors":
        """Only the outputs of `known` may set initial states or shape a model of the noise."""
        simulation = None
        if model.predictor is None or model.stability == "stable":
            simulation = record.x - free_run(model.plant, known).outputs
        if (predictor := model.predictor) is not None:
            starts = free_run(predictor, replace(record.for_predictor(), x=known.x)).starts
            one_step = innovations(predictor, record, starts)[0]
        else:
            assert simulation is not None
            predictor = noise_predictor(np.where(np.isnan(known.x), np.nan, simulation), record)
            one_step = shocks(predictor, simulation, record)
            if model.stability != "stable":  # Its free run has strayed, so the errors' predictor needs a past.
                one_step[record.age < min(predictor.order // len(predictor.C), np.median(record.age))] = np.nan
        # What a prediction from k steps back misses is the sum of the k innovations since, through the noise model.
        weights = colouring(predictor).markov(HORIZON)
        k_step, known_steps = one_step.copy(), np.nan_to_num(one_step)
        for lag in range(1, min(HORIZON, len(record))):
            k_step[lag:] += known_steps[:-lag] @ weights[lag].T * (record.age[lag:, None] >= lag)
        return cls(simulation if model.stability == "stable" else None, k_step, one_step)

    def scores(self, x: Array, outputs: Scales) -> Scores:
        """The fits where x is not NaN."""
        scored = ~np.isnan(x)
        spread = mean_square(x - np.nansum(x, axis=0) / np.maximum(scored.sum(axis=0), 1))

        def fits(error: Array) -> tuple[float | None, ...]:
            shares = np.full(len(outputs.kept), np.nan)
            shares[outputs.kept] = mean_square(np.where(scored, error, np.nan)) / np.where(
                spread > 1e-20, spread, np.nan
            )
            return tuple(float(100 * (1 - np.sqrt(share))) if np.isfinite(share) else None for share in shares)

        simulation = None if self.simulation is None else fits(self.simulation)
        return Scores(int(scored.any(axis=1).sum()), simulation, fits(self.k_step), fits(self.one_step))

    @property
    def longest(self) -> Array:
        """The errors over the longest horizon that means anything for the model."""
        return self.k_step if self.simulation is None else self.simulation


def validate(problem: Problem, model: Estimate) -> Validation:
    """Score the model on the record, and the same kind of model, fitted to the early rows, on the late ones."""
    record, outputs = problem.record.delayed(model.delay, model.rest), problem.outputs
    split = 3 * len(record) // 4
    errors = Errors.of(model, record, record)
    own = model.trial.innovations if model.trial and model.method == "prediction_error" else errors.one_step
    training, residuals = errors.scores(record.x, outputs), examine(own, record)
    shown, held_out = errors.longest, None
    del errors, own  # each is as large as the record
    early = problem.record.where(problem.record.rows < record.rows[split])
    hidden = ((np.arange(len(record)) >= split) & (record.age >= START_ROWS))[:, None]
    rows, needed = row_budget(early, model.plant.order, 0 if model.rest else int(model.delay.max()))
    if rows >= needed and np.sum(hidden & ~np.isnan(record.x).all(axis=1, keepdims=True)) >= _FEWEST_HELD_OUT:
        earlier = repeat(model, early, problem)
        errors = Errors.of(earlier, record, replace(record, x=np.where(hidden, np.nan, record.x)))
        held_out = errors.scores(np.where(hidden, record.x, np.nan), outputs)
        shown[split:] = errors.longest[split:]
    comparison = compare(record, shown, outputs, model.stability, None if held_out is None else int(record.rows[split]))
    return Validation(held_out, training, HORIZON, comparison, _widened(residuals, outputs, problem.inputs))


def compare(record: Record, errors: Array, outputs: Scales, stability: Stability, held_out: int | None) -> Comparison:
    """The record and the model's curve at a few hundred rows."""
    points = np.unique(np.linspace(0, len(record) - 1, _PLOT_POINTS).round().astype(np.int64))
    return Comparison(
        "simulation" if stability == "stable" else "k_step",
        tuple(record.rows[points].tolist()),
        outputs.restore(record.x[points]),
        outputs.restore(record.x[points] - errors[points]),
        held_out,
    )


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
