"""The recent past of a loop, from which regressors are read without copying."""

from functools import lru_cache

import numpy as np

from infoloop.arrays import Array, Indices, kernel
from infoloop.online.estimation.factor import gather
from infoloop.online.snapshot import Stateful

RECENT_ROWS = 400
_LONG_AGO = 10_000
# A filtered regressor keeps this share of itself from one step to the next: time constants of 8 and 24 steps.
FADINGS = (7 / 8, 23 / 24)


class History(Stateful):
    """The last rows [x_t, u_{t+1}, 1, filtered] of the log, in a buffer of fixed size. Row `now` is the newest.

    The filtered regressors are fading means of x and u, at each of `FADINGS`. They run up to the row two before, which
    no longer changes.

    For each row, `known` counts the rows up to it that have no gap among them, and `measured` those in which no value
    had to be filled in.
    """

    def __init__(self, outputs: int, inputs: int, keep: int) -> None:
        self.outputs, self.inputs, self.keep = outputs, inputs, keep
        self.rows = np.zeros((keep + keep // 2, _width(outputs, inputs)))
        self.rows[:, outputs + inputs] = 1
        self.counts = np.zeros((len(self.rows), 2))
        self.now = keep - 1
        self.length = self.known = self.measured = 0

    def append(self, x: Array) -> None:
        """Start a row. Its input is zero until `hold` sets it."""
        self.counts[self.now, 0], self.counts[self.now, 1] = self.known, self.measured
        if self.now == len(self.rows) - 1:
            self.rows[: self.keep], self.counts[: self.keep] = self.rows[-self.keep :], self.counts[-self.keep :]
            self.rows[self.keep :, : self.outputs + self.inputs] = 0
            self.now = self.keep - 1
        self.now += 1
        self.length += 1
        _start_row(self.rows, self.now, x)
        self.known, self.measured = min(self.known + 1, _LONG_AGO), min(self.measured + 1, _LONG_AGO)

    def hold(self, u: Array) -> None:
        self.rows[self.now, self.outputs : self.outputs + self.inputs] = u

    def interrupt(self) -> None:
        """Let no lag reach the newest row, or any before it."""
        self.known = self.measured = 0

    def settle(self) -> None:
        """Take the plant to have rested at the newest measurement for long, whatever an earlier log said."""
        resting = np.append(self.rows[self.now, : self.outputs], np.zeros(self.inputs))
        self.rows[self.now, len(resting) + 1 :] = np.tile(resting, len(FADINGS))

    def vouch_for_previous(self) -> None:
        """Count the row before the newest as measured after all."""
        self.measured = int(self.counts[self.now - 2, 1]) + 2
        self.counts[self.now - 1, 1] = self.measured - 1

    def x(self, count: int) -> Array:
        """The last `count` measurements, or as many as there are."""
        return self.rows[self.now + 1 - min(count, self.length, self.keep) : self.now + 1, : self.outputs]

    def readings(self, skip: int = 0) -> Array:
        """The kept measurements, without stand-ins and without the newest `skip`. There is at least one row."""
        self.counts[self.now, 1] = self.measured
        x = self.x(self.keep)
        real = _where_measured(x, self.counts[self.now + 1 - len(x) : self.now + 1 - min(skip, len(x))])
        return real if len(real) else np.nan_to_num(x[:1])

    def output_weights(self) -> Array:
        """One over each output's recent standard deviation, by which outputs of any unit can be compared."""
        return _inverse_deviations(self.readings())

    def u(self, count: int) -> Array:
        """The inputs that led to those measurements."""
        return self.held(self.now - min(count, self.length, self.keep - 1), self.now)

    def held(self, start: int, stop: int) -> Array:
        """The inputs of some rows."""
        return self.rows[start:stop, self.outputs : self.outputs + self.inputs]

    def regressor(self, columns: Indices) -> Array:
        """The regressor of the next measurement."""
        return gather(self.rows, self.now, columns)

    def complete(self, count: int, depth: int) -> Indices:
        """Those of the last `count` rows that end a run of `depth` measured rows, and are followed by one more."""
        measured = np.append(self.counts[: self.now, 1], self.measured)
        first = max(self.now + 1 - count, depth)
        return first - 1 + np.flatnonzero(measured[first:] > depth)

    def table(self, rows: Indices, columns: Indices) -> Array:
        return self.rows.take(rows[:, None] * self.rows.shape[1] + columns)


@lru_cache(1024)
def lag_columns(outputs: int, inputs: int, ar_order: int, input_order: int, filtered: bool) -> Indices:
    """Where [1, filtered, x_t .. x_{t-I+1}, u_{t+2-J} .. u_{t+1}, x_{t+1}] lie in a flattened history, from the start
    of row t. The filtered regressors are left out unless `filtered` is set.

    The regressor ends with the input that is still to be chosen, and the target follows it.
    """
    width = _width(outputs, inputs)
    level = np.arange(outputs + inputs, width if filtered else outputs + inputs + 1)
    x = np.arange(outputs) - width * np.arange(ar_order)[:, None]
    u = outputs + np.arange(inputs) - width * np.arange(input_order)[::-1, None]
    return np.concatenate([level, x.ravel(), u.ravel(), width + np.arange(outputs)])


def _width(outputs: int, inputs: int) -> int:
    return (1 + len(FADINGS)) * (outputs + inputs) + 1


@kernel
def _start_row(rows: Array, now: int, x: Array) -> None:
    channels = rows.shape[1] // (1 + len(FADINGS))
    for i in range(len(x)):
        rows[now, i] = x[i]
    for k, fading in enumerate(FADINGS):
        for i in range(channels):
            at = (k + 1) * channels + 1 + i
            mean = fading * rows[now - 1, at] + (1 - fading) * rows[now - 2, i]
            # Denormal numbers are slow.
            rows[now, at] = mean if abs(mean) > 1e-120 else 0.0


@kernel
def _inverse_deviations(x: Array) -> Array:
    """Zero for a column that is constant."""
    weights = np.zeros(x.shape[1])
    for j in range(x.shape[1]):
        total = squares = 0.0
        for t in range(len(x)):
            total, squares = total + (x[t, j] - x[0, j]), squares + (x[t, j] - x[0, j]) ** 2
        if squares > 0:
            weights[j] = len(x) / np.sqrt(len(x) * squares - total**2)
    return weights


@kernel
def _where_measured(x: Array, counts: Array) -> Array:
    kept, count = np.empty((len(counts), x.shape[1])), 0
    for t in range(len(counts)):
        for j in range(x.shape[1]):
            kept[count, j] = x[t, j]
        count += counts[t, 1] > 0
    return kept[:count]
