"""The pace of a clock: its period, where it breaks off, and whether it is even enough to be taken as it is."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from infoloop.arrays import Array, Mask
from infoloop.notices import DataError

# A step this many times the usual one, and those before it, is a pause. Solvers lengthen theirs at most tenfold.
_PAUSE = 11
_MAX_UPSAMPLING = 10


@dataclass(frozen=True)
class Pace:
    period: float | None
    """In the clock's unit. Of an uneven clock, the period to resample it at."""
    gaps: Mask
    """The rows that do not follow on from the one before."""
    even: bool = True


def find_pace(times: Array, name: str) -> Pace:
    """The pace of finite times, oldest first. Raises `DataError` if they stand still or are in no order."""
    steps = np.diff(times)
    unbroken = np.zeros(len(times), bool)
    if not len(steps):
        return Pace(None, unbroken)
    if np.ptp(steps) < 0.1 * steps.mean():
        return Pace(float(steps.mean()), unbroken)
    if _is_rounded(steps):
        # A coarse clock tells the time only where it ticks.
        ticks = np.flatnonzero(steps)
        span = np.ptp(times[ticks] + steps[ticks] / 2)
        return Pace(float(span / np.ptp(ticks)) if len(ticks) > 1 else None, unbroken)
    if not (steps > 0).any() or (np.count_nonzero(steps < 0) > 2 and np.mean(steps < 0) > 0.1):
        raise DataError(
            "irregular_sampling",
            f"the times in column {name!r} stand still or are in no order; sort the rows, or, if only the clock is at "
            "fault, set time to 'none' and give the sample time",
        )
    pauses = find_pauses(steps) | (steps < 0)
    broken = _breaks(steps) | pauses
    if np.count_nonzero(broken & ~pauses) <= min(max(5, len(steps) / 100), len(steps) / 3) and not broken.all():
        period = float(steps[~broken].mean())
        errors = steps[~broken] - period
        # A late stamp is made up for by the next one. A late sample delays all that follow.
        if np.abs(errors).mean() < 0.1 * period or np.ptp(np.cumsum(errors)) < 2 * period:
            return Pace(period, np.r_[False, broken])
    lengths = steps[~pauses & (steps > 0)]
    period = max(float(np.median(lengths)), _usual(lengths) / 2, lengths.mean() / _MAX_UPSAMPLING)
    return Pace(period, np.r_[False, pauses], even=False)


def find_pauses(steps: Array) -> Mask:
    """The runs of long steps that begin abruptly, as when a logger stops. A variable-step solver eases into them."""
    if not (steps > 0).any():
        return np.zeros(len(steps), bool)
    long = steps > _PAUSE * _usual(steps[steps > 0])
    begins = long & np.diff(long, prepend=False)
    before = sliding_window_view(np.r_[np.zeros(4), steps], 4)[:-1][begins].max(axis=1)
    return long & np.r_[False, steps[begins] > _PAUSE * before][np.cumsum(begins)]


def spread(times: Array) -> Array:
    """Where most rows share their stamp with another, as under a coarse clock, each tick's rows are spaced over it."""
    steps = np.diff(times)
    if not len(steps) or np.mean(steps == 0) < 1 / 3 or not (steps > 0).any():
        return times
    firsts = np.flatnonzero(np.r_[True, steps != 0])
    counts = np.diff(firsts, append=len(times))
    places = np.arange(len(times)) - np.repeat(firsts, counts)
    return times + steps[steps > 0].min() * places / np.repeat(counts, counts)


def _usual(steps: Array) -> float:
    """The mean of all but the longest twentieth."""
    return float(steps[steps <= np.quantile(steps, 0.95, method="lower")].mean())


def _is_rounded(steps: Array) -> bool:
    """Whether this is a steady clock written with too few digits, as when ten rows share each second."""
    if (steps < 0).any() or not steps.any():
        return False
    ticks, period = steps[steps > 0], steps.mean()
    # With a fixed number of significant digits, the ticks are coarsest at an end.
    tick = max(np.median(ticks[:3]), np.median(ticks[-3:])) if np.mean(steps == 0) > 1 / 3 else ticks.min()
    wander = np.ptp(np.cumsum(steps - period))
    return bool(abs(period / tick - 1) > 0.1 and wander <= (2 if period < tick else 1.5) * tick)


def _breaks(steps: Array) -> Mask:
    """The steps that shift all later rows by over half a period. One late row, made up for by the next, does not."""
    period = np.median(steps)
    if period <= 0:
        return steps <= 0
    near = np.abs(steps - period) < 0.75 * period
    period = steps[near].mean() if (steps > 0).all() and near.any() else period
    lag = np.concatenate([[0], np.cumsum(steps - period)])
    suspects = np.flatnonzero(np.abs(steps - period) > period / 2)
    around = sliding_window_view(np.pad(lag, 2, mode="edge"), 6)[suspects]
    shift = np.median(around[:, 3:], axis=1) - np.median(around[:, :3], axis=1)
    broken = steps <= 0
    broken[suspects] |= (steps[suspects] > period) & (shift > 0.6 * period)
    return broken
