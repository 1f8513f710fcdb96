"""What a time column tells: the sample time, and where rows were lost."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from infoloop.arrays import Array, Indices, Mask
from infoloop.notices import DataError
from infoloop.tables.names import split_unit
from infoloop.tables.table import Column

_SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "µs", "μs", "usec", "micros", "microseconds"), 1e-6),
    **dict.fromkeys(("ns", "nanoseconds"), 1e-9),
    **dict.fromkeys(("min", "mins", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hours"), 3600.0),
    **dict.fromkeys(("d", "days"), 86_400.0),
}
_TIME_NAME = re.compile(
    r"(?:t|tout|(?:elapsed[ _]?)?time(?:[ _]?stamp)?|date(?:[ _/]?time)?|elapsed|x_value|x-axis|zeit|temps|tiempo"
    r"|(?=seconds|milli|micro|minutes|hours))"
    rf"(?:[ _/]*(?:in )?({'|'.join(_SECONDS)}))?"
)
_USUAL_PERIODS = np.array([0.1, 0.2, 0.25, 0.5, 1, 2, 3, 5, 10, 15, 20, 30, 60, 120, 300, 600, 900, 1800, 3600])


@dataclass(frozen=True)
class Clock:
    """The timing of a table's rows."""

    sample_time: float | None
    """In seconds; None for a mere count of the rows."""
    gaps: Mask
    """The rows that do not follow the one before by one sample time, in time order."""
    reversed: bool
    """Whether the newest row comes first."""


def is_time_name(name: str) -> bool:
    """Whether a header's cell is one of the usual words for time."""
    return bool(_TIME_NAME.fullmatch(name.lower().replace("&", "")))


def is_time_unit(unit: str) -> bool:
    """Whether a header's cell is a unit or a format of time. TOA5 files say `TS`."""
    return unit.lower() in _SECONDS or bool(re.fullmatch(r"(?i)ts|time|utc|[ymdhs]+(?:[-/.: ][ymdhsf]+)+", unit))


def is_named_time(column: Column) -> bool:
    """Whether the column says that it is time. `T` may as well be a temperature."""
    stem, unit = split_unit(column.name)
    if column.kind != "number":
        return column.kind == "timestamp"
    if stem.lower() in ("t", "ts", "th", "td", "temps") and not unit:
        return is_ramp(column.values, tolerance=0.5) or (stem == "t" and bool((np.diff(column.values) > 0).all()))
    if is_time_name(stem):
        return stem.lower() != "t" or unit.lower() in _SECONDS
    return (unit.lower() in _SECONDS or "time" in stem.lower()) and is_ramp(column.values, tolerance=0.5)


def is_ramp(values: Array, tolerance: float = 0.1) -> bool:
    """Whether the values climb as a clock or a counter does: always, and nearly always by the same step."""
    for part in (values[:100], values):
        steps = np.diff(part)
        if len(steps) < 4 or not (steps > 0).all() or np.mean(np.abs(steps / np.median(steps) - 1) < tolerance) < 0.8:
            return False
    return True


def read_clock(column: Column, times: Array, lines: Indices) -> Clock:
    """Read `times`, the values of `column` in the rows in use. Raises `DataError` if they keep no steady pace."""
    known = np.flatnonzero(~np.isnan(times))
    gaps = np.zeros(len(times), bool)
    if len(known) < 2:
        return Clock(None, gaps, reversed=False)
    backwards = bool(np.mean(np.sign(np.diff(times[known]))) < 0 and times[known[0]] > times[known[-1]])
    span = slice(known[0], known[-1] + 1)
    steps = np.diff(np.interp(np.arange(len(times))[span], known, times[known])) * (-1 if backwards else 1)
    rounded = _is_rounded(steps)
    broken = np.zeros(len(steps), bool) if rounded else _breaks(steps)
    if broken.mean() > 1 / 3 or not steps[~broken].sum() > 0:
        row = known[0] + 1 + broken.argmax()
        raise DataError(
            "irregular_sampling",
            f"the times in column {column.name!r} are not evenly spaced, first at line {lines[row]}; resample the "
            "log, or, if only its clock is at fault, set time to 'none' and give the sample time",
        )
    gaps[span][1:] = broken
    if rounded and (ticks := np.flatnonzero(steps)).size < len(steps):
        # Only the rows between two ticks of a coarse clock last a known time.
        if len(ticks) < 2:
            return Clock(None, gaps, backwards)
        steps, broken = steps[ticks[0] : ticks[-1]], broken[ticks[0] : ticks[-1]]
    period = float(steps[~broken].mean())
    unit = _unit(column, float(times[known[0]]), period)
    sample_time = None if unit is None else float(f"{period * unit:.6g}")
    return Clock(sample_time, np.roll(gaps[::-1], 1) if backwards else gaps, backwards)


def _is_rounded(steps: Array) -> bool:
    """Whether this is a steady clock written with too few digits, as when ten rows share each second."""
    if (steps < 0).any() or not steps.any():
        return False
    tick, period = steps[steps > 0].min(), steps.mean()
    wander = np.ptp(np.cumsum(steps - period))
    return bool(abs(period / tick - 1) > 0.1 and wander <= (2 if period < tick else 1.5) * tick)


def _breaks(steps: Array) -> Mask:
    """The steps that shift all later rows by over half a period. One late row, made up for by the next, does not."""
    period = np.median(steps)
    if period <= 0:
        return steps <= 0
    period = steps[np.abs(steps - period) < 0.75 * period].mean() if (steps > 0).all() and len(steps) > 2 else period
    lag = np.concatenate([[0], np.cumsum(steps - period)])
    suspects = np.flatnonzero(np.abs(steps - period) > period / 2)
    around = sliding_window_view(np.pad(lag, 2, mode="edge"), 6)[suspects]
    shift = np.median(around[:, 3:], axis=1) - np.median(around[:, :3], axis=1)
    broken = steps <= 0
    broken[suspects] |= (steps[suspects] > period) & (shift > 0.6 * period)
    return broken


def _unit(column: Column, first: float, period: float) -> float | None:
    """Seconds to one unit of the column."""
    if column.kind == "timestamp":
        return 1.0
    stem, unit = split_unit(column.name.lower())
    name = _TIME_NAME.fullmatch(stem)
    suffix = stem.rpartition("_")[2]
    if unit := unit or (name and name[1]) or (suffix if "time" in stem and suffix in _SECONDS else ""):
        return _SECONDS.get(unit)
    for scale in (1e-3, 1e-6, 1e-9):
        if 1e9 < first * scale < 4e9:  # Unix time
            return scale
    if 30_000 < first < 80_000 and period < 0.05 and np.isclose(period * 86_400, _USUAL_PERIODS, rtol=0.005).any():
        return 86_400.0  # a spreadsheet's days since 1900
    return 1.0 if name or (column.name.isdigit() and period != 1) else None
