"""How close an estimate is to the hidden truth. Every score is a fraction, and 0 is perfect."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from infoloop_sim.plant import Plant, arx_impulse_response

Groups = Sequence[Sequence[int]]


def relative_error(estimate: ArrayLike, truth: ArrayLike) -> float:
    """||estimate - truth|| / ||truth|| over all entries."""
    return float(np.linalg.norm(np.subtract(estimate, truth)) / np.linalg.norm(np.asarray(truth)))


def impulse_error(plant: Plant, F: ArrayLike, B: ArrayLike) -> float:
    """The relative error of an ARX model's impulse response over `plant.memory` steps.

    It is the root mean square of each output's own relative error, with each input measured in its range, so units do
    not matter. A model whose response overflows scores infinity.
    """
    ranges = np.array([channel["max"] - channel["min"] for channel in plant.inputs])
    truth = plant.impulse_response() * ranges
    with np.errstate(over="ignore", invalid="ignore"):
        error = arx_impulse_response(F, B, plant.memory) * ranges - truth
        score = np.sqrt(np.mean(np.sum(error**2, axis=(0, 2)) / np.sum(truth**2, axis=(0, 2))))
    return float(score) if np.isfinite(score) else np.inf


def parameter_error(plant: Plant, F: ArrayLike, B: ArrayLike) -> float | None:
    """The relative error of all of F and B; None unless the plant is an ARX model of just these orders."""
    truth = plant.arx()
    if truth is None or (np.shape(F), np.shape(B)) != (truth[0].shape, truth[1].shape):
        return None
    return relative_error(np.append(F, B), np.append(*truth))


def amari_index(product: ArrayLike, found: Groups, truth: Groups) -> float:
    """Equation (5) of Szabó and Lőrincz (2008): how far `product` = demixing @ mixing is from a block permutation.

    `found` groups its rows and `truth` its columns. The rows of each group are first made orthonormal, so that their
    scale does not count, and a block weighs by its mean magnitude, so that sizes may differ. Wrong sizes score 1.
    """
    if sorted(map(len, found)) != sorted(map(len, truth)):
        return 1.0
    bases = [np.linalg.qr(np.asarray(product)[list(rows)].T).Q for rows in found]
    weights = np.array([[np.abs(basis[list(columns)]).mean() for columns in truth] for basis in bases])
    leak = sum(np.sum(weights.sum(axis) / weights.max(axis) - 1) for axis in (0, 1))
    return float(leak / max(2 * len(truth) * (len(truth) - 1), 1))
