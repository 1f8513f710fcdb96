"""Which columns are outputs, inputs, environment labels and the clock, where the user has not said."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from infoloop.batch.series import MIN_ROWS
from infoloop.notices import DataError, Notice
from infoloop.tables.logs import LogColumns
from infoloop.tables.names import split_unit
from infoloop.tables.table import Table
from infoloop.tables.times import SECONDS, climbs, is_named_time, is_ramp

Reference = str | int
NO_TIME = "none"


@dataclass(frozen=True)
class Roles:
    """Positions in a table. `labels` and `clock` hold at most one."""

    outputs: list[int]
    inputs: list[int]
    labels: list[int]
    clock: list[int]
    clock_chosen: bool
    """Whether the user named the clock, or none, which then overrules the signals' own times."""
    unit: str
    """The clock's, as the user gave it."""
    warnings: list[Notice]


def assign(
    table: Table,
    inputs: Sequence[Reference] | None,
    outputs: Sequence[Reference] | None,
    time: Reference | None,
    environment: Reference | None,
) -> Roles:
    """Raises `DataError` for a column that is absent or given two roles."""
    names = [column.name for column in table.columns]
    u = None if inputs is None else table.find(inputs)
    x = None if outputs is None else table.find(outputs)
    labels = [] if environment is None else table.find([environment])[:1]
    time, unit = _time_and_unit(table, time)
    clock = [] if time in (None, NO_TIME) else table.find([time or 0])[:1]
    warnings: list[Notice] = []
    if log := LogColumns.among(names):
        if clock or unit:
            raise DataError("invalid_request", "a session's log has its own sample time and gaps; leave time out")
        usual_x, usual_u = log.roles(names)
        u = [k for k in usual_u if k not in (x or [])] if u is None else u
        x = [k for k in usual_x if k not in u] if x is None else x
        labels = labels or [k for k, name in enumerate(names) if name == log.environment]
    else:
        free = [k for k in range(len(names)) if k not in {*(u or []), *(x or []), *labels, *clock}]
        clocks = _clocks(table, free, outputs_chosen=x is not None)
        clock = clocks[:1] if time is None else clock
        channels = [k for k in free if k not in clocks and table.columns[k].kind == "number"]
        if x is None or (time is None and not clock):
            warnings += _unread(table, free)
        if u is None:
            u = [k for k in channels if table.columns[k].is_input] or _lettered_inputs(names, channels, x)
        if x is None:
            x = _filled(table, [k for k in channels if k not in u], warnings)
    if not x:
        raise DataError("no_outputs", f"no column of numbers is left as an output; the columns are {table.listing()}")
    chosen = [*x, *u, *labels, *clock]
    for k in chosen:
        if chosen.count(k) > 1:
            raise DataError("repeated_column", f"column {names[k]!r} is chosen twice; give it one role")
    return Roles(x, u, labels, clock, time is not None, unit, warnings)


def _time_and_unit(table: Table, time: Reference | None) -> tuple[Reference | None, str]:
    """`Timestamp (ms)` names a column and gives its unit. `(ms)` alone gives that of the clock that is found."""
    if not isinstance(time, str) or any(column.name == time for column in table.columns):
        return time, ""
    stem, unit = split_unit(time)
    if unit.lower() not in SECONDS:
        return time, ""
    is_own = any(split_unit(clock.name)[0].lower() == stem.lower() for clock in table.clocks)
    return (None if is_own else stem or None), unit.lower()


def _clocks(table: Table, free: Sequence[int], outputs_chosen: bool) -> list[int]:
    """The columns that tell time or count rows, the most telling first: a time of day before the date beside it."""
    columns = table.columns
    named = [k for k in free if is_named_time(columns[k])]
    named.sort(key=lambda k: -len(np.unique(columns[k].values[:1000])))
    numeric = [k for k, column in enumerate(columns) if column.kind == "number" and column.clock is None]
    numeric = [k for k in numeric if not np.isnan(columns[k].values[:2]).all()]
    own = {k: table.clocks[clock] for k in free if (clock := columns[k].clock) is not None and k not in named}
    counters = [k for k, clock in own.items() if np.array_equal(columns[k].values, clock.values)]
    for k in (k for k in numeric if k in free and k not in named):
        values = columns[k].values
        if k == numeric[0]:
            # With no name and no role, the first column need not be even to be the clock.
            nameless = outputs_chosen and re.fullmatch(r"(?:.*\.)?\d+", columns[k].name) and len(values) > 20
            found = is_ramp(values) or (nameless and climbs(values, stalls=0.05))
        else:
            # Further right, a steady climb is more likely a signal, unless it is exactly a count or the clock again.
            found = is_ramp(values) and (
                np.median(np.diff(values)) == 1 or np.array_equal(values, columns[numeric[0]].values)
            )
        counters += [k] * bool(found)
    return named + counters


def _lettered_inputs(names: Sequence[str], channels: Sequence[int], x: Sequence[int] | None) -> list[int]:
    """The columns `u`, `u1`, `u.2`, ..., where the outputs are `x` or `y` in the same way."""
    u = [k for k in channels if re.fullmatch(r"u[._]?\d*", names[k])]
    others = [k for k in channels if k not in u] if x is None else x
    return u if others and all(re.fullmatch(r"[xy][._]?\d*", names[k]) for k in others) else []


def _filled(table: Table, channels: Sequence[int], warnings: list[Notice]) -> list[int]:
    """Of `channels`, those that are no mere note in the margin."""
    columns = table.columns
    counts = {k: len(columns[k].values) - np.count_nonzero(np.isnan(columns[k].values)) for k in channels}
    # A signal with its own times may be much slower than the others.
    rows = {k: min(len(table.lines), max(len(columns[k].values), 10 * MIN_ROWS)) for k in channels}
    filled = [k for k in channels if 10 * counts[k] > rows[k] or columns[k].fault]
    warnings += [
        Notice("skipped_column", f"column {columns[k].name!r} is nearly or wholly empty and was left out")
        for k in channels
        if k not in filled and (counts[k] or not columns[k].name.isdigit())
    ]
    return filled


def _unread(table: Table, free: Sequence[int]) -> list[Notice]:
    """Text that differs in most rows is no label or remark: it may be a signal or a clock in an unknown form."""
    return [
        Notice("skipped_column", f"column {column.name!r} holds neither plain numbers nor times and was left out")
        for column in (table.columns[k] for k in free)
        if column.kind == "text" and 2 * len(np.unique(column.values[:1000])) > max(len(column.values[:1000]), 20)
    ]
