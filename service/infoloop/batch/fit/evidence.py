"""How well a model follows a record: simulated, a few steps ahead, and one step ahead."""

from dataclasses import dataclass, replace

import numpy as np

from infoloop.arrays import Array
from infoloop.batch.fit.record import Record, Scales
from infoloop.batch.fit.residuals import examine
from infoloop.batch.fit.result import Comparison, Scores, Validation
from infoloop.batch.fit.running import free_run, innovations, mean_square
from infoloop.batch.fit.search import Estimate
from infoloop.batch.fit.sizes import SEARCH_ROWS
from infoloop.batch.regression import Lags
from infoloop.systems.state_space import StateSpace, from_arx

HORIZON = 10
_PLOT_POINTS = 600
# A segment that begins among the held-out rows lends this many to its initial state, and they are not scored.
_START_ROWS = 20


@dataclass(frozen=True)
class _Errors:
    """A model's errors (T, Dx) along a record."""

    simulation: Array | None
    k_step: Array
    one_step: Array


def validate(record: Record, final: Estimate, early: Estimate | None, split: int, outputs: Scales) -> Validation:
    """Score the `final` model on the record, and the `early` one on the rows from `split`, which it did not see."""
    errors = _errors(final, record, record)
    training, residuals = _scores(errors, record.x, outputs), examine(errors.one_step, record)
    shown = errors.k_step if errors.simulation is None else errors.simulation
    kind, held_out = errors.simulation is None, None
    if early is not None:
        hidden = (np.arange(len(record)) >= split) & (record.age >= _START_ROWS)
        errors = _errors(early, record, replace(record, x=np.where(hidden[:, None], np.nan, record.x)))
        held_out = _scores(errors, np.where(hidden[:, None], record.x, np.nan), outputs)
        shown[split:] = (errors.k_step if kind or errors.simulation is None else errors.simulation)[split:]
    points = np.unique(np.linspace(0, len(record) - 1, _PLOT_POINTS).round().astype(np.int64))
    comparison = Comparison(
        "k_step" if kind else "simulation",
        tuple(record.rows[points].tolist()),
        outputs.restore(record.x[points]),
        outputs.restore(record.x[points] - shown[points]),
        None if early is None else int(record.rows[split]),
    )
    return Validation(held_out, training, HORIZON, comparison, residuals)


def _errors(model: Estimate, record: Record, known: Record) -> _Errors:
    """Only the outputs of `known` may set initial states or shape a model of the noise."""
    simulation = record.x - free_run(model.plant, known).outputs if model.stability == "stable" else None
    if model.predictor is not None:
        predictor = model.predictor.trial.model.system()
        starts = free_run(predictor, known.for_predictor(record.filled)).starts
        one_step = innovations(predictor, record, starts)[0]
    else:
        assert simulation is not None
        predictor = _noise_predictor(replace(known, x=np.where(np.isnan(known.x), np.nan, simulation)))
        noise = replace(record, u=record.u[:, :0], x=simulation)
        one_step = innovations(predictor, noise, np.zeros((len(record.segments), predictor.order)))[0]
    # What a prediction from k steps back misses is the sum of the k innovations since, through the noise model.
    gain = predictor.B[:, -len(predictor.C) :]
    weights = StateSpace.linear(predictor.A + gain @ predictor.C, gain, predictor.C).markov(HORIZON)
    k_step, shocks = one_step.copy(), np.nan_to_num(one_step)
    for lag in range(1, min(HORIZON, len(record))):
        k_step[lag:] += shocks[:-lag] @ weights[lag].T * (record.age[lag:, None] >= lag)
    return _Errors(simulation, k_step, one_step)


def _noise_predictor(noise: Record) -> StateSpace:
    """An autoregression of the simulation errors, as a predictor."""
    outputs = noise.x.shape[1]
    x = np.insert(noise.x, noise.bounds[1:-1], np.nan, axis=0)[:SEARCH_ROWS]
    for order in (12, 3, 1):
        lags = Lags(x, x[:, :0].copy(), order, 0)
        if lags.width < 200 and len(lags.rows) > 4 * lags.width:
            factor = lags.factor()
            order = int(
                np.argmin(factor.costs(np.searchsorted(lags.lag[factor.columns], np.arange(order + 1), "right"), "aic"))
            )
            F = lags.model(factor.select(lags.columns(order, 0)).solve(lags.width)).F[: max(order, 1)]
            return from_arx(F[:0], F)
    return from_arx(np.zeros((0, outputs, outputs)), np.zeros((1, outputs, outputs)))


def _scores(errors: _Errors, x: Array, outputs: Scales) -> Scores:
    scored = ~np.isnan(x)
    spread = mean_square(x - np.nansum(x, axis=0) / np.maximum(scored.sum(axis=0), 1))

    def fits(error: Array) -> tuple[float | None, ...]:
        left = iter(zip(mean_square(np.where(scored, error, np.nan)), spread, strict=True))
        pairs = (next(left) if kept else (0.0, 0.0) for kept in outputs.kept)
        return tuple(float(100 * (1 - np.sqrt(part / whole))) if whole > 1e-20 else None for part, whole in pairs)

    simulation = None if errors.simulation is None else fits(errors.simulation)
    return Scores(int(scored.any(axis=1).sum()), simulation, fits(errors.k_step), fits(errors.one_step))
