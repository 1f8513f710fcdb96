"""The paper's rules, which look one step ahead (Poczos and Lorincz, JMLR 10, 2009).

A step yields (D / 2) log(1 + r' K^-1 r) nats about Theta, and its leverage r' K^-1 r is u' G u + 2 g' u + a constant.
"""

import numpy as np

from infoloop.arrays import Array, kernel
from infoloop.online.design.quadratic import maximise, minimise


@kernel
def most_informative(G: Array, g: Array, low: Array, high: Array, signs: Array) -> Array:
    """The vertex with the largest leverage. Over five inputs, the search has only a few starts, one at `signs`."""
    few = len(g) <= 5
    starts = np.empty((2 ** len(g) if few else 4, len(g)))
    for k in range(len(starts)):
        for i in range(len(g)):
            up = k >> i & 1 == 1 if few else (g[i] > 0, signs[i] > 0, signs[i] < 0, signs[i - 1] > 0)[k]
            starts[k, i] = high[i] if up else low[i]
    return maximise(G, g, low, high, starts)


def most_predictable(G: Array, g: Array, low: Array, high: Array) -> Array:
    """The input with the least leverage, after which the measurement tells most about the noise."""
    return minimise(G, g, low, high)
