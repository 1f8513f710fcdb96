"""Fisher scoring with Levenberg and Marquardt's damping."""

import numpy as np

from infoloop.batch.lti_ica.likelihood import Likelihood
from infoloop.batch.lti_ica.model import Fit
from infoloop.batch.numerics.marquardt import minimise, solve

_MAX_STEPS = 150
_TOLERANCE = 0.02  # nats gained over the last few steps
_PATIENCE = 3


def maximise(point: Likelihood, rival: float = np.inf) -> tuple[Likelihood, bool]:
    """Climb to a local maximum, and say whether it was reached. Gives up once the cost `rival` is out of reach.

    A stable model stays stable: its mirror image in the unit circle would fit nearly as well.
    """

    def stays_stable(before: Likelihood, after: Likelihood) -> bool:
        return after.model.system.spectral_radius() <= max(1.0, before.model.system.spectral_radius())

    point, gain = minimise(point, _MAX_STEPS, _TOLERANCE, patience=_PATIENCE, rival=rival, allowed=stays_stable)
    return point, gain < (_TOLERANCE if point.cost > rival else 1)


def as_fit(point: Likelihood, converged: bool) -> Fit:
    """Attach the covariance of the log variances, from the inverse information."""
    shape, information = point.model.variances.shape, point.derivatives[1].copy()
    own = slice(-point.model.variances.size, None)
    # An input's scale is arbitrary: pin it where its variances are best determined.
    pins = np.tile(np.eye(shape[1]), shape[0]) * information.diagonal()[own]
    information[own, own] += 100 * pins.T @ (pins / pins.sum(axis=1, keepdims=True))
    covariance = solve(information, np.eye(len(information))[:, own])[own]
    return Fit(point.model, covariance.reshape(2 * shape), converged)
