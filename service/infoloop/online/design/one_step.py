"""The paper's rules, which look one step ahead. A step yields (D / 2) log(1 + r' K^-1 r) nats about Theta."""

import numpy as np

from infoloop.arrays import Array, Indices, kernel
from infoloop.online.design.quadratic import maximise, minimise
from infoloop.online.estimation import factor
from infoloop.online.estimation.history import History
from infoloop.online.estimation.posterior import Posterior

_ENUMERATED_INPUTS = 5


def most_informative(posterior: Posterior, history: History, low: Array, high: Array, signs: Array) -> Array:
    """The input on a box with the largest r' K^-1 r. Among many inputs the search has a few starts, one at `signs`."""
    return _best_vertex(*_leverage_of_input(posterior, history), low, high, signs)


def most_predictable(posterior: Posterior, history: History, low: Array, high: Array) -> Array:
    """The input on a box with the least r' K^-1 r, after which the measurement tells most about the noise."""
    return minimise(*_leverage_of_input(posterior, history), low, high)


def _leverage_of_input(posterior: Posterior, history: History) -> tuple[Array, Array]:
    regressors = posterior.columns[: posterior.size]
    return _leverage(posterior.factor, posterior.energy, history.rows, history.now, regressors, posterior.inputs)


@kernel
def _leverage(U: Array, energy: Array, rows: Array, now: int, columns: Indices, inputs: int) -> tuple[Array, Array]:
    """G and g such that r' K^-1 r = u' G u + 2 g' u + a constant.

    The new input u ends the regressor, so it meets only the last block of the factor.
    """
    row, past = factor.gather(rows, now, columns), len(columns) - inputs
    factor.eliminate(U, energy, row, past)
    inverse = factor.invert(U, energy, past, len(columns))
    G, g = np.empty((inputs, inputs)), np.zeros(inputs)
    for i in range(inputs):
        for j in range(inputs):
            product = 0.0
            for k in range(inputs):
                product += inverse[i, k] * inverse[j, k]
            G[i, j] = product
            g[i] += product * row[past + j]
    return G, g


@kernel
def _best_vertex(G: Array, g: Array, low: Array, high: Array, signs: Array) -> Array:
    few = len(g) <= _ENUMERATED_INPUTS
    starts = np.empty((2 ** len(g) if few else 4, len(g)))
    for k in range(len(starts)):
        for i in range(len(g)):
            up = k >> i & 1 == 1 if few else (g[i] > 0, signs[i] > 0, signs[i] < 0, signs[i - 1] > 0)[k]
            starts[k, i] = high[i] if up else low[i]
    return maximise(G, g, low, high, starts)
