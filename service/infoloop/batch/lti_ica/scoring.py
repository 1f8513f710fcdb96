"""Fisher scoring with Levenberg and Marquardt's damping."""

import numpy as np
from scipy import linalg

from infoloop.arrays import Array
from infoloop.batch.lti_ica.likelihood import Likelihood
from infoloop.batch.lti_ica.model import Fit
from infoloop.notices import DataError

_MAX_STEPS = 150
_TOLERANCE = 0.02  # nats gained over the last few steps
_PATIENCE = 3
_LEAST_DAMPING = 1e-13


def maximise(point: Likelihood, rival: float = np.inf) -> tuple[Likelihood, bool]:
    """Climb to a local maximum, and say whether it was reached. Gives up once the cost `rival` is out of reach.

    A stable model stays stable: its mirror image in the unit circle would fit nearly as well.
    """
    costs, damping = [point.cost], 1e-4
    if not np.isfinite(point.cost):
        return point, False
    for _ in range(_MAX_STEPS):
        gradient, information = point.derivatives
        radius = max(1.0, point.model.system.spectral_radius())
        while damping < 1e6:
            trial = point.moved(-_solve(information, gradient, damping))
            if trial.cost < point.cost and trial.model.system.spectral_radius() <= radius:
                break
            damping *= 5
        else:
            return point, True
        point, damping = trial, max(damping / 8, _LEAST_DAMPING)
        costs.append(point.cost)
        if len(costs) > _PATIENCE:
            gain = costs[-1 - _PATIENCE] - point.cost
            if gain < _TOLERANCE or point.cost - 10 * gain > rival:
                return point, gain < _TOLERANCE
    return point, gain < 1


def as_fit(point: Likelihood, converged: bool) -> Fit:
    """Attach the covariance of the log variances, from the inverse information."""
    shape, information = point.model.variances.shape, point.derivatives[1].copy()
    own = slice(-point.model.variances.size, None)
    # An input's scale is arbitrary: pin it where its variances are best determined.
    pins = np.tile(np.eye(shape[1]), shape[0]) * information.diagonal()[own]
    information[own, own] += 100 * pins.T @ (pins / pins.sum(axis=1, keepdims=True))
    covariance = _solve(information, np.eye(len(information))[:, own], _LEAST_DAMPING)[own]
    return Fit(point.model, covariance.reshape(2 * shape), converged)


def _solve(information: Array, right_side: Array, damping: float) -> Array:
    """Solve with `damping` times the diagonal added, or more if rounding has left the matrix indefinite."""
    diagonal = information.diagonal()
    scale = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    scaled = information * scale * scale[:, None]
    for added in damping * 100.0 ** np.arange(8):
        factor, failed = linalg.lapack.dpotrf(scaled + added * np.eye(len(scale)))
        if not failed:
            return (scale * linalg.cho_solve((factor, False), (scale * right_side.T).T, check_finite=False).T).T
    raise DataError("not_converged", "the likelihood has no finite slope: try a lower order or n_inputs")
