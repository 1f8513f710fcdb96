"""Models from which to climb the likelihood, which has local maxima."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.special import chdtri

from infoloop.arrays import Array
from infoloop.batch.lti_ica.diagonalise import diagonalise
from infoloop.batch.lti_ica.direct import ROUNDING
from infoloop.batch.lti_ica.model import Model
from infoloop.batch.lti_ica.records import Records
from infoloop.batch.lti_ica.windows import Windows, regress
from infoloop.batch.regression import Lags
from infoloop.notices import DataError


@dataclass(frozen=True)
class Moments:
    """What regressions on windows of a past and a future, each `horizon` rows long, tell about the system."""

    windows: Windows
    floor: float
    rank: int
    """The number of directions in which the outputs cannot be predicted exactly."""

    @classmethod
    def of(cls, records: Records, order: int | None) -> "Moments":
        """Take the longest windows that the data can fill. Raises `DataError` if they are too short for `order`."""
        n_outputs = records.n_outputs
        shortest = -(-(order or 1) // n_outputs)
        for horizon in range(max(shortest + 1, int(np.clip(40 // n_outputs, 3, 12))), shortest - 1, -1):
            rows = np.array([len(Lags(x, x[:, :0], 2 * horizon - 1, 0).rows) for x in records.outputs])
            plenty = rows.sum() >= max(20 * horizon * n_outputs, records.rows.sum() / 4)
            if plenty and rows.min() > 3 * n_outputs:
                break
        if rows.sum() < 6 * horizon * n_outputs or rows.min() <= n_outputs:
            raise DataError(
                "too_few_samples",
                f"too few runs of {2 * horizon} complete rows for a model of this size: record for longer",
            )
        windows = Windows.of(records.outputs, 2 * horizon - 1)
        deviations = np.linalg.svd(windows.pooled(ROUNDING**4)[-n_outputs:, -n_outputs:], compute_uv=False)
        rank = int(np.sum(deviations > ROUNDING))
        if rank < (needed := records.n_inputs or 1):
            raise DataError(
                "rank_deficient",
                f"the outputs vary at random in only {rank} directions, so they cannot show {needed} inputs: "
                "lower n_inputs, or add a sensor that is not a combination of the others",
            )
        weakest = deviations[(records.n_inputs or rank) - 1]
        return cls(windows, float(np.clip(1e-6 * weakest**2, ROUNDING**2, 1e-8)), rank)

    @property
    def horizon(self) -> int:
        return (self.windows.lags + 1) // 2

    @property
    def max_order(self) -> int:
        return self.horizon * self.windows.n_outputs

    @cached_property
    def root(self) -> Array:
        return self.windows.pooled(self.floor)

    @cached_property
    def prefilter(self) -> Array:
        """The coefficients, (lags + 1, outputs, outputs), of a short filter that whitens the pooled outputs."""
        windows, size = self.windows, self.windows.n_outputs
        rows, choices = windows.rows.sum(), np.arange(1, windows.lags + 1)
        left = [np.linalg.svd(self.root[size * lags :, -size:], compute_uv=False) for lags in choices]
        lags = choices[np.argmin(2 * rows * np.log(left).sum(axis=1) + np.log(rows) * size**2 * choices)]
        _, residuals = regress(self.root, windows.at(*range(1, lags + 1)), windows.at(0))
        white = self._whitened(residuals)
        return np.array([white.T @ windows.at(lag) for lag in range(lags + 1)])

    @cached_property
    def varying(self) -> int:
        """The number of directions in which the prediction errors' variance differs between environments."""
        _, errors = regress(self.root, self.windows.at(*range(1, self.windows.lags + 1)), self.windows.at(0))
        covariances, rows = self.windows.covariances(self._whitened(errors)), self.windows.rows
        change = covariances - np.tensordot(rows / rows.sum(), covariances, 1)
        spread = np.linalg.eigvalsh(np.tensordot(rows, change @ change, 1))
        return int(np.sum(spread > 2 * chdtri(len(rows) * len(spread), 1e-3)))

    @cached_property
    def visible_order(self) -> int:
        """The number of significant canonical correlations between past and future."""
        correlations, _ = self._canonical(self._past(0), self._future)
        rows, size = self.windows.rows.sum(), len(correlations)
        unexplained = -rows * np.cumsum(np.log(np.maximum(1 - correlations[::-1] ** 2, 1e-16)))[::-1]
        costs = np.append(unexplained, 0) - np.log(rows) * (size - np.arange(size + 1)) ** 2
        return int(np.argmin(costs))

    @cached_property
    def poles(self) -> NDArray[np.complex128]:
        """A first estimate of the poles."""
        weights = self._canonical(self._past(0), self._future)[1][:, : max(self.visible_order, 1)]
        return np.linalg.eigvals(regress(self.root, self._past(0) @ weights, self._past(1) @ weights)[0]) + 0j

    def starts(self, order: int, n_inputs: int) -> Iterator[Model]:
        """Subspace estimates: from the state as last measured, best in low noise, and from the predicted state."""
        size = self.windows.n_outputs
        present = self.windows.at(self.horizon - 1)
        if order >= size:
            weights = np.eye(self.max_order, size)
            if order > size:
                _, older = regress(self.root, self._past(0)[:, :size], self._past(0)[:, size:])
                extra = self._canonical(older, self._future)[1][:, : order - size]
                weights = np.hstack([weights, self._past(0).T @ older @ extra])
            A, shocks = regress(self.root, self._past(0) @ weights, self._past(1) @ weights)
            yield self._separated(A, np.eye(size, order), shocks[:, :size], shocks, n_inputs)
        weights = self._canonical(self._past(0), self._future)[1][:, :order]
        A, shocks = regress(self.root, self._past(0) @ weights, self._past(1) @ weights)
        C, errors = regress(self.root, self._past(0) @ weights, present)
        # A control moves the state by B u, the output by C B u, and the next predicted state by A B u.
        moves = np.hstack([errors, shocks]) @ np.linalg.pinv(np.vstack([C, A])).T
        yield self._separated(A, C, errors, moves, n_inputs)

    def _separated(self, A: Array, C: Array, errors: Array, moves: Array, n_inputs: int) -> Model:
        """Find controls among the prediction errors, and B from how the state moves with them."""
        _, deviations, directions = np.linalg.svd(self.root @ errors, full_matrices=False)
        signals = errors @ (directions[:n_inputs].T / deviations[:n_inputs])
        covariances = self.windows.covariances(signals) + 1e-9 * np.eye(n_inputs)
        demixing, covariances = diagonalise(covariances, self.windows.rows)
        B, _ = regress(self.root, signals @ demixing.T, moves)
        # The sensor noise is at most the part of an error that the other outputs' errors leave unexplained.
        sensor_noise = 0.3 / np.sum((directions / deviations[:, None]) ** 2, axis=0)
        variances = np.maximum(np.einsum("eii->ei", covariances), 1e-6)
        return Model(A, B, C, variances, sensor_noise, np.zeros((len(A), 0)), self.floor)

    def _past(self, shift: int) -> Array:
        return self.windows.at(*range(self.horizon - shift, 2 * self.horizon - shift))

    @property
    def _future(self) -> Array:
        return self.windows.at(*range(self.horizon))

    def _whitened(self, signals: Array) -> Array:
        return signals @ np.linalg.inv(np.linalg.qr(self.root @ signals, mode="r"))

    def _canonical(self, past: Array, future: Array) -> tuple[Array, Array]:
        """The canonical correlations, and the weights on `past` of the variates of unit variance."""
        basis, triangle = np.linalg.qr(self.root @ past)
        left, correlations, _ = np.linalg.svd(basis.T @ np.linalg.qr(self.root @ future)[0])
        return correlations, linalg.solve_triangular(triangle, left)


def remixed(model: Model, rng: np.random.Generator) -> Model:
    """The same dynamics, with the controls mixed at random."""
    level = model.variances.mean(axis=0)
    rotation = np.linalg.qr(rng.standard_normal((model.n_inputs, model.n_inputs)))[0]
    return replace(model, B=model.B * np.sqrt(level) @ rotation, variances=model.variances / level @ rotation**2)
