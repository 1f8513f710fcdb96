"""The least-squares dynamics, and the white innovations that they leave."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack, solve_triangular

from infoloop.arrays import Array, Indices
from infoloop.batch.isa.grouping import Groups
from infoloop.batch.isa.marginals import Singles
from infoloop.batch.regression import Arx, Factor, Lags, choose_orders, chunks
from infoloop.batch.series import too_few_rows
from infoloop.notices import DataError

MAX_ORDER = 100
MAX_REGRESSORS = 4096
MIN_ROWS = 100

_FIRST_SEARCH = 160  # regressors in the first search for the orders
# Relative to its channels, a direction below the first is always rounding, and one above the second never.
_DEPENDENT = 1e-5, 2e-2
# An innovation this much weaker than its own channel is rounding too: the first, or the second if all come near it.
_PREDICTED = 1e-10, 1e-12
_FAINT = 0.03


@dataclass(frozen=True)
class Separation:
    """Sources `y = demixing z - correction q`, from white innovations z (d,) and orthonormal regressors q (m,).

    The correction (d, m) is how far the dynamics are from least squares.
    """

    demixing: Array
    correction: Array

    def transformed(self, matrix: Array) -> "Separation":
        return Separation(matrix @ self.demixing, matrix @ self.correction)

    def whitened(self, groups: Groups) -> "Separation":
        """The nearest separation in which each group has unit covariance."""
        covariance = self.demixing @ self.demixing.T + self.correction @ self.correction.T
        whitener = np.zeros_like(covariance)
        for group in groups:
            variances, axes = np.linalg.eigh(covariance[np.ix_(group, group)])
            whitener[np.ix_(group, group)] = axes / np.sqrt(variances) @ axes.T
        return self.transformed(whitener)


class Innovations:
    """What the least-squares model fails to predict, whitened and reduced to its `rank`.

    Each channel is standardised first, so that nothing depends on units. The innovations are `faint` when the past
    predicts nearly all of every output: the plant amplifies its noise greatly, or there is no noise but rounding.
    """

    def __init__(self, lags: Lags, factor: Factor) -> None:
        self.lags, self.rows = lags, lags.rows
        self.faint = bool(factor.unexplained.max() < _FAINT)
        floor = _PREDICTED[0]
        if 0 < factor.unexplained.max() < 100 * floor:
            # Each lag then adds as little to the others as the noise adds to the outputs, and is needed all the same.
            floor = _PREDICTED[1]
            factor = factor.select(np.arange(lags.width), floor / 10)
        size = len(factor.columns)
        self.unused = np.setdiff1d(np.arange(lags.width), factor.columns)
        triangle = factor.triangle / np.sqrt(factor.samples)
        self._columns, self._regressor_root = factor.columns, triangle[:size, :size]
        self._coefficients = factor.solve(lags.width)
        self.mean = lags.centre[0] + triangle[0, size:] / triangle[0, 0]
        spread = np.linalg.norm(triangle[size:, size:], axis=0)
        self.live = factor.unexplained > floor
        # Channels that only just clear the floor, beside others that do not, are as spoilt as those.
        if not self.live.any() or (factor.unexplained.max() < 10 * floor and spread[~self.live].any()):
            raise DataError(
                "rank_deficient",
                "the past predicts the outputs to twelve digits, so the driving noise is lost in rounding: either the "
                "plant amplifies it over 1e12 times, or these are pure waveforms, which need ar_order 0",
            )
        self.weights = np.divide(1, spread, out=np.zeros_like(spread), where=self.live)
        _, strengths, axes = np.linalg.svd(triangle[size:, size:] * self.weights)
        axes *= np.sign(np.take_along_axis(axes, np.abs(axes).argmax(1)[:, None], axis=1))
        rounding = np.linalg.norm(axes * self.weights * _resolution(lags.x), axis=1) / np.sqrt(12)
        kept = strengths > np.clip(1.5 * rounding, *_DEPENDENT)
        self.rank = int(kept.sum())
        self.dependent = self.live & (np.linalg.norm(axes[~kept], axis=0) > 0.01)
        self.whitener = axes[kept] / strengths[kept, None] * self.weights
        self.colourer = axes[kept].T * strengths[kept] * (spread * self.live)[:, None]

    @cached_property
    def white(self) -> Singles:
        """The white innovations z (rank, len(rows))."""
        weights = np.hstack([-self.whitener @ self._coefficients.T, self.whitener])
        z = np.empty((self.rank, len(self.rows)), np.float32)
        for part in chunks(len(self.rows)):
            z[:, part] = weights @ self.lags.table(self.rows[part]).T
        return z

    @cached_property
    def _precision(self) -> type[np.floating]:
        """Single precision is twice as fast, and enough for corrections if the regressors are well conditioned."""
        norms = np.linalg.norm(self._regressor_root, axis=0)
        moderate = np.abs(np.log10([*norms, *self.weights[self.live]])).max() < 12 and not len(self.unused)
        return np.float32 if moderate and lapack.dtrcon(self._regressor_root / norms)[0] > 1e-4 else np.float64

    def separation(self, demixing: Array) -> Separation:
        """A separation that keeps the least-squares dynamics."""
        return Separation(demixing, np.zeros((self.rank, len(self._columns))))

    def sources(self, separation: Separation, places: Indices, out: Array | Singles) -> None:
        """Write the sources at the times `rows[places]` into `out` (d, len(places))."""
        shift, corrected = self._shift(separation).astype(self._precision), separation.correction.any()
        demixing = separation.demixing.astype(np.float32)
        for part in chunks(len(places)):
            y = demixing @ self.white.take(places[part], axis=1)
            if corrected:
                y -= shift @ self._regressors(places[part]).T
            out[:, part] = y

    def correlations(self, values: Array, places: Indices) -> Array:
        """The mean products (d, m) of values (d, len(places)) with the regressors q. The constant, q_0, gets zero."""
        if len(self._columns) == 1:
            return np.zeros((len(values), 1))
        total = np.zeros((len(values), self.lags.width))
        for part in chunks(len(places)):
            total += values[:, part].astype(self._precision) @ self._regressors(places[part])
        products = solve_triangular(self._regressor_root, total[:, self._columns].T, trans="T").T
        products[:, 0] = 0
        return products / len(places)

    def model(self, separation: Separation) -> Arx:
        """The dynamics of the observed channels."""
        shift = self.colourer @ np.linalg.solve(separation.demixing, self._shift(separation))
        return self.lags.model(self._coefficients + shift.T)

    def _regressors(self, places: Indices) -> Array:
        return self.lags.table(self.rows[places], self._precision)[:, : self.lags.width]

    def _shift(self, separation: Separation) -> Array:
        """The correction, as coefficients (d, width) of the table's regressors."""
        shift = np.zeros((self.rank, self.lags.width))
        shift[:, self._columns] = solve_triangular(self._regressor_root, separation.correction.T).T
        return shift


def _resolution(x: Array) -> Array:
    """The smallest difference between two values of each channel: its last digit, or the step of its converter."""
    steps = np.diff(np.sort(x[:: len(x) // 2048 + 1], axis=0), axis=0)
    return np.nan_to_num(np.min(steps, axis=0, where=steps > 0, initial=np.inf), posinf=0)


def fit_innovations(x: Array, u: Array, ar_order: int | None, input_order: int | None) -> Innovations:
    """Fit the dynamics by least squares. An order left out is chosen by BIC.

    The search starts small, and doubles an order for as long as the choice comes near its end and the rows allow.
    """
    lags = Lags(x, u, ar_order or 0, input_order or 0)
    if lags.width > MAX_REGRESSORS:
        raise DataError("too_large", f"these orders give {lags.width} regressors; the limit is {MAX_REGRESSORS}")
    needed = max(MIN_ROWS, 10 * x.shape[1], 2 * lags.width)
    if len(lags.rows) < needed:
        raise too_few_rows(len(lags.rows), needed, f"separating {x.shape[1]} channels at these orders")

    def affordable(orders: Indices) -> bool:
        lags = Lags(x, u, *orders.tolist())
        return lags.width <= MAX_REGRESSORS and len(lags.rows) >= max(needed, 4 * lags.width)

    growing = free = np.array([ar_order is None, input_order is None and u.shape[1] > 0])
    orders = reach = np.array([lags.ar_order, lags.input_order])
    first = int(np.clip(_FIRST_SEARCH // (x.shape[1] + u.shape[1]), 2, 20))
    while growing.any():
        wanted = np.where(growing, np.clip(2 * reach, first, MAX_ORDER), reach)
        while (wanted > reach).any() and not affordable(wanted):
            wanted = np.maximum(3 * wanted // 4, reach)
        if (wanted == reach).all():
            break
        reach, wide = wanted, Lags(x, u, *wanted.tolist())
        orders = np.array(choose_orders(wide, wide.factor(), "bic", ar_order=ar_order, input_order=input_order))
        growing = free & (orders > 0.8 * reach)
    lags = Lags(x, u, *orders.tolist())
    return Innovations(lags, lags.factor())


def residuals(model: Arx, x: Array, u: Array, rows: Indices) -> Array:
    """The model's one-step errors (len(rows), Dx) at these times; NaN where a value that it needs is not there."""
    errors = x[rows] - model.offset
    for series, matrices in ((x, model.F), (u, model.B)):
        for lag, matrix in enumerate(matrices, 1):
            errors -= series.take(rows - lag, axis=0, mode="clip") @ matrix.T
    errors[rows < max(len(model.F), len(model.B))] = np.nan
    return errors
