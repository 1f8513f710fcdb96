"""A plant under a disturbance that drifts: a random walk, a ramp or a slow wave.

A model in which the plant and the noise share their poles needs a slow one for the drift, and whatever the inputs seem
to add to that mode by chance is multiplied in the static gain. Here the noise has poles of its own, one of them at 1:

    x = G(q) u + e / L(q),    so that    L(q) x = G(q) L(q) u + e

G is fitted to the filtered record by simulation error, and L to what G leaves, in turn (Clarke's generalised least
squares). A slow mode then enters G only if the inputs drive it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.fft import dct
from scipy.linalg import schur
from scipy.signal import lfilter

from infoloop.arrays import Array
from infoloop.batch.fit.polish import Trial
from infoloop.batch.fit.prediction_error import NOISE_FLOOR, Predictor, plant_of
from infoloop.batch.fit.record import Record
from infoloop.batch.fit.residuals import examine, failures
from infoloop.batch.fit.running import free_run
from infoloop.batch.fit.sizes import SEARCH_ROWS, horizon
from infoloop.batch.fit.stability import classify, slow_radius, stabilised
from infoloop.batch.fit.subspace import Moments, Realisation, extended
from infoloop.batch.fit.uncertainty import Spread
from infoloop.systems.state_space import StateSpace

_MOST_LAGS, _ROWS_PER_LAG = 24, 20
# In half cycles to a record: the band of a drift, and the band that it is compared with.
_SLOW, _FASTER = slice(1, 9), slice(16, 64)
_TOWERS = 5
_ROUNDING = 1e-10
# In standard errors.
_CLEAR = 4


def under_drift(predictor: Predictor, orders: Sequence[int], feedback: bool) -> "Drifting | None":
    """The model of a linear plant that settles, beside a drift; None unless that is what the record shows."""
    record, guess = predictor.record, stabilised(predictor.plant)
    rows, outputs = record.x.shape
    chosen, left_over = len(orders) > 1, _drifts(guess, record)
    if (chosen and not predictor.adequate) or not (left_over or guess.spectral_radius() >= slow_radius(rows)):
        return None
    model = Drifting.search(guess, record, orders)
    slow, spare = model.plant.spectral_radius() >= slow_radius(rows), predictor.order - model.plant.order
    if not left_over:
        # The predictor's slow modes follow the record: by their initial state alone, or because the inputs drive them.
        wanted = spare > 0 and not _contradicts(predictor, model.plant)
    else:
        # A drift costs the predictor about one state for each output, unless it can share a slow one with the plant.
        wanted = not chosen or ((slow or spare > 0) and spare <= outputs + 1)
    if not (wanted and _drifts(model.plant, record) and model.adequate(feedback)):
        return None
    if slow:
        radii = Spread.of(model.trial, np.random.default_rng(0), draws=40).errors(StateSpace.spectral_radius)
        return model if classify(model.plant, float(radii.std()), rows) == "stable" else None
    return model


@dataclass(frozen=True)
class Drifting:
    """A plant on a record, with the filter L that suits its errors."""

    plant: StateSpace
    record: Record

    @classmethod
    def search(cls, guess: StateSpace, record: Record, orders: Sequence[int]) -> "Drifting":
        """The best of these orders by Schwarz's criterion. Only the first filter comes from `guess`."""
        filtered = cls(guess, record).filtered
        moments = Moments.of(filtered, 2 * horizon(filtered, orders[0], quick=True))
        realisation = Realisation.of(moments, record.direct, "n4sid")
        tried: list[Drifting] = []
        for order in orders:
            starts = [realisation.plant(min(order, realisation.largest)), *(each.plant for each in tried[-1:])]
            trials = (_trial(extended(start, order), filtered).polished(4, 1e-3) for start in starts)
            trial = min(trials, key=lambda trial: trial.cost).polished(15, 0.2 / len(record))
            tried.append(cls(trial.model.system(), record))
            best = min(tried, key=lambda each: each.criterion)
            if best.plant.order < orders[max(len(tried) - 2, 0)]:
                break
        return best.refined().refined()

    def refined(self) -> "Drifting":
        """Fit the plant again, through its own filter."""
        return replace(self, plant=self.trial.polished(5, 0.05 / len(self.record)).model.system())

    def adequate(self, feedback: bool) -> bool:
        """Whether the inputs explain nothing more. Under feedback the fit is unbiased only if L whitens, too."""
        errors = self.filtered.x - self.trial.model.simulate(self.filtered) if feedback else self.shocks
        coloured, explained = failures(examine(errors, self.filtered))
        return not (explained.any() or (feedback and coloured.any()))

    @cached_property
    def trial(self) -> Trial:
        """The plant on the filtered record."""
        return _trial(self.plant, self.filtered)

    @cached_property
    def errors(self) -> Array:
        """The errors (T, Dx) of a simulation whose slow modes start at rest, lest their decay pass for the drift."""
        plant, record = self.plant, self.record
        left = record.x - np.vstack([plant.simulate(record.u[segment]) for segment in record.segments])
        form, basis, fast = schur(plant.A, sort=lambda re, im: np.hypot(re, im) < slow_radius(len(record)))
        transient = StateSpace.linear(form[:fast, :fast], 0 * plant.B[:fast], plant.C @ basis[:, :fast])
        return left - free_run(transient, replace(record, x=left), refit_offset=True).outputs

    @cached_property
    def filtered(self) -> Record:
        """The record through L, less the rows that L needs to start. A missing output's error is interpolated."""
        record, grams = self.record, self._steps[1]
        # One filter must serve all the outputs, or it would not commute with G.
        pooled = (grams * np.linalg.inv(grams)[:, :1, :1]).sum(axis=0)
        taps = np.convolve(np.linalg.inv(pooled)[0], [1.0, -1.0])
        run = free_run(self.plant, record, refit_offset=True).outputs
        x = run + replace(record, x=record.x - run).filled
        u, x = (lfilter(taps / taps[0], 1.0, table, axis=0) for table in (record.u, x))
        return replace(record, u=u, x=np.where(np.isnan(record.x), np.nan, x)).where(record.age >= len(taps) - 1)

    @cached_property
    def _steps(self) -> tuple[Array, Array]:
        """The changes in each output's error at each lag (Dx, rows, lags), thinned if long, and their covariance."""
        record = self.record
        lags = min(_MOST_LAGS, len(record) // len(record.segments) // _ROWS_PER_LAG)
        rows = np.flatnonzero(record.age > lags)[:: -(-len(record) // SEARCH_ROWS)]
        changes = np.diff(replace(record, x=self.errors).filled, axis=0, prepend=0.0)
        steps = changes.T[:, rows[:, None] - np.arange(lags + 1)]
        steps -= steps.mean(axis=1, keepdims=True)
        grams = steps.mT @ steps / len(rows)
        return steps, grams + (1e-10 * grams[:, :1, :1] + NOISE_FLOOR) * np.eye(lags + 1)

    @cached_property
    def shocks(self) -> Array:
        """The one-step errors on the filtered record's rows, each output through a filter of its own."""
        steps, grams = self._steps
        taps = np.linalg.inv(grams)[:, :, :1]
        return (steps @ (taps / taps[:, :1]))[:, :, 0].T

    @cached_property
    def criterion(self) -> float:
        """Schwarz's criterion. Lower is better."""
        rows, outputs = self.shocks.shape
        covariance = self.shocks.T @ self.shocks / rows
        cost = np.linalg.slogdet(covariance + np.diag(1e-9 * covariance.diagonal() + NOISE_FLOOR))[1]
        return float(rows * cost + np.log(rows) * self.plant.order * (self.record.u.shape[1] + outputs + 1))


def _trial(plant: StateSpace, filtered: Record) -> Trial:
    return Trial.start(plant, filtered, correlated=True, floor=NOISE_FLOOR)


def _drifts(plant: StateSpace, record: Record) -> bool:
    """Whether, in what a plant leaves of some output, the slowest waves tower over faster ones in power."""
    errors = record.x - free_run(plant, record, refit_offset=True).outputs
    power = dct(np.nan_to_num(errors), axis=0, norm="ortho") ** 2 + _ROUNDING
    return len(power) > _FASTER.stop and bool((power[_SLOW].mean(0) > _TOWERS * power[_FASTER].mean(0)).any())


def _contradicts(predictor: Predictor, plant: StateSpace) -> bool:
    """Whether a quarter of the record after a step, the predictor's response is clearly not the plant's."""

    def response(system: StateSpace) -> Array:
        return system.markov(len(predictor.record) // 4).sum(axis=0)

    errors = Spread.of(predictor.trial, np.random.default_rng(0), draws=40).mapped(plant_of).errors(response)
    return bool((np.abs(response(plant) - response(predictor.plant)) > _CLEAR * errors.std(axis=0)).any())
