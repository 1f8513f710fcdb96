"""A quick test of whether a search is worth its time: the score test of Luukkonen, Saikkonen and Teraesvirta (1988).

The linear model's errors are regressed on the responses that small nonlinear elements would add. Both sides first
pass the filter that whitens the errors, so for a linear plant `rows R^2` is chi-squared.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from infoloop.arrays import Array
from infoloop.batch.numerics.marquardt import solve
from infoloop.systems.state_space import StateSpace

_LAGS = 6


def p_value(plant: StateSpace, runs: Sequence[tuple[Array, Array, Array]], standstill: float) -> float:
    """For a plant with one output, and for each stretch its delayed inputs, simulated output and errors."""
    plant = replace(plant, input_offset=0 * plant.input_offset, output_offset=np.zeros(1))
    units, tables = np.eye(plant.B.shape[1]), []
    strongest = units[np.abs(plant.markov(50)).sum(axis=(0, 1)).argmax()]
    for u, y, errors in runs:
        x = y + np.nan_to_num(errors)
        last = np.append(x[0], x[:-1]) if plant.D.any() else x  # No regressor may know its own row's error.
        change, moved = np.diff(y, prepend=y[0]), np.diff(last, prepend=last[0]).round(9)
        drives = [
            np.outer(f, unit) for v, unit in zip(u.T, units, strict=True) for f in (v * v, v * v * v, _direction(v))
        ]
        drives += [np.outer(f, strongest) for f in (y * y, y * y * y, np.sign(last - standstill), np.sign(moved))]
        responses = (plant.simulate(drive)[:, 0] for drive in drives)
        tables.append(np.column_stack([errors, np.ones(len(y)), y, change, y * y, y * y * y, *responses]))
    table = whitened([each[~np.isnan(each[:, 0])] for each in tables])
    gram = table.T @ table
    if not np.isfinite(gram).all():
        return 0.0
    linear, whole = (gram[0, 0] - gram[0, 1:k] @ solve(gram[1:k, 1:k], gram[0, 1:k], 1e-10) for k in (4, len(gram)))
    return float(chdtrc(len(gram) - 4, len(table) * (1 - whole / linear)))


def whitened(parts: Sequence[Array]) -> Array:
    """The rows of all tables, after the filter that makes their first column white."""
    lagged = np.concatenate(
        [np.lib.stride_tricks.sliding_window_view(part, _LAGS + 1, axis=0) for part in parts if len(part) > _LAGS]
    )
    gram = lagged[:, 0].T @ lagged[:, 0]
    return lagged @ np.append(-solve(gram[:-1, :-1], gram[:-1, -1], 1e-10), 1.0)


def _direction(v: Array) -> Array:
    """The sign of the last change."""
    changes = np.sign(np.diff(v, prepend=v[0]))
    return changes[np.maximum.accumulate(np.arange(len(v)) * (changes != 0))]
