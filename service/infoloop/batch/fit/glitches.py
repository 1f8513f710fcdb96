"""Single wild readings, such as a sensor's error code, which would bend a least-squares fit."""

from dataclasses import replace

import numpy as np

from infoloop.arrays import Array, Mask
from infoloop.batch.fit.structure import MAX_FOUND_DELAY
from infoloop.batch.series import Series
from infoloop.notices import Notice

_TIMES_THE_USUAL_STEP = 10
_SAMPLED_ROWS = 20_000


def without_glitches(series: Series) -> tuple[Series, tuple[Notice, ...]]:
    """Mark as missing each output that leaps away for one row and comes back, with no leap of an input to cause it."""
    x, notices = series.x, []
    for index, name in enumerate(series.output_names):
        column = series.x[:, index]
        steps = np.diff(column)
        low, high = _quantiles(column, 0.05, 0.95)
        leaps = _leaps(steps) & (np.abs(steps) > (high - low) / 2)
        rows = 1 + np.flatnonzero(leaps[:-1] & leaps[1:] & (steps[:-1] * steps[1:] < 0))
        if len(rows):
            causes = 1 + np.flatnonzero(np.any([_leaps(np.diff(values)) for values in series.u.T], axis=0))
            rows = rows[np.searchsorted(causes, rows - MAX_FOUND_DELAY) == np.searchsorted(causes, rows, "right")]
        if len(rows) and high > low:
            x = x.copy() if x is series.x else x
            x[rows, index] = np.nan
            where = ", ".join(map(str, rows[:5])) + (f" and {len(rows) - 5} more" if len(rows) > 5 else "")
            message = f"output {name!r} leaps away for a single row at {where}: those values were left out as glitches"
            notices.append(Notice("outliers", message))
    return replace(series, x=x), tuple(notices)


def _leaps(steps: Array) -> Mask:
    size = np.abs(steps)
    return size > _TIMES_THE_USUAL_STEP * _quantiles(size, 0.9)[0]


def _quantiles(values: Array, *levels: float) -> Array:
    known = values[~np.isnan(values)]
    ordered = np.sort(known[:: len(known) // _SAMPLED_ROWS + 1]) if len(known) else np.zeros(1)
    return ordered[(np.array(levels) * (len(ordered) - 1)).astype(np.int64)]
