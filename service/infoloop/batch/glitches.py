"""Readings that would bend any fit: a sensor's error code, a frozen sensor, an angle that wraps."""

import numpy as np

from infoloop.arrays import Array, Indices, Mask
from infoloop.batch.series import runs
from infoloop.notices import Notice, listed

_TIMES_THE_USUAL_STEP = 10
_SAMPLED_ROWS = 1024
_FEW_LEAPS = 4
_NEARBY = 30
_SHORTEST_FREEZE = 8


def without_wild_inputs(u: Array, x: Array | None = None) -> tuple[Array, Indices]:
    """Blank the rows where an input that is often on the move lies a hundred times beyond its usual range.

    A blow that the outputs x answer is no glitch.
    """
    low, lower_quartile, upper_quartile, high = _quantiles(u, 0.02, 0.25, 0.75, 0.98)
    margin = np.where(upper_quartile > lower_quartile, 100 * (high - low), np.inf)
    wild = np.asarray(((u < low - margin) | (u > high + margin)).any(axis=1))
    if x is not None:
        for start, stop in runs(wild)[:_SAMPLED_ROWS]:
            before, after = x[max(start - _NEARBY, 0) : start], x[stop : stop + _NEARBY]
            wild[start:stop] = not (len(before) > 2 and len(after) and np.any(_span(after) > 5 * _span(before)))
    return blanked(u, rows := np.flatnonzero(wild)), rows


def without_freezes(x: Array, labels: list[str]) -> tuple[Array, list[Notice]]:
    """Blank each output where it repeats one value for longer than its noise allows, or until a leap catches up."""
    clean, notices = x, []
    for index, label in enumerate(labels):
        if len(spells := _freezes(np.diff(x[:, index]))):
            clean = x.copy() if clean is x else clean
            for start, stop in spells:
                clean[start + 1 : stop + 1, index] = np.nan
            rows = listed(f"{start + 1} to {stop}" for start, stop in spells)
            notices.append(Notice("stuck_sensor", f"{label} is frozen in rows {rows}: those values were left out"))
    return clean, notices


def unwrapped(x: Array, labels: list[str]) -> tuple[Array, list[Notice]]:
    """Join up each output that is an angle: one that spans a turn, and jumps from one end of it to the other."""
    clean, notices = x, []
    for index, span in enumerate(_span(x)):
        for turn in (turn for turn in (360.0, 2 * np.pi) if 0.8 * turn < span < 1.02 * turn):
            known = ~np.isnan(x[:, index])
            values = x[known, index]
            sizes, joined = np.abs(np.diff(values)), np.unwrap(values, period=turn)
            ends = np.array([values.min(), values.max()]) / turn
            placed = min(np.abs(ends - [0, 1]).max(), np.abs(ends - [-0.5, 0.5]).max()) < 0.15
            # An angle crosses the join at its usual pace. A signal that switches between two levels does not.
            paces, jumps = np.abs(np.diff(joined)), sizes > turn / 2
            moves = jumps.any() and np.median(paces[jumps]) <= 3 * paces[~jumps].max(initial=0.0)
            moves = moves and np.ptp(joined) > 8 * np.median(paces) > 0
            if placed and moves and sizes.max() > 0.7 * turn and not np.any(np.abs(sizes / turn - 0.5) < 0.1):
                clean = x.copy() if clean is x else clean
                clean[known, index] = joined
                message = f"{labels[index]} wraps at {turn:.4g}, so it was taken for an angle and unwrapped"
                notices.append(Notice("unwrapped", message))
    return clean, notices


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


def _freezes(steps: Array) -> Indices:
    """The runs of steps of 0 that are a sensor's fault. A plant may well stand still before it is first moved."""
    spells = runs(steps == 0)
    spells = spells[(np.diff(spells)[:, 0] >= _SHORTEST_FREEZE) & (spells[:, 0] > 0)]
    if not len(spells):
        return spells
    lengths, moves = np.diff(spells)[:, 0], steps[np.abs(steps) > 0]
    if len(moves) < _NEARBY:
        return spells[:0]
    noisy = np.mean(moves[1:] * moves[:-1] < 0) > 0.35
    frozen, typical = np.zeros(len(spells), dtype=bool), np.quantile(np.abs(moves), 0.75)
    for index, (start, stop) in enumerate(spells):
        nearby = np.append(steps[max(start - _NEARBY, 0) : start], steps[stop + 1 : stop + _NEARBY])
        repeats = (np.sum(nearby == 0) + 1) / (len(nearby) + 2)
        turns = np.mean(nearby[1:] * nearby[:-1] < 0) if len(nearby) > 1 else 0.0
        leaps = stop < len(steps) and abs(steps[stop]) > 4 * max(np.nanmax(np.abs(nearby), initial=0.0), typical)
        frozen[index] = repeats < 0.2 and (leaps or (noisy and turns > 0.1 and repeats ** lengths[index] < 1e-12))
    return spells[frozen]


def _span(table: Array) -> Array:
    return np.fmax.reduce(table, axis=0) - np.fmin.reduce(table, axis=0)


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
