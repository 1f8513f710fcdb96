"""Levenberg-Marquardt (Marquardt, 1963): `(H + damping diag(H)) step = -gradient`.

H is the Gauss-Newton matrix of a sum of squares, or the Fisher information of a likelihood.
"""

from collections.abc import Callable
from typing import Protocol, Self, TypeVar

import numpy as np
from scipy.linalg import lapack

from infoloop.arrays import Array
from infoloop.notices import DataError

LEAST_DAMPING = 1e-13


class Point(Protocol):
    """A value of the parameters."""

    @property
    def cost(self) -> float: ...

    @property
    def derivatives(self) -> tuple[Array, Array]:
        """The gradient and H."""

    def moved(self, step: Array) -> Self: ...


_Point = TypeVar("_Point", bound=Point)


def minimise(
    point: _Point,
    steps: int,
    tolerance: float,
    *,
    patience: int = 1,
    damping: float = 1e-4,
    rival: float = np.inf,
    allowed: Callable[[_Point, _Point], bool] = lambda before, after: True,
) -> tuple[_Point, float]:
    """Descend until the last `patience` steps gain less than `tolerance`, or the cost `rival` is out of reach.

    Returns the lowest point, and what those last steps gained: 0 where no step leads down.
    """
    costs, gain = [point.cost], np.inf
    for _ in range(steps if np.isfinite(point.cost) else 0):
        gradient, information = point.derivatives
        while damping < 1e6 and np.isfinite(gradient @ information.diagonal()):
            step = -solve(information, gradient, damping)
            trial = point.moved(step)
            if trial.cost < point.cost and allowed(point, trial):
                break
            if abs(gradient @ step) < tolerance / 100:
                return point, 0.0
            damping *= 5
        else:
            return point, 0.0
        point, damping = trial, max(damping / 8, LEAST_DAMPING)
        costs.append(point.cost)
        if len(costs) > patience:
            gain = costs[-1 - patience] - point.cost
            if gain < tolerance or point.cost - 10 * gain > rival:
                break
    return point, gain


def solve(information: Array, right_side: Array, damping: float = LEAST_DAMPING) -> Array:
    """Solve with `damping` times the diagonal added, or more if rounding has left the matrix indefinite."""
    if not len(information):
        return right_side
    diagonal = information.diagonal()
    scale = np.where(diagonal > 0, diagonal, 1.0) ** -0.5
    while damping < 1e12:
        scaled = information * scale * scale[:, None]
        scaled.flat[:: len(scale) + 1] += damping
        _, solution, failed = lapack.dposv(scaled.T, (scale * right_side.T).T, overwrite_a=True)
        if not failed:
            return (scale * solution.T).T
        damping *= 100
    raise DataError("not_converged", "the likelihood has no finite slope: try a lower order")
