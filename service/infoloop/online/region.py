"""The plans that the limits allow, and the search among them."""

from typing import NamedTuple

import numpy as np

from infoloop.arrays import Array, kernel
from infoloop.online.actuators import Actuators
from infoloop.online.knots import Knots
from infoloop.online.projection import project
from infoloop.online.quadratic import half_gradient

# Softness, as `project` takes it.
_HARD, _SOFT = 1e-9, 5e-3
# How far past the region an ascent step aims, in amplitudes. A long step lands near a vertex.
_STRIDE = 40.0


class Rows(NamedTuple):
    """low <= matrix plan <= high. Where no plan can meet them all, rows give way in proportion to their `slack`."""

    matrix: Array
    low: Array
    high: Array
    slack: Array


class Region:
    """The inputs' bounds and rates as constraints on a plan, from one state.

    The plan stays within `amplitude` of rest, or gets there as fast as it may. It is searched in units of that
    amplitude.
    """

    def __init__(self, actuators: Actuators, knots: Knots, previous: Array, amplitude: Array) -> None:
        self._scale, self.low, self.high, self._hard = _inputs_rows(
            actuators.low, actuators.high, actuators.change, knots.gaps, previous, amplitude
        )

    def nearest(self, target: Array, outputs: Rows | None = None) -> Array:
        """The allowed plan that is nearest to `target`."""
        return _nearest(target, self._scale, *self._hard, *(outputs or self._no_rows()))

    def ascended(self, plan: Array, G: Array, g: Array, outputs: Rows | None = None) -> Array:
        """An allowed plan, up the slope of plan' G plan + 2 g' plan from `plan`."""
        return self.nearest(_uphill(plan, G, g, self._scale), outputs)

    def _no_rows(self) -> Rows:
        return Rows(self._hard[0][:0], self.low[:0], self.low[:0], self.low[:0])


@kernel
def _inputs_rows(
    lowest: Array, highest: Array, change: Array, gaps: Array, previous: Array, amplitude: Array
) -> tuple[Array, Array, Array, tuple[Array, Array, Array]]:
    """The scale and the box of a plan, and in that scale the rows of the box and of the rates between knots."""
    inputs, size = len(previous), len(previous) * len(gaps)
    scale, box_low, box_high = np.empty(size), np.empty(size), np.empty(size)
    matrix, low, high, count = np.zeros((2 * size, size)), np.empty(2 * size), np.empty(2 * size), size
    for i in range(inputs):
        # What the input can have reached by a knot lies between these.
        nearest = farthest = min(max(previous[i], lowest[i]), highest[i])
        for j in range(len(gaps)):
            at, step = j * inputs + i, change[i] * (gaps[j - 1] if j else 1)
            nearest, farthest = nearest - step, farthest + step
            scale[at] = amplitude[i]
            box_low[at] = min(max(lowest[i], -amplitude[i], nearest), farthest)
            box_high[at] = max(min(highest[i], amplitude[i], farthest), nearest)
            matrix[at, at], low[at], high[at] = 1, box_low[at] / amplitude[i], box_high[at] / amplitude[i]
            if j and step < highest[i] - lowest[i]:
                matrix[count, at], matrix[count, at - inputs] = 1, -1
                low[count], high[count] = -step / amplitude[i], step / amplitude[i]
                count += 1
    return scale, box_low, box_high, (matrix[:count], low[:count], high[:count])


@kernel
def _nearest(
    target: Array,
    scale: Array,
    hard: Array,
    hard_low: Array,
    hard_high: Array,
    soft: Array,
    low: Array,
    high: Array,
    slack: Array,
) -> Array:
    count, size = len(hard) + len(soft), len(target)
    matrix, bounds, aim = np.empty((count, size)), np.empty((3, count)), np.empty(size)
    for i in range(len(hard)):
        bounds[0, i], bounds[1, i], bounds[2, i] = hard_low[i], hard_high[i], _HARD
        for j in range(size):
            matrix[i, j] = hard[i, j]
    for i in range(len(soft)):
        at = len(hard) + i
        bounds[0, at], bounds[1, at], bounds[2, at] = low[i], high[i], _SOFT * slack[i] ** 2
        for j in range(size):
            matrix[at, j] = soft[i, j] * scale[j]
    for j in range(size):
        aim[j] = target[j] / scale[j]
    plan = project(aim, matrix, bounds[0], bounds[1], bounds[2])
    for j in range(size):
        plan[j] = min(max(plan[j], hard_low[j]), hard_high[j]) * scale[j]
    return plan


@kernel
def _uphill(plan: Array, G: Array, g: Array, scale: Array) -> Array:
    slope, squares = half_gradient(G, g, plan), 1e-300
    for j in range(len(plan)):
        slope[j] *= scale[j]
        squares += slope[j] ** 2 / len(plan)
    for j in range(len(plan)):
        slope[j] = plan[j] + _STRIDE * scale[j] * slope[j] / np.sqrt(squares)
    return slope
