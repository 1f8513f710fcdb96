"""One monitor of the innovations, which tells outliers, disturbances and a changed plant apart.

An innovation is a reading less its prediction. One beyond the gate raises an alarm, and what follows decides its cause:

    the next reading follows from the prediction    an outlier        the prediction stands in for it
    it follows from the reading, after a calm       a disturbance     the rows that it reaches are not learnt
    the same, soon after another, or a new input    a changed plant   everything is learnt
"""

import math

import numpy as np

from infoloop.arrays import Array, kernel
from infoloop.online.estimation.history import History
from infoloop.online.estimation.posterior import Posterior
from infoloop.online.settings import Settings
from infoloop.online.snapshot import Stateful


def gate(settings: Settings, freedom: float) -> float:
    """The gate in scales of a Student t, which is the wider the less is known of the noise."""
    return settings.gate + 120 / freedom if freedom >= 10 else (settings.gate + 12) * (10 / freedom) ** 2


class InnovationMonitor(Stateful):
    """Puts the prediction in the place of a reading that is missing, or is a `suspect` until the next one comes.

    `recent` holds the innovations of real readings, the newest first, less the share that the coefficients' own
    uncertainty explains. `surprise` is the newest reading's, in gates; NaN if it is missing or cannot be judged.
    """

    def __init__(self, settings: Settings, outputs: int, inputs: int, keep: int) -> None:
        self.settings = settings
        # For the newest reading: the mean that was expected, its scale, and its entry in `recent`.
        self.forecast, self.surprise = np.zeros((3, outputs)), math.nan
        self.recent = np.zeros((keep, outputs))
        self.suspect: Array | None = None
        self.suspect_was_real: bool | None = None
        self.suspicion, self.largest_inputs = 0.0, np.zeros(inputs)
        self.missing = self.wild = self.absurd = self.stand_ins = 0
        self.last_alarm = self.last_record = self.held_until = 0
        # The last reading, and the smallest change between two: a sensor's step, if it has one.
        self.last, self.resolution = np.full(outputs, np.nan), np.zeros(outputs)

    def check(self, history: History, judge: Posterior | None) -> None:
        """Judge the newest row, and the suspect before it."""
        reading, self.suspect_was_real = history.rows[history.now, : len(self.last)], None
        if _advance(history.rows, history.now, self.last, self.resolution, self.recent, self.largest_inputs):
            self.last_record = history.length
        self._judge(history, judge)
        if self.surprise <= 1 and self.suspect is None:
            self.recent[0], self.absurd, self.stand_ins = self.forecast[2], 0, 0
            return
        if self.surprise > 1 and self._is_absurd(history, reading):
            reading[:], self.surprise = np.nan, math.nan
        if self.suspect is not None:
            self.suspect_was_real = real = bool(judge and self._restored(history, judge, self.suspect))
            self.suspect, self.wild = None, self.wild + (not real)
        if (absent := np.isnan(reading)).any():
            self.missing, self.stand_ins = self.missing + 1, self.stand_ins + 1
            if judge and self.stand_ins <= self.settings.stand_ins and self._is_plausible(history):
                reading[absent], history.measured = self.forecast[0, absent], 0
            else:
                reading[absent] = history.rows[history.now - 1, : len(absent)][absent]
                history.interrupt()
        elif self.surprise > 1 and self._is_plausible(history):
            self.suspect, self.suspicion = np.array([reading, self.forecast[2]]), self.surprise
            reading[:], history.measured = self.forecast[0], 0
        elif judge:
            self.recent[0] = self.forecast[2]
            if self.surprise > 1:
                self._alarm(history.length, judge)

    def _judge(self, history: History, judge: Posterior | None) -> None:
        self.surprise = math.nan
        if judge:
            error = judge.forecast(history, self.resolution, self.forecast)
            self.surprise = error / gate(self.settings, judge.freedom)

    def _alarm(self, row: int, judge: Posterior) -> None:
        """A knock is an input that nobody reported, and the rows whose lags reach it would decide the fit."""
        if row - self.last_alarm > self.settings.memory and row - self.last_record > len(self.recent):
            self.held_until = row + judge.depth + self.settings.slow_lag
        self.last_alarm = row

    def _is_plausible(self, history: History) -> bool:
        """Whether the prediction is fit to stand in. A poor model's would run away."""
        return not _beyond(history, self.forecast[0], 0.5)

    def _is_absurd(self, history: History, reading: Array) -> bool:
        """Whether the reading jumps as an error code would. If such readings persist, a new stretch starts there."""
        if not _beyond(history, reading, self.settings.absurd):
            return False
        self.absurd += 1
        if self.absurd <= self.settings.stand_ins:
            self.wild += 1
            return True
        history.known = history.measured = 1
        self.surprise, self.suspect, self.wild, self.absurd = math.nan, None, self.wild - self.settings.stand_ins, 0
        return False

    def _restored(self, history: History, judge: Posterior, suspect: Array) -> bool:
        """Put the suspect back unless the newest reading is ordinary without it."""
        if math.isnan(without := self.surprise):
            return False
        place = history.rows[history.now - 1, : len(self.last)]
        stand_in, place[:] = place.copy(), suspect[0]
        self._judge(history, judge)
        if self.surprise < without or without > 0.3 * self.suspicion:
            history.vouch_for_previous()
            self.recent[1] = suspect[1]
            self._alarm(history.length - 1, judge)
            return True
        place[:] = stand_in
        self._judge(history, judge)
        return False


def _beyond(history: History, x: Array, spans: float) -> bool:
    """Whether a value lies more than so many `spans` outside the range of an output's earlier readings."""
    earlier = history.readings(skip=1)
    lowest, highest = earlier.min(axis=0), earlier.max(axis=0)
    outside = np.maximum(x - highest, lowest - x)
    return bool(((outside > spans * (highest - lowest)) & (highest > lowest)).any())


@kernel
def _advance(rows: Array, now: int, last: Array, resolution: Array, recent: Array, largest: Array) -> bool:
    """Returns whether an input was clearly larger than any before, which explains an alarm better than a knock does."""
    for i in range(len(last)):
        change, last[i] = abs(rows[now, i] - last[i]), rows[now, i]
        if change > 0 and (change < resolution[i] or resolution[i] == 0):
            resolution[i] = change
    for age in range(len(recent) - 1, -1, -1):
        for i in range(len(last)):
            recent[age, i] = recent[age - 1, i] if age else 0.0
    record = False
    for j in range(len(largest)):
        size = abs(rows[now - 1, len(last) + j])
        if size > 1.1 * largest[j]:
            record, largest[j] = True, size
    return record
