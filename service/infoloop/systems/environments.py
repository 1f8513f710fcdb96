"""Environments: settings of the inputs' variances that let hidden inputs be told apart.

Variances are arrays of shape (environments, inputs). Nothing here depends on an input's unit.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from infoloop.arrays import Array
from infoloop.notices import DataError

MAX_INPUTS = 64
MAX_ENVIRONMENTS = 256
_VARIANCE_RANGE = (1e-250, 1e250)
_ROUNDING = 1e-10
_CONFOUNDED = 1e-4  # a separation that would take millions of samples to use
_STARTS, _SWEEPS = 64, 6


@dataclass(frozen=True)
class Variability:
    """How much the environments differ. Full rank is sufficient to identify the inputs, but not necessary.

    The three figures describe `matrix` with each input measured in its smallest standard deviation.
    """

    matrix: Array
    """(environments, inputs): 1 / variance[e, i] - 1 / variance[0, i]."""
    rank: int
    condition_number: float | None
    """None when the columns are dependent."""
    stable_rank: float
    """The sum of the squared singular values over the largest."""


@dataclass(frozen=True)
class Plan:
    """What to record next."""

    variances: Array
    """(environments to record, inputs)."""
    variability: Variability
    """Of those in hand and these together."""


def plan(low_variance: ArrayLike, high_variance: ArrayLike, in_hand: Sequence[ArrayLike] = ()) -> Plan:
    """A whole plan or, given the variances of the environments `in_hand`, the best one to add."""
    if not len(in_hand):
        variances = plan_environments(low_variance, high_variance)
        return Plan(variances, variability(variances))
    recorded = _checked(in_hand, "in_hand", ndim=2)
    variances = next_environment(recorded, low_variance, high_variance)[None]
    return Plan(variances, variability(np.vstack([recorded, variances])))


def variability(variances: ArrayLike, relative_error: ArrayLike = 0.0) -> Variability:
    """Diagnose a set of environments.

    Where the variances are estimates, `relative_error` gives their standard errors, and a singular value counts
    toward the rank only if those errors cannot explain it.
    """
    precision = 1 / _checked(variances, "variances", ndim=2)
    scaled = precision / precision.max(axis=0)
    left, values, right = np.linalg.svd(scaled - scaled[0], full_matrices=False)
    left[0] -= left.sum(axis=0)  # The first environment enters every row.
    # However uncertain, an entry that towers over its column does not vanish, so larger errors are not counted.
    errors = np.sqrt(np.sum((left**2).T @ (scaled * np.minimum(relative_error, 0.1)) ** 2 * right**2, axis=1))
    # The largest singular value that unit errors would give the block which remains at each place.
    chance = 1 + np.sqrt(np.subtract.outer((len(scaled) - 1, scaled.shape[1]), np.arange(len(values)))).sum(axis=0)
    rank = int(np.sum(values > _ROUNDING + chance * errors))
    regular = len(values) == scaled.shape[1] and values[-1] > _ROUNDING
    return Variability(
        matrix=precision - precision[0],
        rank=rank,
        condition_number=float(values[0] / values[-1]) if regular else None,
        stable_rank=float(np.sum(values**2) / values[0] ** 2) if values[0] > _ROUNDING else 0.0,
    )


def separation(variances: Array) -> Array:
    """What one noise-free sample tells about the mixing of each pair of inputs, (inputs, inputs).

    With r_e = variance[e, i] / variance[e, j] it is mean(r) mean(1 / r) - 1, over the environments. It is zero
    exactly when the two inputs' variances are proportional.
    """
    relative = variances / variances.max(axis=0)
    ratios = relative.T @ (1 / relative) / len(relative)
    return np.maximum(ratios * ratios.T - 1, 0)


def plan_environments(low_variance: ArrayLike, high_variance: ArrayLike) -> Array:
    """The d + 1 best-conditioned environments within bounds on the d inputs' variances, (d + 1, d).

    The first is quiet, and in each of the others one input is loud. The variability matrix is then diagonal, and each
    entry is as large as the bounds allow.
    """
    low, high = _bounds(low_variance, high_variance)
    return np.where(np.eye(len(low) + 1, len(low), k=-1, dtype=bool), high, low)


def next_environment(variances: ArrayLike, low_variance: ArrayLike, high_variance: ArrayLike) -> Array:
    """The variances, (d,), of the best environment to add to those in hand.

    Among the corners of the bounds that raise the rank, it has the least total variance of the estimated mixing: the
    sum over the pairs of inputs of 1 / separation. That is quadratic in the choice of corner, and is minimised by
    coordinate descent from many starts.
    """
    low, high = _bounds(low_variance, high_variance)
    in_hand, size = _checked(variances, "variances", ndim=2), len(low)
    if in_hand.shape[1] != size:
        raise DataError("wrong_length", f"the bounds cover {size} inputs but the variances {in_hand.shape[1]}")
    # Column i is input i when quiet, and column size + i when loud.
    errors = 1 / (separation(np.vstack([np.tile(in_hand, 2), np.append(low, high)])) + _CONFOUNDED)
    errors *= np.tile(1 - np.eye(size), (2, 2))
    pull = errors[:, size:] - errors[:, :size]

    loud = np.random.default_rng(0).random((_STARTS, size)) < 0.5
    for i in np.tile(np.arange(size), _SWEEPS):
        loud[:, i] = np.hstack([~loud, loud]) @ pull[:, i] < -_ROUNDING * errors[i].sum()
    single = np.eye(size, dtype=bool)
    loud = np.unique(np.vstack([loud, loud[0] ^ single, single]), axis=0)
    chosen = np.hstack([~loud, loud])
    totals = np.sum(chosen @ errors * chosen, axis=1)
    # Rounding must not break ties: they go to the quieter corner.
    corners = np.where(loud, high, low)[np.lexsort((loud.sum(axis=1), np.float32(totals)))]
    reachable = min(variability(in_hand).rank + 1, size)
    return next((each for each in corners if variability(np.vstack([in_hand, each])).rank >= reachable), corners[0])


def _bounds(low_variance: ArrayLike, high_variance: ArrayLike) -> tuple[Array, Array]:
    low, high = _checked(low_variance, "low_variance", ndim=1), _checked(high_variance, "high_variance", ndim=1)
    if len(low) != len(high):
        raise DataError("wrong_length", f"low_variance has {len(low)} values but high_variance has {len(high)}")
    if np.any(low >= high):
        raise DataError("invalid_variance", f"input {np.argmax(low >= high)}: low_variance must be below high_variance")
    return low, high


def _checked(values: object, name: str, ndim: int) -> Array:
    shape = "one value for each input" + (" in each environment" if ndim == 2 else "")
    try:
        array = np.asarray(values, dtype=float)
    except ValueError as error:
        raise DataError("wrong_length", f"{name} must hold {shape}") from error
    if array.ndim != ndim or not array.size or array.shape[-1] > MAX_INPUTS:
        raise DataError("wrong_length", f"{name} must hold {shape}, for 1 to {MAX_INPUTS} inputs")
    if not np.all((array >= _VARIANCE_RANGE[0]) & (array <= _VARIANCE_RANGE[1])):
        raise DataError("invalid_variance", f"{name} must be positive and finite")
    return array
