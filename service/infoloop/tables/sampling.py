"""From chosen columns to evenly spaced rows.

Columns that share a steady clock keep their rows. Otherwise the rows are those of the fastest output or, if its clock
is uneven, an even grid, and every other signal is resampled at their times.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from infoloop.arrays import Array, Indices, Mask
from infoloop.notices import DataError, Notice, listed
from infoloop.tables import resampling
from infoloop.tables.clock import Pace, find_pace, spread
from infoloop.tables.resampling import Samples
from infoloop.tables.table import Column, padded


class Channels(NamedTuple):
    outputs: Sequence[Column]
    inputs: Sequence[Column]
    labels: Sequence[Column]
    """The environment column, if there is one."""

    def all(self) -> list[Column]:
        return [*self.outputs, *self.inputs, *self.labels]


@dataclass(frozen=True)
class Rows:
    """The values of `Channels.all()`, evenly spaced in time."""

    values: list[Array]
    gaps: Mask
    """The rows that do not follow on from the one before."""
    period: float | None = None
    lost: Indices | None = None
    """Where the clock jumps although the file tells of no new run: the rows of the first output, as it was read."""
    notes: tuple[str, ...] = ()
    warnings: tuple[Notice, ...] = ()


def side_by_side(channels: Channels, times: Array | None, name: str = "", period: float | None = None) -> Rows:
    """Columns whose rows belong together. `name` is their clock's, and `period` is the one to resample at, if any."""
    # Shorter columns beside longer ones end in empty cells, which are no samples.
    count = max(filled_length(column.values) for column in (*channels.outputs, *channels.inputs))
    channels = Channels(*([replace(each, values=padded(each.values, count)) for each in role] for role in channels))
    times = None if times is None else _without_holes(padded(times, count)[:count])
    backwards = times is not None and _runs_backwards(times)

    def ordered(values: NDArray[Any]) -> NDArray[Any]:
        return values[:count][:: -1 if backwards else 1]

    values, outputs = [ordered(column.values) for column in channels.all()], len(channels.outputs)
    notes = ["the newest row comes first, so the rows were turned round"] * backwards
    for k, column in enumerate(channels.inputs, outputs):
        if _is_sparse(column):
            told = ordered(_told(column))
            values[k] = np.r_[np.nan, values[k][told]][np.cumsum(told)]
            notes.append(f"input {column.name!r} is logged only now and then, and was held in between")
    stated = channels.outputs[0].starts
    runs = np.zeros(count) if stated is None else ordered(np.searchsorted(stated, np.arange(count), side="right"))
    if times is None:
        return Rows(values, _changes(runs), notes=tuple(notes))

    times, measured = ordered(times), [ordered(_told(column)) for column in channels.outputs]
    kept, pace = _rows_that_set_the_pace(times, np.logical_or.reduce(measured), name)
    if not pace.even:
        pace = find_pace((times := spread(times))[kept], name)
    # A clock may well start again with each run, and with each environment.
    expected = _changes(runs[kept]) | (_changes(values[-1][kept]) if channels.labels else False)
    lost = ordered(np.arange(count))[kept][pace.gaps & ~expected]
    pace = replace(pace, gaps=pace.gaps | _changes(runs[kept]))
    if pace.even and len(pace.gaps) == count:
        return Rows(values, pace.gaps, pace.period, lost, tuple(notes))
    times = _counted_on(times, pace.period or 1.0)
    signals = [Samples(times[told], own[told]) for told, own in zip(measured, values, strict=False)]
    signals += [Samples(times, own) for own in values[outputs:]]
    rows = _resampled(channels, signals, times[kept], pace, name, period)
    return replace(rows, lost=lost, notes=(*notes, *rows.notes))


def aligned(channels: Channels, clocks: Sequence[Array], name: str, period: float | None = None) -> Rows:
    """Columns that each have their own times, in one unit."""
    signals, warnings = [], []
    for column, times in zip(channels.all(), clocks, strict=True):
        rows = np.flatnonzero(_told(column) & ~np.isnan(times))
        if not len(rows):
            raise DataError("empty_column", f"column {column.name!r} has no value with a time")
        rows = rows[::-1] if _runs_backwards(times[rows]) else rows
        if (np.diff(times[rows]) < 0).any():
            rows = rows[np.argsort(times[rows], kind="stable")]
            message = f"the times of {column.name!r} step back, so its values were sorted; check that it holds one run"
            warnings.append(Notice("sorted_rows", message))
        signals.append(Samples(times[rows], column.values[rows]))
    outputs = len(channels.outputs)
    # In a slow signal, two values with one stamp are the two sides of a step.
    most = max(len(signal.times) for signal in signals[:outputs])
    signals = [each._replace(times=spread(each.times)) if 2 * len(each.times) > most else each for each in signals]
    base = max(signals[:outputs], key=lambda signal: len(signal.times)).times
    pace = find_pace(base, name)
    if pace.period is None:
        raise DataError("too_few_samples", f"output {channels.outputs[0].name!r} has too few values to show a pace")
    signals[outputs:] = [resampling.with_outages(signal, np.ptp(base)) for signal in signals[outputs:]]
    result = _resampled(channels, signals, base, pace, name, period)
    return replace(result, lost=np.flatnonzero(pace.gaps), warnings=(*warnings, *result.warnings))


def _resampled(
    channels: Channels, signals: Sequence[Samples], times: Array, pace: Pace, name: str, period: float | None
) -> Rows:
    """The signals at `times`, or on an even grid over them, from the first row to the last in which all are known."""
    step = (pace.period if pace.even else period or pace.period) or 1.0
    grid, gaps = (times, pace.gaps) if pace.even else resampling.even_times(times, pace.gaps, step, len(signals))
    outputs, inputs = len(channels.outputs), len(channels.inputs)
    methods = [resampling.interpolated] * outputs + [resampling.held] * inputs + [resampling.latest]
    values = [method(signal, grid, step) for method, signal in zip(methods, signals, strict=False)]
    whole = np.flatnonzero(~np.logical_or.reduce([np.isnan(each) for each in values[: outputs + inputs]]))
    if not len(whole):
        names = listed(repr(column.name) for column in channels.all())
        raise DataError("too_few_samples", f"the signals {names} share no stretch of time; choose those of one run")
    span = slice(whole[0], whole[-1] + 1)
    notes, warnings = [], []
    if not pace.even:
        message = (
            f"the times in column {name!r} are unevenly spaced, so its {len(times):,} rows were resampled to "
            f"{len(grid):,}, with outputs interpolated and inputs held; if only the clock is at fault, set time to "
            "'none' and give the sample time"
        )
        warnings.append(Notice("resampled", message))
    elif moved := [c.name for c, own in zip(channels.all(), signals, strict=True) if not np.array_equal(own[0], grid)]:
        message = f"{listed(map(repr, moved))} had other times than the fastest output, and were aligned with it"
        notes.append(f"{message}: outputs interpolated, inputs held")
    if cut := len(grid) - len(grid[span]):
        notes.append(f"{cut:,} of the rows at the ends were left out, because not every signal is known there")
    gaps = np.r_[False, gaps[span][1:]]
    return Rows([each[span] for each in values], gaps, step, notes=tuple(notes), warnings=tuple(warnings))


def _rows_that_set_the_pace(times: Array, measured: Mask, name: str) -> tuple[Mask | slice, Pace]:
    """All rows, or those with an output if the others are there only for another signal's sake."""
    pace, rows = find_pace(times, name), np.flatnonzero(measured)
    if len(rows) < 2 or len(rows) > rows[-1] - rows[0]:
        return slice(None), pace
    own = find_pace(times[rows], name)
    steadier = own.even and own.gaps.sum() <= pace.gaps.sum() and _jitter(times[rows], own) < _jitter(times, pace)
    return (measured, own) if steadier or not pace.even or 2 * len(rows) < rows[-1] - rows[0] else (slice(None), pace)


def _jitter(times: Array, pace: Pace) -> float:
    steps = np.diff(times)[~pace.gaps[1:]]
    return float(steps.std() / steps.mean()) if steps.any() else np.inf


def _changes(values: NDArray[Any]) -> Mask:
    return np.r_[False, values[1:] != values[:-1]]


def _is_sparse(column: Column) -> bool:
    """Whether empty cells are the rule, as for an input logged on change, and not a few values that were lost."""
    if not np.isnan(column.values).any():
        return False
    told = _told(column)
    followed = np.count_nonzero(told[:-1] != told[1:]) / 2
    return bool(4 * followed > told.sum())


def _told(column: Column) -> Mask:
    """The rows with a value, or with word that there is none."""
    told = ~np.isnan(column.values)
    if column.bad is not None:
        told[column.bad] = True
    return told


def filled_length(values: Array) -> int:
    """Up to the last value."""
    return len(values) - (int(np.isnan(values[::-1]).argmin()) if np.isnan(values[-1]) else 0)


def _without_holes(times: Array) -> Array | None:
    """Missing times are those of evenly spaced rows. None if there are too few to tell."""
    if np.count_nonzero(~(holes := np.isnan(times))) < 2:
        return None
    if not holes.any():
        return times
    known, rows = np.flatnonzero(~holes), np.arange(len(times))
    step = np.median(np.diff(times[known]) / np.diff(known))
    return np.interp(rows, known, times[known]) + step * (rows - rows.clip(known[0], known[-1]))


def _runs_backwards(times: Array) -> bool:
    return bool(times[0] > times[-1] and np.mean(np.sign(np.diff(times))) < 0)


def _counted_on(times: Array, period: float) -> Array:
    """Times that never fall: a run that starts again comes two periods after the last."""
    steps = np.diff(times, prepend=times[0])
    return times + np.cumsum(np.where(steps < 0, 2 * period - steps, 0))
