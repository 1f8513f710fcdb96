"""The portmanteau test (Ljung and Box, 1978): for white errors, `T (T + 2) sum_k r_k^2 / (T - k)` is chi-squared."""

import numpy as np
from scipy.special import chdtrc

from infoloop.arrays import Array


def portmanteau(correlations: Array, rows: int) -> Array:
    """The p-value of the first 1, 2, ... lags together, from correlations (lags, ...) of series of unit variance."""
    lags = np.arange(1, len(correlations) + 1)
    squares = np.sum(correlations.reshape(len(lags), -1) ** 2, axis=1)
    return chdtrc(correlations[0].size * lags, rows * (rows + 2) * np.cumsum(squares / np.maximum(rows - lags, 1)))
