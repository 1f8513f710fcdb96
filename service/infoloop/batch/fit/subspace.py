"""Models of every order from the covariance of a sliding window: the starting points of the search.

Either route predicts the window's future outputs from its past, and takes the leading singular directions of that
prediction as the states. The matrices then come from a regression on those states.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import lapack

from infoloop.arrays import Array, Indices, Mask
from infoloop.batch.fit.record import Record
from infoloop.batch.numerics.criteria import penalty
from infoloop.batch.regression import chunks
from infoloop.systems.state_space import StateSpace

MAX_ORDER = 64

Route = Literal["n4sid", "predictor"]
"""Van Overschee and De Moor's N4SID, or Chiuso's reduction of a long ARX model.

Only the second holds under feedback.
"""


@dataclass(frozen=True)
class Moments:
    """Sums and products of windows of `length` rows `[u, x]`, oldest first."""

    gram: Array
    total: Array
    count: int
    length: int

    @classmethod
    def of(cls, record: Record, length: int) -> "Moments":
        """Add up all the windows."""
        firsts = record.windows(length)
        table = np.hstack([record.u, record.filled])
        width = length * table.shape[1]
        windows = sliding_window_view(table.ravel(), width)[:: table.shape[1]]
        gram, total = np.zeros((width, width)), np.zeros(width)
        for part in chunks(len(firsts)):
            block = windows[firsts[part]]
            gram += block.T @ block
            total += np.ones(len(block)) @ block
        return cls(gram, total, len(firsts), length)

    @cached_property
    def mean(self) -> Array:
        """The mean window."""
        return self.total / max(self.count, 1)

    @cached_property
    def covariance(self) -> Array:
        """The covariance of the window."""
        return self.gram / max(self.count, 1) - np.outer(self.mean, self.mean)


@dataclass(frozen=True)
class Realisation:
    """The regression of `[x_t, s_{t+1}]` on `[u_t, s_t]`, from which each lower order is read."""

    covariance: Array
    mean: Array
    direct: Mask
    outputs: int

    @classmethod
    def of(cls, moments: Moments, direct: Mask, route: Route) -> "Realisation":
        """Find the states from the window's first half."""
        inputs, channels = len(direct), len(moments.total) // moments.length
        past = moments.length // 2 * channels
        covariance = moments.covariance
        root = cholesky(covariance[:past, :past])
        if route == "predictor":
            prediction = _arx_prediction(covariance, past, channels, direct) @ root
        else:
            prediction, root = _oblique_prediction(covariance, past, channels, inputs)
        _, vectors = np.linalg.eigh(prediction @ prediction.T)
        leading = vectors[:, ::-1][:, :MAX_ORDER].T @ prediction
        leading /= np.linalg.norm(leading, axis=1, keepdims=True) + 1e-100
        states = lapack.dtrtrs(root, leading.T, lower=True, trans=1)[0].T
        picker = np.zeros((channels + 2 * len(states), past + channels))
        picker[:channels, past:] = np.eye(channels)
        picker[channels : channels + len(states), :past] = picker[channels + len(states) :, channels:] = states
        known = slice(past + channels)
        return cls(
            picker @ covariance[known, known] @ picker.T, picker @ moments.mean[known], direct, channels - inputs
        )

    @property
    def largest(self) -> int:
        """The highest order on offer."""
        return (len(self.mean) - len(self.direct) - self.outputs) // 2

    def best_order(self, orders: Sequence[int], rows: int) -> int:
        """Of these orders, the one whose states predict the next outputs best by Schwarz's criterion."""
        inputs, orders = len(self.direct), [order for order in orders if order <= self.largest]
        given = np.concatenate([np.flatnonzero(self.direct), inputs + self.outputs + np.arange(max(orders))])
        columns = np.concatenate([given, inputs + np.arange(self.outputs)])
        parts = cholesky(self.covariance[columns][:, columns])[len(given) :, self.direct.sum() :]
        misfits = [np.linalg.slogdet(parts[:, n:] @ parts[:, n:].T + 1e-9 * np.eye(self.outputs))[1] for n in orders]
        each = penalty("bic", inputs + 2 * self.outputs, rows)
        return orders[int(np.argmin(rows * np.array(misfits) + each * np.array(orders)))]

    def plant(self, order: int) -> StateSpace:
        """The model from u to x, without offsets."""
        return self._regress(order, len(self.direct))

    def predictor(self, order: int) -> StateSpace:
        """The model from `[u, x]` to the prediction of x, without offsets."""
        return self._regress(order, len(self.direct) + self.outputs)

    def _regress(self, order: int, inputs: int) -> StateSpace:
        channels = len(self.direct) + self.outputs
        states, passing = channels + np.arange(order), np.flatnonzero(self.direct)
        transition = regress(self.covariance, np.concatenate([states, np.arange(inputs)]), states + self.largest)
        readout = regress(self.covariance, np.concatenate([states, passing]), np.arange(len(self.direct), channels))
        D = np.zeros((self.outputs, inputs))
        D[:, passing] = readout[:, order:]
        return StateSpace.linear(transition[:, :order], transition[:, order:], readout[:, :order], D)


def cholesky(covariance: Array) -> Array:
    """The lower factor of a covariance of standardised signals, with the least ridge that rounding calls for."""
    for ridge in 10.0 ** np.arange(-12, 1, 2):
        root, failed = lapack.dpotrf(covariance + ridge * np.eye(len(covariance)), lower=True)
        if not failed:
            return root
    raise np.linalg.LinAlgError("the matrix is not a covariance")


def regress(covariance: Array, regressors: Indices, targets: Indices) -> Array:
    """Least-squares coefficients (targets, regressors) from the covariance of both."""
    if not len(regressors) or not len(targets):
        return np.zeros((len(targets), len(regressors)))
    rows = covariance[regressors]
    return lapack.dpotrs(cholesky(rows[:, regressors]), rows[:, targets], lower=True)[0].T


def _arx_prediction(covariance: Array, past: int, channels: int, direct: Mask) -> Array:
    """What the past adds to each coming one-step prediction of an ARX model that spans it."""
    outputs = np.arange(past + len(direct), past + channels)
    arx = regress(covariance, np.concatenate([np.arange(past), past + np.flatnonzero(direct)]), outputs)
    prediction = np.zeros((past // channels, len(outputs), past))
    for step, block in enumerate(prediction):
        block[:, step * channels :] = arx[:, : past - step * channels]
    return prediction.reshape(-1, past)


def _oblique_prediction(covariance: Array, past: int, channels: int, inputs: int) -> tuple[Array, Array]:
    """The past's part in the regression of future outputs on it and on future inputs, and the past's factor."""
    future = np.arange(past, len(covariance))
    is_input = future % channels < inputs
    order = np.concatenate([future[is_input], np.arange(past), future[~is_input]])
    root = cholesky(covariance[order][:, order])[is_input.sum() :, is_input.sum() :]
    prediction, beside_inputs = root[past:, :past], root[:past, :past]
    alone = cholesky(covariance[:past, :past])
    return prediction @ lapack.dtrtrs(beside_inputs, alone, lower=True)[0], alone
