"""Noticing a sensor that has stuck, which to a model looks like a plant that needs more input."""

from functools import cached_property

import numpy as np

from infoloop.arrays import Array, Indices, kernel
from infoloop.online.settings import Settings
from infoloop.online.snapshot import Stateful
from infoloop.online.spec import SessionSpec


class StuckSensors(Stateful):
    """A reading is stuck once it has repeated exactly under twice the effort that it lately took to change it.

    Effort is the input's power, as a share of the most that is allowed, summed over the repeats. So an encoder that
    stands because the input rests is never stuck.
    """

    def __init__(self, settings: Settings, spec: SessionSpec) -> None:
        self.settings, self.spec, outputs = settings, spec, len(spec.outputs)
        self.last, self.effort, self.usual = np.full(outputs, np.nan), np.zeros(outputs), np.zeros(outputs)

    def first(self, x: Array, u: Array, box: Array, dead_times: Array) -> int:
        """Take a measurement, and the input before it. Returns the first limited output that is stuck, or -1."""
        state = self.last, self.effort, self.usual
        return _first(*state, x, u, box, dead_times, self._watched, self.settings.rise, 1 - 1 / self.settings.memory)

    @cached_property
    def _watched(self) -> Indices:
        return self.spec.limited_outputs()


@kernel
def _first(
    last: Array,
    effort: Array,
    usual: Array,
    x: Array,
    u: Array,
    box: Array,
    dead_times: Array,
    watched: Indices,
    rise: int,
    fading: float,
) -> int:
    power, stuck = 0.0, -1
    for j in range(len(u)):
        power = max(power, min(abs(u[j]) / max(-box[0, j], box[1, j]), 1.0) ** 2)
    for row, i in enumerate(watched):
        most = 2 * (usual[i] + rise) + dead_times[row]
        if x[i] == last[i]:
            effort[i] += power
        elif not np.isnan(x[i]):
            last[i], effort[i], usual[i] = x[i], 0.0, max(effort[i] if effort[i] <= most else 0.0, fading * usual[i])
        if stuck < 0 and effort[i] > most:
            stuck = i
    return stuck
