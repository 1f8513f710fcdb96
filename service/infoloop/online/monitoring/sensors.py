"""Noticing a sensor that has stuck, which to a model looks like a plant that needs more input."""

from functools import cached_property

import numpy as np

from infoloop.arrays import Array, Indices, kernel
from infoloop.online.settings import Settings
from infoloop.online.snapshot import Stateful
from infoloop.online.spec import SessionSpec


class StuckSensors(Stateful):
    """A reading is stuck once it has repeated exactly under more effort than twice its usual repeats could hold.

    Effort is summed with its sign, and only inputs that are known to move the plant make any. So an encoder that
    stands at rest, under a dither or by friction is never stuck. A sensor whose noise has never let it repeat for long
    is stuck after a few repeats, if an input or the model gave it any cause to move.
    """

    def __init__(self, settings: Settings, spec: SessionSpec) -> None:
        self.settings, self.spec = settings, spec
        # For each output: its last reading, and how often that has changed. The present repeats' number, effort and
        # cause to move. The most repeats before, and the most lately under effort.
        self.table = np.zeros((len(spec.outputs), 7))

    def first(self, x: Array, u: Array, effort: float, delays: Array, surprise: float) -> int:
        """Take a measurement, and the input before it with its `effort`. Returns the first stuck output, or -1."""
        s = self.settings
        cause = any(u.tolist()) or surprise * s.gate > s.certainty
        return _first(self.table, self._watched, x, effort, delays, cause, s.rise, s.slow_lag, 1 - 1 / s.memory)

    @cached_property
    def _watched(self) -> Indices:
        return self.spec.limited_outputs()


@kernel
def _first(
    table: Array,
    watched: Indices,
    x: Array,
    power: float,
    delays: Array,
    moved: bool,
    few: int,
    many: int,
    fading: float,
) -> int:
    found = -1
    for row, i in enumerate(watched):
        last, changes, repeats, effort, cause, longest, usual = table[i]
        if x[i] == last:
            repeats, effort, cause = repeats + 1, effort + power, max(cause, 1.0 * moved)
        noisy = changes >= many and longest < few
        stuck = abs(effort) > 2 * (usual + few) + delays[row] or (noisy and cause > 0 and repeats > 2 * (longest + few))
        if x[i] != last and not np.isnan(x[i]):
            if not stuck:
                longest, usual = max(longest, repeats), max(repeats if effort else 0.0, fading * usual)
            last, changes, repeats, effort, cause, stuck = x[i], changes + 1, 0.0, 0.0, 0.0, False
        for k, value in enumerate((last, changes, repeats, effort, cause, longest, usual)):
            table[i, k] = value
        found = i if stuck and found < 0 else found
    return found
