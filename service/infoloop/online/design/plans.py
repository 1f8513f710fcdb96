"""The plans that the inputs' limits allow, from one state."""

import numpy as np

from infoloop.arrays import Array, Indices, kernel
from infoloop.online.design import beam
from infoloop.online.design.blocking import MoveBlocking
from infoloop.online.safety.actuators import Actuators

# The plans in a search's beam, unless they would take more than so many multiplications.
_WIDTH, _WORK = 8, 50_000
_OPEN = np.zeros((2, 0))


class Plans:
    """Plans stay within `amplitude` of rest, and their first input within `first`, or get there as fast as they may.

    The attribute `first`, (2, inputs), adds the inputs' own limits to that. `retreat` goes straight to rest.
    """

    def __init__(
        self, actuators: Actuators, knots: MoveBlocking, previous: Array, amplitude: Array, first: Array
    ) -> None:
        self.amplitude, self._change, self._times = amplitude, actuators.change, knots.times
        self._box = _box(actuators.low, actuators.high, self._change, self._times, previous, amplitude, first)
        self.first = self._box[:, : len(previous)]
        self.retreat = _ramp(previous, self._change, self._times, 1)

    def nearest(self, u: Array) -> Array:
        """The allowed first input that is nearest to `u`."""
        return np.minimum(np.maximum(u, self.first[0]), self.first[1])

    def halting(self, u: Array) -> Array:
        """The plan that starts with the input `u`, and then goes straight to rest."""
        return _ramp(u, self._change, self._times, 0)

    def best(self, G: Array, g: Array, corridor: beam.Corridor | None = None) -> Array:
        """A plan with a high plan' G plan + 2 g' plan."""
        corridor = corridor or beam.Corridor(np.zeros((len(g), 0)), _OPEN, _OPEN)
        width = min(max(_WORK // (G.size + corridor.effect.size), 2), _WIDTH)
        return beam.search(G, g, *corridor, self.retreat, self._box, self._change, self._times, width)


@kernel
def _box(
    lowest: Array, highest: Array, change: Array, times: Indices, previous: Array, amplitude: Array, first: Array
) -> Array:
    box = np.empty((2, (len(times) - 1) * len(previous)))
    for i in range(len(previous)):
        start = min(max(previous[i], lowest[i]), highest[i])
        for j in range(len(times) - 1):
            low, high, way = max(lowest[i], -amplitude[i]), min(highest[i], amplitude[i]), change[i] * (times[j] + 1)
            if j == 0:
                low, high = max(low, first[0, i]), min(high, first[1, i])
            box[0, j * len(previous) + i] = min(max(low, start - way), start + way)
            box[1, j * len(previous) + i] = min(max(high, start - way), start + way)
    return box


@kernel
def _ramp(u: Array, change: Array, times: Indices, age: int) -> Array:
    """The plan that goes to rest as fast as it may, from an input `u` of `age` steps before its first."""
    plan = np.empty((len(times) - 1) * len(u))
    for j in range(len(times) - 1):
        for i in range(len(u)):
            way = change[i] * (times[j] + age) if times[j] + age else 0.0
            plan[j * len(u) + i] = u[i] - min(max(u[i], -way), way)
    return plan
