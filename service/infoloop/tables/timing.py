"""The sample time of chosen columns, and its source: their own times, a time column, or what the file states."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from infoloop.arrays import Array
from infoloop.notices import DataError, Notice
from infoloop.tables.logs import LogColumns
from infoloop.tables.roles import Roles
from infoloop.tables.sampling import Channels, Rows, aligned, filled_length, side_by_side
from infoloop.tables.table import Column, Table
from infoloop.tables.times import Unit, carried, unit_of_time


def timed_rows(table: Table, roles: Roles, channels: Channels, resample_at: float | None) -> tuple[Rows, str]:
    """The rows with their period in seconds, and where that comes from."""
    clocks = _clocks(table, roles, channels)
    if not clocks:
        return replace(side_by_side(channels, None), period=table.sample_time), table.sample_time_source
    clock = max(clocks[: len(channels.outputs)], key=lambda each: len(each.values))
    unit = unit_of_time(clock, roles.unit)
    period = resample_at / unit.seconds if resample_at and unit.seconds and not unit.doubt else None
    if shared := all(each is clock for each in clocks):
        rows = side_by_side(channels, _times(clock, unit), clock.name, period)
    else:
        rows = aligned(channels, _in_one_unit(clocks, unit, roles.unit), clock.name, period)
    if rows.lost is not None and len(rows.lost):
        places = f"{len(rows.lost)} places, first" if len(rows.lost) > 1 else "one place,"
        place = f"line {table.lines[rows.lost[0]]}" if shared and not table.clocks else f"sample {rows.lost[0] + 1}"
        message = f"column {clock.name!r} jumps in {places} at {place}"
        rows = _warned(rows, Notice("lost_rows", f"{message}; the rows on either side are not taken as neighbours"))
    guessed = unit.doubt or (unit.reason and not roles.unit and rows.period == 1)
    if table.sample_time and (guessed or not unit.seconds or not rows.period):
        return replace(rows, period=table.sample_time), table.sample_time_source
    seconds = float(f"{rows.period * unit.seconds:.6g}") if rows.period and unit.seconds else None
    source = ("column " if any(clock is column for column in table.columns) else "") + repr(clock.name)
    return _warned(replace(rows, period=seconds), unit.doubt), ", ".join(filter(None, [source, unit.reason]))


def logged_rows(table: Table, log: LogColumns, channels: Channels) -> tuple[Rows, str]:
    """An exported log has its sample time and its gaps: those that the plant reported, and rows cut from it since."""
    columns = {column.name: column for column in table.columns}
    count = max(filled_length(column.values) for column in (*channels.outputs, *channels.inputs))
    steps = columns[log.step].checked()[:count]
    gaps = (columns[log.gap].checked()[:count] > 0) | (np.diff(steps, prepend=steps[0] - 1) != 1)
    stated = columns[log.sample_time].values[0] if log.sample_time in columns else np.nan
    values = [column.values[:count] for column in channels.all()]
    return Rows(values, gaps, float(stated) if stated > 0 else None), "the session"


def _clocks(table: Table, roles: Roles, channels: Channels) -> list[Column]:
    """The clock of each channel, or none at all."""
    own = [*{column.clock for column in channels.all() if column.clock is not None}]
    if roles.clock_chosen and len(own) > 1:
        raise DataError("invalid_request", "each of these signals has its own times; leave time out")
    if roles.clock_chosen or not own:
        # A time vector that belongs to other signals times these only if it is about as long.
        shared = [table.columns[k] for k in roles.clock]
        fitting = [
            each for each in shared if roles.clock_chosen or each.clock is None or _fits(channels.outputs[0], each)
        ]
        return fitting * len(channels.all())
    for column in channels.all():
        if column.clock is None and (len(own) > 1 or not _fits(column, table.clocks[own[0]])):
            raise DataError("bad_shape", f"column {column.name!r} has no times, and its rows do not match the others'")
    return [table.clocks[own[0] if column.clock is None else column.clock] for column in channels.all()]


def _fits(column: Column, clock: Column) -> bool:
    return abs(filled_length(column.values) - len(clock.values)) <= len(clock.values) / 10


def _in_one_unit(clocks: Sequence[Column], unit: Unit, given: str) -> list[Array]:
    """A clock that names no unit is taken to count the same one as the fastest output's."""
    times = []
    for clock in clocks:
        own = unit_of_time(clock, given)
        times.append(_times(clock, unit) * (own.seconds / (unit.seconds or 1) if own.seconds and not own.reason else 1))
    return times


def _times(clock: Column, unit: Unit) -> Array:
    return clock.checked() if unit.cycle is None else carried(clock.checked(), unit.cycle)


def _warned(rows: Rows, warning: Notice | None) -> Rows:
    return replace(rows, warnings=(*rows.warnings, warning)) if warning else rows
