"""The second moments of successive outputs, about each environment's own mean."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from infoloop.arrays import Array
from infoloop.batch.regression import Factor, Lags


@dataclass(frozen=True)
class Windows:
    """For each environment, a root `R' R` of the scatter of `[x_{t-1}, ..., x_{t-lags}, x_t]`."""

    roots: Array
    """(environments, width, width)."""
    rows: Array
    lags: int

    @classmethod
    def of(cls, outputs: Sequence[Array], lags: int) -> "Windows":
        """Take every window that has no missing value."""
        width = (lags + 1) * outputs[0].shape[1]
        roots, rows = np.zeros((len(outputs), width, width)), np.zeros(len(outputs))
        for index, x in enumerate(outputs):
            table = Lags(x, x[:, :0], lags, 0)
            if len(table.rows):
                roots[index], rows[index] = Factor.of(table.tables, width).triangle[1:, 1:], len(table.rows)
        return cls(roots, rows, lags)

    @property
    def n_outputs(self) -> int:
        return self.roots.shape[1] // (self.lags + 1)

    def at(self, *lags: int) -> Array:
        """The map, (width, len(lags) * outputs), that picks the outputs at these lags out of a window."""
        blocks = np.split(np.eye(self.roots.shape[1]), self.lags + 1, axis=1)
        return np.hstack([blocks[lag - 1] for lag in lags])

    def pooled(self, floor: float, weights: Array | None = None) -> Array:
        """A root of the covariance over all environments, as if white noise of variance `floor` were added."""
        share = np.ones(len(self.rows)) if weights is None else weights / weights.mean()
        roots = self.roots * np.sqrt(share / self.rows.sum())[:, None, None]
        return triangle(np.vstack([*roots, np.sqrt(floor) * np.eye(roots.shape[1])]))

    def covariances(self, signals: Array) -> Array:
        """Each environment's covariance of `window @ signals`."""
        roots = self.roots @ signals
        return roots.mT @ roots / np.maximum(self.rows, 1)[:, None, None]


def triangle(table: Array) -> Array:
    """The upper triangle R with `R' R = table' table`."""
    return np.asarray(np.linalg.qr(table, mode="r"))


def regress(root: Array, regressors: Array, targets: Array) -> tuple[Array, Array]:
    """Regress one map of a window on another: the coefficients (targets, regressors), and the map of the residuals."""
    size = regressors.shape[1]
    joint = triangle(root @ np.hstack([regressors, targets]))
    coefficients = solve_triangular(joint[:size, :size], joint[:size, size:])
    return coefficients.T, targets - regressors @ coefficients
