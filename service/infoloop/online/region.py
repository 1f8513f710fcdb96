"""The plans that the inputs' own limits allow."""

import numpy as np

from infoloop.arrays import Array
from infoloop.online.actuators import Actuators
from infoloop.online.knots import Knots
from infoloop.online.quadratic import project

_HARD, _SOFT = 1e-9, 1e-4


class Region:
    """Bounds and rates as a polytope over plans, to which limits on predicted outputs can be added."""

    def __init__(self, actuators: Actuators, knots: Knots) -> None:
        self.actuators, self.count = actuators, knots.count
        inputs = len(actuators.span)
        size = knots.count * inputs
        self.low, self.high = np.tile(actuators.low, knots.count), np.tile(actuators.high, knots.count)
        limited = np.tile(actuators.change < actuators.high - actuators.low, knots.count)
        # Each row is a knot's value less the next one's; after the last comes rest.
        self.rows = np.vstack([np.eye(size), (np.eye(size) - np.eye(size, k=inputs))[limited]])
        self.change = np.outer(np.diff(knots.times), actuators.change).ravel()[limited]
        self.inputs = np.concatenate([np.arange(size), np.flatnonzero(limited)]) % inputs

    def box(self, previous: Array, amplitude: Array) -> tuple[Array, Array]:
        """Bounds on a plan that starts from `previous` and stays within `amplitude` of rest, as soon as it can."""
        size = amplitude[self.inputs[: len(self.low)]]
        low, high = np.maximum(self.low, -size), np.minimum(self.high, size)
        if self.actuators.rate_limited:
            first = slice(len(previous))
            nearest, farthest = self.actuators.within_reach(previous)
            low[first], high[first] = np.clip(low[first], nearest, farthest), np.clip(high[first], nearest, farthest)
        return low, high

    def nearest(
        self, target: Array, box: tuple[Array, Array], amplitude: Array, outputs: tuple[Array, Array, Array] | None
    ) -> Array:
        """The allowed plan nearest to `target`, each input counted in its `amplitude`.

        `outputs` are rows with their lower and upper bounds. They give way where no plan can meet them.
        """
        unit = amplitude[self.inputs]
        scale = unit[: len(target)]
        rows = self.rows
        low, high = np.concatenate([box[0], -self.change]) / unit, np.concatenate([box[1], self.change]) / unit
        if outputs:
            rows = np.concatenate([rows, outputs[0] * scale])
            low, high = np.concatenate([low, outputs[1]]), np.concatenate([high, outputs[2]])
        softness = np.full(len(rows), _SOFT)
        softness[: len(unit)] = _HARD
        return scale * project(target / scale, rows, low, high, softness)
