"""The inputs' bounds, rates, steps and travel, which always hold."""

import numpy as np

from infoloop.arrays import Array, kernel
from infoloop.online.snapshot import Stateful
from infoloop.online.spec import Input


class Actuators:
    """Converts between the user's units and scaled inputs, which are 0 at rest and 1 or -1 at the farther bound.

    The scaled `bounds`, (2, inputs), and `change` lie on each input's `grid`, which is 0 where it has no resolution.
    """

    def __init__(self, inputs: list[Input]) -> None:
        self.table = np.array(
            [[i.min, i.max, i.rest, i.max_change or np.inf, i.resolution or 0] for i in inputs]
        ).T.copy()
        lowest, highest, self.rest, change, resolution = self.table
        self.span = np.maximum(highest - self.rest, self.rest - lowest)
        self.grid, self.stepped = resolution / self.span, bool(resolution.any())
        self.bounds = np.array([self.on_grid(self.scaled(bound)) for bound in (lowest, highest)])
        self.change = self.on_grid(change / self.span)
        self.max_travel = np.array([i.max_travel or np.inf for i in inputs])

    def scaled(self, u: Array) -> Array:
        return (u - self.rest) / self.span

    def on_grid(self, u: Array, toward: Array | None = None) -> Array:
        """A scaled input, rounded `toward` another, or toward rest."""
        return _on_grid(u, 0 * self.span if toward is None else toward, self.grid) if self.stepped else u

    def command(self, wish: Array, sent: Array, acting: Array) -> Array:
        """The input nearest to a scaled `wish` that is in bounds, and within `max_change` of the one now `acting`.

        Where that leaves a choice, or that one was out of bounds, it is also within `max_change` of the last `sent`.
        """
        return _command(wish, sent, acting, self.table, self.span)


class Travel(Stateful):
    """The last input that was `sent`, and the `distance` that each has been told to move, in the user's units."""

    def __init__(self, actuators: Actuators) -> None:
        self.actuators, self.limited = actuators, bool(np.isfinite(actuators.max_travel).any())
        self.sent, self.distance, self.steps = actuators.rest.copy(), np.zeros(len(actuators.rest)), 0

    def add(self, u: Array) -> None:
        self.distance += abs(u - self.sent)
        self.sent, self.steps = u, self.steps + 1

    def afford(self, u: Array) -> Array:
        """Hold each scaled input where it is until its move, and the way back to rest, keep to `max_travel`."""
        actuators, held = self.actuators, self.actuators.scaled(self.sent)
        needed = self.distance + (np.abs(u - held) + np.abs(u)) * actuators.span
        return np.where(needed <= (self.steps + 1) * actuators.max_travel, u, held)


@kernel
def _on_grid(u: Array, toward: Array, grid: Array) -> Array:
    rounded = u.copy()
    for i in range(len(u)):
        if grid[i]:
            steps = u[i] / grid[i]
            rounded[i] = grid[i] * (np.floor(steps + 1e-9) if u[i] > toward[i] else np.ceil(steps - 1e-9))
    return rounded


@kernel
def _command(wish: Array, sent: Array, acting: Array, table: Array, span: Array) -> Array:
    u = np.empty(len(wish))
    for i in range(len(wish)):
        lowest, highest, rest, change, step = table[0, i], table[1, i], table[2, i], table[3, i], table[4, i]
        value = rest if np.isnan(wish[i]) else rest + wish[i] * span[i]
        start = acting[i] if lowest - change <= acting[i] <= highest + change else sent[i]
        for anchor in (sent[i], start):
            value = min(max(value, anchor - change), anchor + change)
            while abs(value - anchor) > change:
                value = np.nextafter(value, anchor)
        if step:
            least = np.ceil((max(lowest, min(start - change, highest - step)) - rest) / step - 1e-9)
            most = np.floor((min(highest, max(start + change, lowest + step)) - rest) / step + 1e-9)
            value = rest + step * min(max(np.rint((value - rest) / step), least), most)
        u[i] = min(max(value, lowest), highest)
    return u
