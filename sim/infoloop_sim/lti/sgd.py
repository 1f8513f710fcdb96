"""The slides' method, as a baseline: stochastic gradient descent on the log-density of the recovered controls."""

import numba
import numpy as np
from numpy.typing import NDArray

from infoloop_sim.arrays import Array
from infoloop_sim.lti.systems import Recording

# The authors' settings.
EPOCHS = 4000
_BATCH = 64
_RATE = 1e-3
_LARGEST_GRADIENT = 0.5


def sgd_controls(recording: Recording, rng: np.random.Generator, epochs: int = EPOCHS) -> list[Array]:
    """Learn `u_t = W [x_{t+1}; x_t]` by minimising the mean of `(u - mean_e)^2 / (2 variance_e)`.

    The method must be told the means and the variances. Its loss has no Jacobian term, so with zero means it shrinks
    W toward 0.
    """
    pairs = [np.hstack([x[1:], x[:-1]]) for x in recording.outputs]
    table, labels = np.vstack(pairs), np.repeat(np.arange(len(pairs)), [len(part) for part in pairs])
    weights = np.linalg.qr(rng.standard_normal((table.shape[1], recording.system.n_inputs)))[0].T.copy()
    for _ in range(epochs):
        _epoch(weights, table, labels, recording.means, 1 / recording.variances, rng.permutation(len(table)))
    return [part @ weights.T for part in pairs]


@numba.njit(cache=True, fastmath=True)  # type: ignore[untyped-decorator]
def _epoch(
    weights: Array, table: Array, labels: NDArray[np.int64], means: Array, precisions: Array, order: NDArray[np.int64]
) -> None:
    for start in range(0, len(order) - _BATCH + 1, _BATCH):
        gradient = np.zeros_like(weights)
        for row in order[start : start + _BATCH]:
            for i in range(len(weights)):
                error = -means[labels[row], i]
                for j in range(table.shape[1]):
                    error += weights[i, j] * table[row, j]
                error *= precisions[labels[row], i] / _BATCH
                for j in range(table.shape[1]):
                    gradient[i, j] += error * table[row, j]
        weights -= _RATE / max(1.0, np.sqrt(np.sum(gradient**2)) / _LARGEST_GRADIENT) * gradient
