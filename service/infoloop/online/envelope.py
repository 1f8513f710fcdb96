"""How far the inputs may go from rest, judged from the measurements alone."""

import numpy as np

from infoloop.arrays import Array, kernel
from infoloop.online.history import History

START = 1e-3
PROBE_GROWTH, PLAN_GROWTH = 8.0, 4.0
CAUTION = 0.3


def probing(history: History, limits: Array, max_delay: int) -> Array:
    """The amplitudes for a probe without a model.

    Only inputs older than `max_delay` have shown what they do. All that the outputs swung since is blamed on them, and
    they may grow as far as that swing, grown in proportion, would fit three times into the distance to the limits.
    """
    wait = max_delay + 4
    growth = _headroom(history.x(2 * wait), limits) * CAUTION
    return _grown(history.u(2 * wait), wait, min(growth, PROBE_GROWTH))


def planning(history: History, max_delay: int) -> Array:
    """The amplitudes for a plan, whose model is not trusted far beyond the inputs that it was learnt from."""
    return _grown(history.u(history.keep), max_delay + 4, PLAN_GROWTH)


@kernel
def _headroom(x: Array, limits: Array) -> float:
    """The least distance of an output from its limits, in units of its swing."""
    least = np.inf
    for j in range(x.shape[1]):
        lowest = highest = x[0, j]
        for t in range(len(x)):
            lowest, highest = min(lowest, x[t, j]), max(highest, x[t, j])
        distance = min(limits[1, j] - x[-1, j], x[-1, j] - limits[0, j])
        least = min(least, max(distance, 0) / (highest - lowest + 1e-300))
    return least


@kernel
def _grown(u: Array, wait: int, growth: float) -> Array:
    amplitude = np.empty(u.shape[1])
    for j in range(u.shape[1]):
        proven = 0.0
        for t in range(len(u) - wait):
            proven = max(proven, abs(u[t, j]))
        amplitude[j] = min(max(growth * proven, START), 1)
    return amplitude
