"""Noticing a sensor that has stuck, which to a model looks like a plant that needs more input."""

import numpy as np

from infoloop.arrays import Array, kernel
from infoloop.online.snapshot import Stateful

# The run of equal readings that counts as usual at first, and the share of it that is left after each change.
_FIRST_USUAL, _FADING = 200, 0.98
# A reading that has moved through fewer of its sensor's steps may well stay as it is.
_LEAST_STEPS = 16
# A plant that only stands still must get to move again. So a frozen reading is overlooked for a few steps, each time
# that it has lasted twice as long, from so many on.
_TEST_STEPS, _FIRST_TEST = 3, 32


class StuckSensors(Stateful):
    """A reading is frozen once it has repeated exactly for over twice as long as it lately did."""

    def __init__(self, outputs: int) -> None:
        # For each output: the last reading, the lowest, the highest, the present run of repeats, and the usual one.
        self.table = np.outer(np.ones(outputs), [np.nan, np.inf, -np.inf, 0, _FIRST_USUAL])

    def first(self, x: Array, resolution: Array, limits: Array) -> int:
        """Take a measurement. Returns the first limited output that is frozen, or -1."""
        return _first(self.table, x, resolution, limits)


@kernel
def _first(table: Array, x: Array, resolution: Array, limits: Array) -> int:
    found = -1
    for i in range(len(x)):
        last, lowest, highest, run, usual = table[i]
        if x[i] == last:
            run += 1
        elif not np.isnan(x[i]):
            last, lowest, highest = x[i], min(lowest, x[i]), max(highest, x[i])
            run, usual = 0, max(run, _FADING * usual)
        table[i, 0], table[i, 1], table[i, 2], table[i, 3], table[i, 4] = last, lowest, highest, run, usual
        watched = min(-limits[0, i], limits[1, i]) < np.inf and highest - lowest > _LEAST_STEPS * resolution[i]
        if found < 0 and watched and run > 2 * usual + 4:
            test = _FIRST_TEST
            while test + _TEST_STEPS <= run:
                test *= 2
            found = i if run < test else found
    return found
