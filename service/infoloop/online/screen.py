"""Judging each reading by its prediction, before anything is learnt from it."""

import math

import numpy as np

from infoloop.arrays import Array
from infoloop.online.history import History
from infoloop.online.posterior import Posterior
from infoloop.online.snapshot import Stateful

# How many times its recent range an absurd reading jumps, and how many of them in a row are left out.
_ABSURD, _MOST_ABSURD = 10, 5


def wildness(freedom: float) -> float:
    """An error, in scales of a Student t, that Gaussian noise reaches less than once in a hundred million times."""
    return 7 + 120 / freedom if freedom >= 10 else 19 * (10 / freedom) ** 2


class Screen(Stateful):
    """Puts the prediction in the place of a reading that is missing or wild.

    A reading far from its prediction is a `suspect` for one step. If the next reading follows from it, it was a real
    disturbance, and it is put back.
    """

    def __init__(self, outputs: int) -> None:
        # The mean and the scale that were expected of the newest reading, and its largest error in those scales.
        self.expected, self.surprise = np.zeros((2, outputs)), math.nan
        self.suspect: Array | None = None
        self.suspicion = 0.0
        self.missing = self.wild = self.absurd = 0

    def check(self, history: History, judge: Posterior | None) -> bool | None:
        """Judge the newest row. Returns whether the suspect before it was real, or None if there was none."""
        self.surprise = judge.forecast(history, self.expected) if judge else math.nan
        gate = wildness(judge.freedom) if judge else math.inf
        if self.surprise <= gate and self.suspect is None:
            self.absurd = 0
            return None
        reading, real = history.x(1)[0], None
        if self.surprise > gate and self._is_absurd(history):
            reading[:], self.surprise = np.nan, math.nan
        if self.suspect is not None:
            real = bool(judge and self._restored(history, judge, self.suspect))
            self.suspect, self.wild = None, self.wild + (not real)
        if (absent := np.isnan(reading)).any():
            self.missing += 1
            reading[absent] = (self.expected[0] if judge else history.rows[history.now - 1, : len(absent)])[absent]
            history.known, history.measured = history.known if judge else 0, 0
        elif self.surprise > gate:
            self.suspect, self.suspicion = reading.copy(), self.surprise
            reading[:], history.measured = self.expected[0], 0
        return real

    def _is_absurd(self, history: History) -> bool:
        """Whether the reading jumps as an error code would. If such readings persist, a new stretch starts there."""
        recent = history.x(history.keep)
        span = np.ptp(recent[:-1], axis=0)
        if not ((np.abs(recent[-1] - self.expected[0]) > _ABSURD * span) & (span > 0)).any():
            return False
        self.absurd += 1
        if self.absurd <= _MOST_ABSURD:
            self.wild += 1
            return True
        history.known = history.measured = 1
        self.surprise, self.suspect, self.wild, self.absurd = math.nan, None, self.wild - _MOST_ABSURD, 0
        return False

    def _restored(self, history: History, judge: Posterior, suspect: Array) -> bool:
        """Put the suspect back unless the newest reading is ordinary without it."""
        if math.isnan(without := self.surprise):
            return False
        place = history.rows[history.now - 1, : len(suspect)]
        stand_in, place[:] = place.copy(), suspect
        self.surprise = judge.forecast(history, self.expected)
        if self.surprise < without or without > 0.3 * self.suspicion:
            history.vouch_for_previous()
            return True
        place[:] = stand_in
        self.surprise = judge.forecast(history, self.expected)
        return False
