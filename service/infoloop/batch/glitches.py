"""Wild readings, such as a sensor's error code, which would bend any fit."""

import numpy as np

from infoloop.arrays import Array, Indices, Mask
from infoloop.batch.series import runs
from infoloop.notices import Notice, listed

_TIMES_THE_USUAL_STEP = 10
_SAMPLED_ROWS = 1024
_FEW_LEAPS = 4


def without_wild_inputs(u: Array) -> tuple[Array, Indices]:
    """Blank the rows where an input that is often on the move lies a hundred times beyond its usual range."""
    low, lower_quartile, upper_quartile, high = _quantiles(u, 0.02, 0.25, 0.75, 0.98)
    margin = np.where(upper_quartile > lower_quartile, 100 * (high - low), np.inf)
    rows = np.unique(np.flatnonzero((u < low - margin) | (u > high + margin)) // max(u.shape[1], 1))
    return blanked(u, rows), rows


def without_leaps(x: Array, labels: list[str], u: Array | None = None, reach: int = 0) -> tuple[Array, list[Notice]]:
    """Blank each output where it leaps away, sticks and leaps back, unless an input leapt in the last `reach` rows."""
    clean, notices = x, []
    for index, label in enumerate(labels):
        if len(rows := _glitches(x[:, index], [] if u is None else list(u.T), reach)):
            clean = x.copy() if clean is x else clean
            clean[rows, index] = np.nan
            message = f"{label} leaps away and back at {listed(rows)}: those values were left out as glitches"
            notices.append(Notice("outliers", message))
    return clean, notices


def blanked(table: Array, rows: Indices) -> Array:
    """The table with these rows missing."""
    if len(rows):
        table = table.copy()
        table[rows] = np.nan
    return table


def _glitches(column: Array, inputs: list[Array], reach: int) -> Indices:
    """The rows of each spell of one value that lies between two opposite leaps, or between a leap and an end."""
    steps, none = np.diff(column), np.empty(0, np.int64)
    if not (leaps := _leaps(steps)).any():
        return none
    sizes = np.abs(steps)
    low, high = _quantiles(column[1:][sizes > 0], 0.05, 0.95)
    # In a coarse signal that mostly stands still, one digit is no leap.
    leaps &= sizes > max((high - low) / 2, _TIMES_THE_USUAL_STEP * sizes[sizes > 0].min())
    edges = np.flatnonzero(np.r_[True, steps != 0, True])
    bounded = np.r_[True, leaps, True][edges]
    spells = np.column_stack([edges[:-1], edges[1:]])[bounded[:-1] & bounded[1:]]
    entering, leaving = np.pad(steps, 1)[spells.T]
    turn, values = entering * leaving, column[spells[:, 0]]
    wild = ((turn < 0) & (np.diff(spells)[:, 0] == 1)) | ((turn <= 0) & ((values < low) | (values > high)))
    first_leap = np.where(spells[:, 0] > 0, spells[:, 0], spells[:, 1])
    for each in inputs:
        causes = 1 + runs(_leaps(np.diff(each)))[:, 0]
        caused = np.searchsorted(causes, first_leap - reach) < np.searchsorted(causes, first_leap, "right")
        if len(causes) >= _FEW_LEAPS:  # Then its other leaps show how much it can do.
            usual = np.median(np.maximum.reduceat(np.nan_to_num(sizes), causes - 1))
            caused &= np.maximum(np.abs(entering), np.abs(leaving)) < _TIMES_THE_USUAL_STEP * usual
        wild &= ~caused
    if not inputs and wild.sum() >= _FEW_LEAPS:  # Hidden inputs may be pulses, but only an error code repeats exactly.
        readings, counts = np.unique(values[wild], return_counts=True)
        wild &= np.isin(values, readings[2 * counts > wild.sum()])
    return np.concatenate([none, *(np.arange(*spell) for spell in spells[wild])]) if high > low else none


def _leaps(steps: Array) -> Mask:
    sizes = np.abs(steps)
    return sizes > _TIMES_THE_USUAL_STEP * _quantiles(sizes, 0.9)[0]


def _quantiles(table: Array, *levels: float) -> Array:
    """Quantiles down the rows, from a sample of those that are complete. No period of the rows can bias it."""
    if len(table) > _SAMPLED_ROWS:
        table = table[(np.arange(_SAMPLED_ROWS) * np.sqrt(2) % 1 * len(table)).astype(np.int64)]
    known = np.sort(table[~np.isnan(table).any(axis=tuple(range(1, table.ndim)))], axis=0)
    if not len(known):
        return np.full((len(levels), *table.shape[1:]), np.nan)
    return known[(np.array(levels) * (len(known) - 1)).astype(np.int64)]
