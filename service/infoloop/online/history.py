"""The recent past of a loop, from which regressors are read without copying."""

import numpy as np

from infoloop.arrays import Array, Indices
from infoloop.online.factor import gather
from infoloop.online.snapshot import Stateful

_LONG_AGO = 10_000


class History(Stateful):
    """The last rows [x_t, u_{t+1}, 1] of the log, in a buffer of fixed size. Row `now` is the newest.

    For each row, `known` counts the rows up to it that have no gap among them, and `measured` those in which no value
    had to be filled in.
    """

    def __init__(self, outputs: int, inputs: int, keep: int) -> None:
        self.outputs, self.inputs, self.keep = outputs, inputs, keep
        self.rows = np.zeros((keep + keep // 2, outputs + inputs + 1))
        self.rows[:, -1] = 1
        self.counts = np.zeros((len(self.rows), 2))
        self.now = keep - 1
        self.length = self.known = self.measured = 0

    def append(self, x: Array) -> None:
        """Start a row. Its input is zero until `hold` sets it."""
        self.counts[self.now, 0], self.counts[self.now, 1] = self.known, self.measured
        if self.now == len(self.rows) - 1:
            self.rows[: self.keep], self.counts[: self.keep] = self.rows[-self.keep :], self.counts[-self.keep :]
            self.rows[self.keep :, :-1] = 0
            self.now = self.keep - 1
        self.now += 1
        self.length += 1
        self.rows[self.now, : self.outputs] = x
        self.known, self.measured = min(self.known + 1, _LONG_AGO), min(self.measured + 1, _LONG_AGO)

    def hold(self, u: Array) -> None:
        self.rows[self.now, self.outputs : -1] = u

    def interrupt(self) -> None:
        """Let no lag reach the newest row, or any before it."""
        self.known = self.measured = 0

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
        real = self.counts[self.now + 1 - len(x) : self.now + 1, 1] > 0
        real[max(len(x) - skip, 0) :] = False
        return x[real] if real.any() else np.nan_to_num(x[:1])

    def u(self, count: int) -> Array:
        """The inputs that led to those measurements."""
        return self.rows[self.now - min(count, self.length, self.keep - 1) : self.now, self.outputs : -1]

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


def lag_columns(outputs: int, inputs: int, ar_order: int, input_order: int) -> Indices:
    """Where [1, x_t .. x_{t-I+1}, u_{t+2-J} .. u_{t+1}, x_{t+1}] lie in a flattened history, from the start of row t.

    The regressor ends with the input that is still to be chosen, and the target follows it.
    """
    width = outputs + inputs + 1
    x = np.arange(outputs) - width * np.arange(ar_order)[:, None]
    u = outputs + np.arange(inputs) - width * np.arange(input_order)[::-1, None]
    return np.concatenate([[width - 1], x.ravel(), u.ravel(), width + np.arange(outputs)])
