"""The plans that the inputs' limits allow, from one state."""

import numpy as np

from infoloop.arrays import Array, Indices, kernel
from infoloop.online.design import beam
from infoloop.online.design.blocking import MoveBlocking


class Plans:
    """Plans keep to `bounds`, and their first input to `first` too, or get there as fast as `change` allows.

    Both are (2, inputs). The attribute `first` is what all that leaves for the first input. `backup` ramps to rest.
    """

    def __init__(
        self, blocking: MoveBlocking, bounds: Array, change: Array, previous: Array, first: Array | None = None
    ) -> None:
        self.bounds, self._change, self._times = bounds, change, blocking.times
        self._box = _box(bounds, change, self._times, previous, bounds if first is None else first)
        self.first = self._box[:, : len(previous)]
        self.backup = _ramp(previous, change, self._times, 1)

    def nearest(self, u: Array) -> Array:
        """The allowed first input that is nearest to `u`."""
        return np.minimum(np.maximum(u, self.first[0]), self.first[1])

    def ramp_after(self, u: Array) -> Array:
        """The plan that starts with the input `u`, and then ramps to rest."""
        return _ramp(u, self._change, self._times, 0)

    def best(self, G: Array, g: Array, corridor: beam.Corridor | None = None) -> Array:
        """A plan with a high plan' G plan + 2 g' plan."""
        corridor = corridor or beam.Corridor(np.zeros((len(g), 0)), np.zeros((2, 0)))
        # Eight plans in the beam, unless they would take over 50,000 multiplications.
        width = min(
            max(50_000 // (G.size + corridor.effect.size), 2),
            8,
        )
        return beam.search(G, g, *corridor, self.backup, self._box, self._change, self._times, width)


@kernel
def _box(bounds: Array, change: Array, times: Indices, previous: Array, first: Array) -> Array:
    box = np.empty((2, (len(times) - 1) * len(previous)))
    for i, start in enumerate(previous):
        for j in range(len(times) - 1):
            low, high, way = bounds[0, i], bounds[1, i], change[i] * (times[j] + 1)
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
