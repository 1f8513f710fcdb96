"""Move blocking: the few times, or knots, at which a plan is free to choose the input."""

from functools import cached_property, lru_cache

import numpy as np

from infoloop.arrays import Array, Indices, kernel
from infoloop.online.snapshot import Stateful

LONGEST_REACH = 1024


class MoveBlocking(Stateful):
    """A plan gives the input at `count` times, runs straight between them, and is back at rest at step `reach`.

    Near times are one step apart. Later ones spread out geometrically, so that a few reach a slow plant's horizon.
    Plans are flat arrays, time first.
    """

    def __init__(self, count: int, reach: int) -> None:
        self.count, self.reach = min(count, reach), reach

    @property
    def times(self) -> Indices:
        """The knots, and `reach` after them."""
        return self._times

    @cached_property
    def _times(self) -> Indices:
        return thinning(self.count // 2, self.count + 1, self.reach)

    def weights(self, times: Indices) -> Array:
        """The matrix, (times, count), that takes the values at the knots to those at `times`."""
        position = np.interp(times, self._times, np.arange(self.count + 1))
        return np.maximum(1 - np.abs(position[:, None] - np.arange(self.count)), 0)

    def shifted(self, plan: Array) -> Array:
        """The same plan, one step later."""
        return self._shift.dot(plan.reshape(self.count, -1)).ravel()

    @cached_property
    def _shift(self) -> Array:
        return self.weights(self._times[:-1] + 1)

    def effect(self, response: Array, times: Indices) -> Array:
        """What a plan does at `times` to readings with this impulse response, (times, readings, plan)."""
        return knot_effect(response, self._times, times).reshape(len(times), response.shape[1], -1)


@lru_cache(1024)
def thinning(dense: int, count: int, last: int) -> Indices:
    """`count` rising times from 0 to `last`: the first `dense` steps are 1, and the others grow geometrically."""
    extra = (1 + 2 * last / count) ** (np.arange(1, count - dense) / (count - dense - 1)) - 1
    spare = np.cumsum(extra) / extra.sum() * (last + 1 - count)
    return np.arange(count) + np.concatenate([np.zeros(dense + 1), spare]).round().astype(np.int64)


@kernel
def knot_effect(response: Array, knots: Indices, times: Indices) -> Array:
    """A knot's share of the input is a triangle, which is the sum of three ramps."""
    steps, readings, inputs = response.shape
    ramp = np.zeros((steps + 1, readings, inputs))
    for i in range(readings):
        for k in range(inputs):
            step = 0.0
            for t in range(steps):
                step += response[t, i, k]
                ramp[t + 1, i, k] = ramp[t, i, k] + step
    effect = np.zeros((len(times), readings, len(knots) - 1, inputs))
    for j in range(len(knots) - 1):
        start, top, end = knots[j - 1] if j else -1, knots[j], knots[j + 1]
        rise, fall = 1 / (top - start), 1 / (end - top)
        for h, t in enumerate(times):
            a, b, c = t - start, max(t - top, 0), max(t - end, 0)
            for i in range(readings if a > 0 else 0):
                for k in range(inputs):
                    effect[h, i, j, k] = rise * ramp[a, i, k] - (rise + fall) * ramp[b, i, k] + fall * ramp[c, i, k]
    return effect
