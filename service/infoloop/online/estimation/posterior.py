"""The matrix-normal inverse-Wishart posterior of an ARX model of fixed orders, in square-root form."""

from functools import cached_property
from typing import Self

import numpy as np

from infoloop.arrays import Array, Indices, Mask
from infoloop.online.estimation import factor
from infoloop.online.estimation.arx import ArxSnapshot
from infoloop.online.estimation.history import History, lag_columns
from infoloop.online.snapshot import Stateful


class Posterior(Stateful):
    """x_{t+1} = Theta r + e, with the regressor r of `lag_columns`, under a flat prior on Theta.

    The mean is the least-squares fit, and each coefficient's marginal is the classical Student t. Nothing depends on a
    channel's unit or offset. An update costs O(size^2), however many came before.
    """

    def __init__(self, outputs: int, inputs: int, ar_order: int, input_order: int, filtered: bool = False) -> None:
        self.outputs, self.inputs, self.ar_order, self.input_order = outputs, inputs, ar_order, input_order
        self.filtered, self.depth = filtered, max(ar_order, input_order)
        self.size = len(self.columns) - outputs
        self.first_input = self.size - input_order * inputs
        self.factor = np.zeros((self.size + outputs, self.size + outputs))
        self.energy, self.peak = np.zeros((2, self.size + outputs))
        self.samples = 0
        # The sum of the rows' weights, and of their squares: both are `samples` unless rows fade.
        self.weight = self.squared_weight = 0.0

    @property
    def columns(self) -> Indices:
        return self._columns

    @cached_property
    def _columns(self) -> Indices:
        return lag_columns(self.outputs, self.inputs, self.ar_order, self.input_order, self.filtered)

    @property
    def freedom(self) -> float:
        """The degrees of freedom left to the residuals."""
        return self.weight - self.size * self.squared_weight / self.weight if self.samples else 0.0

    @property
    def live(self) -> Mask:
        """Which regressors have varied on their own, so that their coefficients are determined."""
        return (self.factor.diagonal() ** 2 > factor.DEAD * self.energy)[: self.size]

    @property
    def excited(self) -> bool:
        """Whether every input has varied in a way that the past does not explain, so that its effect can be told."""
        return factor.all_live(self.factor, self.energy, self.size - self.inputs, self.size)

    def warmed_up(self, history: History) -> bool:
        """Whether the data have made K well conditioned, and the history holds a whole regressor."""
        if history.known < self.depth or self.freedom < min(8 + self.size / 4, self.weight / 2):
            return False
        return self.samples >= 10 + self.size and self.excited

    def leverage(self, history: History) -> tuple[Array, Array]:
        regressors = self._columns[: self.size]
        return factor.leverage(self.factor, self.energy, history.rows, history.now, regressors, self.inputs)

    def freeze(self) -> ArxSnapshot:
        structure = self.outputs, self.inputs, self.ar_order, self.input_order, self.filtered
        return ArxSnapshot(structure, self.factor, self.energy, self.freedom)

    def shelf_life(self, least: int) -> int:
        """The steps for which a frozen copy serves: until the data have grown by a twelfth, or more if it is large."""
        return int(min(max(self.weight / 12, self.size / 8, least), 5000))

    def update(self, history: History, at: int, forgetting: float) -> float:
        """Learn from the measurement that follows row `at`. Returns the nats that it gave about Theta."""
        if forgetting < 1 and factor.fade(self.factor, self.energy, self.peak, self.first_input, self.size, forgetting):
            self.weight *= forgetting
            self.squared_weight *= forgetting**2
        self.samples += 1
        self.weight += 1
        self.squared_weight += 1
        return self.outputs * factor.absorb(self.factor, self.energy, history.rows, at, self._columns, self.size)

    def forecast(self, history: History, resolution: Array, out: Array) -> float:
        """Judge the newest measurement by its prediction, as `factor.forecast` does."""
        row = history.rows, history.now - 1, self._columns
        return factor.forecast(self.factor, self.energy, *row, self.first_input, self.freedom, resolution, out)

    def positions(self, columns: Indices) -> Indices:
        """Where some of this posterior's `columns` lie in its factor."""
        order = np.argsort(self._columns)
        return order[np.searchsorted(self._columns, columns, sorter=order)]

    def reduced(self, ar_order: int, input_order: int, filtered: bool) -> Self:
        """The posterior that the same rows give to a model of lower orders."""
        part = type(self)(self.outputs, self.inputs, ar_order, input_order, filtered)
        chosen = self.positions(part.columns)
        part.factor, part.energy = factor.select(self.factor, self.energy, chosen), self.energy[chosen]
        part.samples, part.weight, part.squared_weight = self.samples, self.weight, self.squared_weight
        return part
