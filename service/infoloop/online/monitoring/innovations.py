"""Judging each reading by its prediction, before anything is learnt from it."""

import math

import numpy as np

from infoloop.arrays import Array, kernel
from infoloop.online.estimation.history import History
from infoloop.online.estimation.posterior import Posterior
from infoloop.online.snapshot import Stateful

# How many times its recent range an absurd reading lies outside it.
_ABSURD = 10
# After this many in a row, predictions are no substitute for readings.
_MOST_STAND_INS = 5


def wildness(freedom: float) -> float:
    """An error, in scales of a Student t, that Gaussian noise reaches less than once in a hundred million times."""
    return 7 + 120 / freedom if freedom >= 10 else 19 * (10 / freedom) ** 2


class InnovationMonitor(Stateful):
    """Puts the prediction in the place of a reading that is missing or wild.

    A reading far from its prediction is a `suspect` for one step. If the next reading follows from it, it was a real
    disturbance, and it is put back.
    """

    def __init__(self, outputs: int) -> None:
        # The mean and the scale that were expected of the newest reading, and its largest error in those scales.
        self.expected, self.surprise = np.zeros((2, outputs)), math.nan
        self.suspect: Array | None = None
        self.suspicion = 0.0
        self.missing = self.wild = self.absurd = self.stand_ins = 0
        # The last reading, and the smallest change between two: a sensor's step, if it has one.
        self.last, self.resolution = np.full(outputs, np.nan), np.zeros(outputs)

    def check(self, history: History, judge: Posterior | None) -> bool | None:
        """Judge the newest row. Returns whether the suspect before it was real, or None if there was none."""
        reading, real = history.rows[history.now, : len(self.last)], None
        _resolve(reading, self.last, self.resolution)
        self.surprise = judge.forecast(history, self.resolution, self.expected) if judge else math.nan
        gate = wildness(judge.freedom) if judge else math.inf
        if self.surprise <= gate and self.suspect is None:
            self.absurd = self.stand_ins = 0
            return None
        if self.surprise > gate and self._is_absurd(history, reading):
            reading[:], self.surprise = np.nan, math.nan
        if self.suspect is not None:
            real = bool(judge and self._restored(history, judge, self.suspect))
            self.suspect, self.wild = None, self.wild + (not real)
        if (absent := np.isnan(reading)).any():
            self.missing, self.stand_ins = self.missing + 1, self.stand_ins + 1
            if judge and self.stand_ins <= _MOST_STAND_INS and self._is_plausible(history):
                reading[absent], history.measured = self.expected[0, absent], 0
            else:
                reading[absent] = history.rows[history.now - 1, : len(absent)][absent]
                history.interrupt()
        elif self.surprise > gate and self._is_plausible(history):
            self.suspect, self.suspicion = reading.copy(), self.surprise
            reading[:], history.measured = self.expected[0], 0
        return real

    def _is_plausible(self, history: History) -> bool:
        """Whether the prediction is fit to stand in. A poor model's would run away."""
        return not _beyond(history, self.expected[0], 0.5)

    def _is_absurd(self, history: History, reading: Array) -> bool:
        """Whether the reading jumps as an error code would. If such readings persist, a new stretch starts there."""
        if not _beyond(history, reading, _ABSURD):
            return False
        self.absurd += 1
        if self.absurd <= _MOST_STAND_INS:
            self.wild += 1
            return True
        history.known = history.measured = 1
        self.surprise, self.suspect, self.wild, self.absurd = math.nan, None, self.wild - _MOST_STAND_INS, 0
        return False

    def _restored(self, history: History, judge: Posterior, suspect: Array) -> bool:
        """Put the suspect back unless the newest reading is ordinary without it."""
        if math.isnan(without := self.surprise):
            return False
        place = history.rows[history.now - 1, : len(suspect)]
        stand_in, place[:] = place.copy(), suspect
        self.surprise = judge.forecast(history, self.resolution, self.expected)
        if self.surprise < without or without > 0.3 * self.suspicion:
            history.vouch_for_previous()
            return True
        place[:] = stand_in
        self.surprise = judge.forecast(history, self.resolution, self.expected)
        return False


def _beyond(history: History, x: Array, spans: float) -> bool:
    """Whether a value lies more than so many `spans` outside the range of an output's earlier readings."""
    earlier = history.readings(skip=1)
    lowest, highest = earlier.min(axis=0), earlier.max(axis=0)
    outside = np.maximum(x - highest, lowest - x)
    return bool(((outside > spans * (highest - lowest)) & (highest > lowest)).any())


@kernel
def _resolve(reading: Array, last: Array, resolution: Array) -> None:
    for i in range(len(reading)):
        change, last[i] = abs(reading[i] - last[i]), reading[i]
        if change > 0 and (change < resolution[i] or resolution[i] == 0):
            resolution[i] = change
