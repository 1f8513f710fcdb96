"""Scores of what was recovered up to order and scale."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from infoloop_sim.arrays import Array


def mcc(truth: Sequence[Array], estimate: Sequence[Array]) -> float:
    """The mean absolute correlation of the controls over all environments, paired by linear assignment.

    1 is perfect. A control that is missing, empty or constant counts as 0.
    """
    true, found = (np.vstack(parts) - np.vstack(parts).mean(axis=0) for parts in (truth, estimate))
    cosines = np.abs(_cosines(true, found))
    return float(cosines[linear_sum_assignment(cosines, maximize=True)].sum() / len(cosines))


def markov_error(truth: Array, estimate: Array) -> float:
    """The root mean square of the inputs' relative errors, in their best order and scale; (lags, outputs, inputs)."""
    true, found = (
        parameters[: min(len(truth), len(estimate))].reshape(-1, parameters.shape[2])
        for parameters in (truth, estimate)
    )
    explained = _cosines(true, found) ** 2
    return float(np.sqrt(max(1 - explained[linear_sum_assignment(explained, maximize=True)].sum() / len(explained), 0)))


def _cosines(left: Array, right: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.nan_to_num((left / np.linalg.norm(left, axis=0)).T @ (right / np.linalg.norm(right, axis=0)))
