"""The chance constraints from the present state: their margins, and the test that a plan must pass."""

from functools import cached_property

import numpy as np

from infoloop.arrays import Array, kernel
from infoloop.online.design.beam import Corridor
from infoloop.online.safety.constraints import Rows
from infoloop.online.settings import Settings


class Forecast:
    """Paths, (models, rows), are the predictions under a plan. They are affine in it."""

    def __init__(self, rows: Rows, settings: Settings, state: Array, inflation: Array, backup: Array) -> None:
        """`inflation` is each limited output's c, and `backup` the plan that ramps to rest."""
        self._rows, self._settings, self._backup_plan = rows, settings, backup
        self._terms = rows.quantile, rows.noise, inflation, len(rows.noise_response), settings.far_margin
        self._idle = _product(rows.free, state, np.zeros((1, rows.limits.shape[1])))

    def admits(self, plan: Array, dead_times: Array) -> bool:
        """Whether each row keeps its margin, or else is surely no worse than under the backup.

        No input can help a row within its output's dead time, so such a row holds no plan back once it is lost.
        """
        s, limits, (paths, margins) = self._settings, self._rows.limits, self._under(plan)
        if _largest_excess(paths[0], margins, limits) <= 0:
            return True
        return _no_worse(paths, margins, *self._backup, limits, dead_times, s.certainty, s.reserve / 10)

    def corridor(self) -> Corridor:
        """Bounds for the design's plans, with the margins that the backup needs."""
        return Corridor(self._rows.effect, _narrowed(self._rows.limits, self._backup[1], self._idle[0]))

    def crosses(self) -> bool:
        """Whether the mean under the backup is itself soon outside the limits."""
        no_margins = np.zeros(self._rows.noise_variance.size)
        return _largest_excess(self._backup[0][0], no_margins, self._rows.limits) > self._settings.reserve

    @cached_property
    def _backup(self) -> tuple[Array, Array]:
        return self._under(self._backup_plan)

    def _under(self, plan: Array) -> tuple[Array, Array]:
        paths = _product(self._rows.forced, plan, self._idle)
        return paths, _margins(paths, *self._terms)


@kernel
def backtest(worst: Array, innovations: Array, response: Array, variance: Array, fading: float, usual: float) -> Array:
    """Fade the `worst` errors of the predictions that were made 1, 2, .. steps before, and add the newest.

    An h-step error is the noise response to the last h innovations. Returns each output's inflation: the least factor
    on its variances by which no error is beyond the `usual` deviations.
    """
    inflation = np.ones(response.shape[1])
    for i in range(len(inflation)):
        error = 0.0
        for h in range(len(response)):
            for j in range(response.shape[2]):
                error += response[h, i, j] * innovations[h, j]
            worst[h, i] = max(fading * worst[h, i], abs(error))
            inflation[i] = max(inflation[i], (worst[h, i] / usual) ** 2 / (variance[h, i] + 1e-12))
    return inflation


@kernel
def _product(matrix: Array, vector: Array, base: Array) -> Array:
    """Paths: `base`, repeated if it has one row, plus vector' matrix. Many plans are zero after their first moves."""
    paths = np.empty((matrix.shape[1] // base.shape[1], base.shape[1]))
    for s in range(len(paths)):
        for i in range(paths.shape[1]):
            paths[s, i] = base[min(s, len(base) - 1), i]
    flat = paths.ravel()
    for j in range(len(vector)):
        if vector[j] != 0:
            for i in range(len(flat)):
                flat[i] += vector[j] * matrix[j, i]
    return paths


@kernel
def _margins(paths: Array, quantile: float, noise: Array, inflation: Array, near: int, far: float) -> Array:
    margin = np.zeros(noise.size)
    for s in range(1, len(paths)):
        for i in range(len(margin)):
            margin[i] += paths[s, i] ** 2
    for j in range(len(inflation)):
        most = np.inf
        for t in range(len(noise)):
            i = t * len(inflation) + j
            margin[i] = min(np.sqrt(inflation[j] * (quantile**2 * margin[i] + noise[t, j])), most)
            if t == near - 1:
                most = max(margin[i], far)
    return margin


@kernel
def _no_worse(
    paths: Array,
    margins: Array,
    backup: Array,
    backup_margins: Array,
    limits: Array,
    dead_times: Array,
    certainty: float,
    tolerance: float,
) -> bool:
    for i in range(len(margins)):
        low, high = limits[0, i], limits[1, i]
        if low + margins[i] <= paths[0, i] <= high - margins[i]:
            continue
        if low + backup_margins[i] <= backup[0, i] <= high - backup_margins[i]:
            return False
        if i // len(dead_times) < dead_times[i % len(dead_times)] < np.inf:
            continue
        outward, doubt = 1 if backup[0, i] - high > low - backup[0, i] else -1, 0.0
        for s in range(1, len(paths)):
            doubt += (paths[s, i] - backup[s, i]) ** 2
        if not outward * (paths[0, i] - backup[0, i]) + certainty * np.sqrt(doubt) <= tolerance:
            return False
    return True


@kernel
def _narrowed(limits: Array, margin: Array, idle: Array) -> Array:
    bounds = np.empty((2, len(margin)))
    for i in range(len(margin)):
        kept = min(margin[i], (limits[1, i] - limits[0, i]) / 2)
        bounds[0, i], bounds[1, i] = limits[0, i] + kept - idle[i], limits[1, i] - kept - idle[i]
    return bounds


@kernel
def _largest_excess(mean: Array, margins: Array, limits: Array) -> float:
    largest = -np.inf
    for i in range(len(margins)):
        largest = np.maximum(largest, margins[i] + max(mean[i] - limits[1, i], limits[0, i] - mean[i]))
    return largest
