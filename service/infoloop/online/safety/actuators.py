"""The inputs' bounds and rates, which always hold exactly."""

import numpy as np

from infoloop.arrays import Array, kernel
from infoloop.online.spec import Input


class Actuators:
    """Converts between the user's units and scaled inputs, which are 0 at rest and 1 or -1 at the farther bound."""

    def __init__(self, inputs: list[Input]) -> None:
        self.table = np.array([[i.min, i.max, i.rest, i.max_change or np.inf] for i in inputs]).T.copy()
        lowest, highest, self.rest, change = self.table
        self.span = np.maximum(highest - self.rest, self.rest - lowest)
        self.low, self.high, self.change = self.scaled(lowest), self.scaled(highest), change / self.span
        self.rate_limited = bool((self.change < self.high - self.low).any())

    def scaled(self, u: Array) -> Array:
        return (u - self.rest) / self.span

    def within(self, amplitude: Array) -> tuple[Array, Array]:
        """The bounds on a scaled input that stays within `amplitude` of rest."""
        return np.maximum(self.low, -amplitude), np.minimum(self.high, amplitude)

    def within_reach(self, previous: Array) -> tuple[Array, Array]:
        """The bounds on the next scaled input."""
        if not self.rate_limited:
            return self.low, self.high
        previous = np.clip(previous, self.low, self.high)
        return np.maximum(self.low, previous - self.change), np.minimum(self.high, previous + self.change)

    def command(self, wish: Array, sent: Array, acting: Array) -> Array:
        """The input nearest to a scaled `wish` that is in bounds and within `max_change` of the one now `acting`.

        Where that leaves a choice, it is also within `max_change` of the last one `sent`.
        """
        return _command(wish, sent, acting, self.table, self.span)


@kernel
def _command(wish: Array, sent: Array, acting: Array, table: Array, span: Array) -> Array:
    u = np.empty(len(wish))
    for i in range(len(wish)):
        lowest, highest, rest, change = table[0, i], table[1, i], table[2, i], table[3, i]
        value = rest if np.isnan(wish[i]) else rest + wish[i] * span[i]
        for anchor in (sent[i], acting[i]):
            value = min(max(value, anchor - change), anchor + change)
            while abs(value - anchor) > change:
                value = np.nextafter(value, anchor)
        u[i] = min(max(value, lowest), highest)
    return u
