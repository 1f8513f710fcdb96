"""Tests that a model's prediction errors are white, and as large as it says."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from infoloop.arrays import Array
from infoloop.batch.numerics.whiteness import portmanteau
from infoloop.batch.regression import lagged_products

_LAGS = 6


@dataclass(frozen=True)
class Whiteness:
    chance: float
    """The smallest p-value over the spans of lags from 1 up."""
    excess: float
    """The largest correlation in time."""
    restless: tuple[int, ...]
    """The environments in which some combination of the errors is clearly larger than the model allows."""

    @classmethod
    def of(cls, innovations: Sequence[Array]) -> "Whiteness":
        """Test each environment's standardised innovations, (rows, outputs), about their mean."""
        rows = sum(map(len, innovations))
        means = np.array([np.einsum("ti->i", part) / np.sqrt(len(part)) for part in innovations])
        products = np.sum([lagged_products(part, range(1, _LAGS + 1)) for part in innovations], axis=0)
        correlations = (products - means.T @ means) / rows
        chances = portmanteau(correlations, rows)
        lengths = np.array([len(part) for part in innovations])
        largest = np.sqrt(np.linalg.eigvalsh([part.T @ part / len(part) for part in innovations])[:, -1])
        restless = np.flatnonzero(largest > 1.1 + (4 + np.sqrt(len(means.T))) / np.sqrt(lengths))
        return cls(float(chances.min()), float(np.abs(correlations).max()), tuple(restless.tolist()))
