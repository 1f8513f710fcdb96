"""Signals at other times than their own. Outputs are interpolated; inputs are held, as a zero-order hold applies them.

    x_k = x(t_k), linear between samples          u_k = (1 / h) * integral of u(t) from t_k to t_k + h

The mean keeps the area of an input that changes between two rows. Nothing is made up across a pause or a bad value.
"""

from typing import NamedTuple

import numpy as np

from infoloop.arrays import Array, Mask
from infoloop.tables.clock import find_pauses
from infoloop.tables.table import check_size

# Times closer than this share of a period are the same.
_SAME = 1e-4


class Samples(NamedTuple):
    """Values at times that never fall. NaN is a bad value."""

    times: Array
    values: Array


def even_times(times: Array, gaps: Mask, period: float, channels: int) -> tuple[Array, Mask]:
    """Times `period` apart over each unbroken run of `times`, and which of them start a new run."""
    firsts = np.flatnonzero(np.r_[True, gaps[1:]])
    starts, ends = times[firsts], times[np.r_[firsts[1:], 0] - 1]
    check_size(int((ends - starts).sum() / period), channels)
    counts = ((ends - starts) / period + _SAME).astype(int) + 1
    places = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.repeat(starts, counts) + period * places, np.r_[False, places[1:] == 0]


def interpolated(samples: Samples, grid: Array, period: float) -> Array:
    """An output at the times `grid`."""
    times, values = samples
    before = np.searchsorted(times, grid + _SAME * period, side="right") - 1
    paused = np.r_[find_pauses(np.diff(times)), True][before]
    between = np.where(paused, np.nan, np.interp(grid, times, values))
    return np.where(np.abs(grid - times[before]) <= _SAME * period, values[before], between)


def latest(samples: Samples, grid: Array, period: float) -> Array:
    """The last value at or before each time."""
    return np.r_[np.nan, samples.values][np.searchsorted(samples.times, grid + _SAME * period, side="right")]


def held(samples: Samples, grid: Array, period: float) -> Array:
    """An input's mean over the period that starts at each time."""
    times, values = samples
    # A period ends early where the next row comes early.
    ends = np.minimum(grid + period, np.r_[grid[1:], np.inf])
    first = np.searchsorted(times, grid + _SAME * period, side="right") - 1
    last = np.maximum(np.searchsorted(times, ends - _SAME * period, side="right") - 1, first)
    result = np.r_[values, np.nan][first]
    if (changing := (last > first) & (first >= 0)).any():
        first, last, starts, ends = first[changing], last[changing], grid[changing], ends[changing]
        level = np.nan_to_num(values[first[0]])
        moves = np.nan_to_num(values - level)
        areas, bad = np.r_[0, np.cumsum(moves[:-1] * np.diff(times))], np.r_[0, np.cumsum(np.isnan(values))]
        area = areas[last] - areas[first] + moves[last] * (ends - times[last]) - moves[first] * (starts - times[first])
        changes = np.r_[0, np.cumsum(values[1:] != values[:-1])]
        mean = np.where(changes[last] > changes[first], level + area / (ends - starts), values[first])
        result[changing] = np.where(bad[last + 1] > bad[first], np.nan, mean)
    return result


def with_outages(samples: Samples, span: float) -> Samples:
    """An input that was polled for most of `span` is unknown where its samples stop. Any other is logged on change."""
    times, values = samples
    steps = np.diff(times)
    if len(steps) < 20 or not (step := np.median(steps)) > 0:
        return samples
    regular = np.abs(steps - step) < step / 2
    if regular.mean() < 0.9 or steps[regular].sum() < span / 2:
        return samples
    stops = np.flatnonzero(np.r_[find_pauses(steps), True])
    return Samples(np.insert(times, stops + 1, times[stops] + step), np.insert(values, stops + 1, np.nan))
