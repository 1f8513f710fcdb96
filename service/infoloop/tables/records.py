"""From a table to the record of an experiment: which columns are what, and where the gaps lie."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from infoloop.arrays import Array, Indices, Mask
from infoloop.notices import DataError, Notice
from infoloop.tables.clock import is_named_time, is_ramp, read_clock
from infoloop.tables.logs import LogColumns
from infoloop.tables.table import Column, Table

Reference = str | int
NO_TIME = "none"
MAX_ENVIRONMENTS = 256
_BLOCK_ROWS = 4096


@dataclass(frozen=True)
class Record:
    """Outputs `x` (T, Dx) and inputs `u` (T, Du), where Du may be 0. Row t holds x_t and the input held from then on.

    NaN is a missing value. Each gap is one inserted row of NaN.
    """

    x: Array
    u: Array
    output_names: tuple[str, ...]
    input_names: tuple[str, ...]
    inserted: Mask
    """The rows that stand for gaps."""
    sample_time: float | None = None
    closed_loop: bool = False
    """Whether each input was computed from the same row's output, so that it cannot have acted on it."""
    environment: Array | None = None
    """A label for each row; NaN for a row that belongs to none."""
    warnings: tuple[Notice, ...] = ()

    def with_gaps(self, gaps: Mask) -> "Record":
        """Insert a row before each of those marked."""
        rows = np.flatnonzero(gaps[1:]) + 1
        if not len(rows):
            return self
        return replace(
            self,
            x=np.insert(self.x, rows, np.nan, axis=0),
            u=np.insert(self.u, rows, np.nan, axis=0),
            inserted=np.insert(self.inserted, rows, True),
            environment=None if self.environment is None else np.insert(self.environment, rows, np.nan),
        )

    def arranged(self, output_names: Sequence[str], input_names: Sequence[str]) -> "Record":
        """The same channels in the given order. Raises `DataError` if they are not the same."""
        tables = []
        for table, own, wanted in ((self.x, self.output_names, output_names), (self.u, self.input_names, input_names)):
            if sorted(own) != sorted(wanted):
                raise DataError("other_channels", f"the channels are {list(own)}, where {list(wanted)} are expected")
            tables.append(table if own == tuple(wanted) else table[:, [own.index(name) for name in wanted]])
        return replace(self, x=tables[0], u=tables[1], output_names=tuple(output_names), input_names=tuple(input_names))

    def environments(self) -> list["Record"]:
        """One record for each label, in order of first appearance. Separate spells are joined across a gap."""
        if self.environment is None:
            return [self]
        labels, first = np.unique(self.environment, return_index=True)
        if len(labels) > MAX_ENVIRONMENTS:
            raise DataError(
                "too_large", f"the rows have {len(labels)} environment labels; the limit is {MAX_ENVIRONMENTS}"
            )
        parts = []
        for label in labels[np.argsort(first)]:
            own = self.environment == label
            # A log's label is that of its row's input, which shows only in the next row.
            rows = np.flatnonzero(own | (np.r_[False, own[:-1]] & ~self.inserted & self.closed_loop))
            if len(rows):
                u = np.where(own[rows, None], self.u[rows], np.nan)
                part = replace(self, x=self.x[rows], u=u, inserted=self.inserted[rows], environment=None)
                parts.append(part.with_gaps(np.diff(rows, prepend=0) > 1))
        return parts


def select(
    table: Table,
    inputs: Sequence[Reference] | None = None,
    outputs: Sequence[Reference] | None = None,
    time: Reference | None = None,
    environment: Reference | None = None,
) -> Record:
    """Take a record from `table`.

    Left out, `outputs` are all the columns of numbers that have no other role, and `time` is a column that is named or
    runs like a clock. A session's exported log needs no argument. Raises `DataError` for a column that is absent, given
    two roles or at fault, and for uneven sampling.
    """
    names = [column.name for column in table.columns]
    log = LogColumns.among(names)
    u = None if inputs is None else table.find(inputs)
    x = None if outputs is None else table.find(outputs)
    labels = [] if environment is None else table.find([environment])[:1]
    clock = [] if time in (None, NO_TIME) else table.find([time or 0])[:1]
    warnings = list(table.warnings)
    if log:
        if clock:
            raise DataError("invalid_request", "a session's log has its own sample time and gaps; leave time out")
        usual_x, usual_u = log.roles(names)
        u = [k for k in usual_u if k not in (x or [])] if u is None else u
        x = [k for k in usual_x if k not in u] if x is None else x
        labels = labels or [k for k, name in enumerate(names) if name == log.environment]
    else:
        free = [k for k in range(len(names)) if k not in {*(u or []), *(x or []), *labels, *clock}]
        clocks = _clocks(table, free)
        clock = clocks[:1] if time is None else clock
        channels = [k for k in free if k not in clocks and table.columns[k].kind == "number"]
        if x is None or (time is None and not clock):
            warnings += _unread(table, free)
        if u is None:
            u = _lettered_inputs(names, channels, x)
        if x is None:
            x = _filled(table, [k for k in channels if k not in u], warnings)
    _check_roles(table, x, u, [*labels, *clock])

    values = [_numbers(table.columns[k]) for k in (*x, *u)]
    # Shorter columns beside longer ones end in empty cells, which are no samples.
    rows = np.arange(len(table.lines) - min(int(np.isnan(column[::-1]).argmin()) for column in values))
    sample_time, gaps = table.sample_time, np.zeros(len(rows), bool)
    if log:
        sample_time, gaps = _log_timing(table, log, rows)
    elif clock:
        column = table.columns[clock[0]]
        timing = read_clock(column, column.checked()[rows], table.lines)
        sample_time, gaps = timing.sample_time or sample_time, timing.gaps
        rows = rows[::-1] if timing.reversed else rows
        # A clock may well start again with each environment.
        lost = gaps & (np.diff(table.columns[labels[0]].values[rows], prepend=0) == 0) if labels else gaps
        if lost.any():
            places = f"{lost.sum()} places, first" if lost.sum() > 1 else "one place,"
            message = f"column {column.name!r} jumps in {places} at line {table.lines[rows[lost.argmax()]]}"
            warnings.append(Notice("lost_rows", f"{message}; the rows on either side are not taken as neighbours"))
    record = Record(
        x=_gather(values[: len(x)], rows),
        u=_gather(values[len(x) :], rows),
        output_names=tuple(names[k] for k in x),
        input_names=tuple(names[k] for k in u),
        inserted=np.zeros(len(rows), bool),
        sample_time=sample_time,
        closed_loop=log is not None,
        environment=_labels(table.columns[labels[0]].checked()[rows]) if labels else None,
        warnings=tuple(warnings),
    )
    return record.with_gaps(gaps)


def _gather(columns: Sequence[Array], rows: Indices) -> Array:
    """The columns side by side, filled in blocks that stay in the cache."""
    table = np.empty((len(rows), len(columns)))
    for start in range(0, len(rows), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        for k, column in enumerate(columns):
            table[block, k] = column[rows[block]]
    return table


def _log_timing(table: Table, log: LogColumns, rows: Indices) -> tuple[float | None, Mask]:
    """An exported log's sample time and gaps: those that the plant reported, and rows cut from the file since."""
    columns = {column.name: column for column in table.columns}
    steps = columns[log.step].checked()[rows]
    gaps = (columns[log.gap].checked()[rows] > 0) | (np.diff(steps, prepend=steps[0] - 1) != 1)
    stated = columns[log.sample_time].values[0] if log.sample_time in columns else np.nan
    return float(stated) if stated > 0 else None, gaps


def _labels(values: Array) -> Array | None:
    return None if np.isnan(values).all() else values


def _clocks(table: Table, free: Sequence[int]) -> list[int]:
    """The columns that tell time or count rows, the most telling first: a time of day before the date beside it."""
    named = [k for k in free if is_named_time(table.columns[k])]
    named.sort(key=lambda k: -len(np.unique(table.columns[k].values[:1000])))
    # Further right, a steady climb is more likely a signal, unless it is exactly a count.
    counters = [
        k
        for k in free
        if k not in named
        and table.columns[k].kind == "number"
        and is_ramp(table.columns[k].values)
        and (k == 0 or np.median(np.diff(table.columns[k].values)) == 1)
    ]
    return named + counters


def _lettered_inputs(names: Sequence[str], channels: Sequence[int], x: Sequence[int] | None) -> list[int]:
    """The columns `u`, `u1`, `u.2`, ..., where the outputs are `x` or `y` in the same way."""
    u = [k for k in channels if re.fullmatch(r"u[._]?\d*", names[k])]
    others = [k for k in channels if k not in u] if x is None else x
    return u if others and all(re.fullmatch(r"[xy][._]?\d*", names[k]) for k in others) else []


def _filled(table: Table, channels: Sequence[int], warnings: list[Notice]) -> list[int]:
    """Of `channels`, those that are no mere note in the margin."""
    counts = {k: np.count_nonzero(~np.isnan(table.columns[k].values)) for k in channels}
    filled = [k for k in channels if 10 * counts[k] > len(table.lines) or table.columns[k].fault]
    warnings += [
        Notice("skipped_column", f"column {table.columns[k].name!r} is nearly or wholly empty and was left out")
        for k in channels
        if k not in filled and (counts[k] or not table.columns[k].name.isdigit())
    ]
    return filled


def _unread(table: Table, free: Sequence[int]) -> list[Notice]:
    """Text that differs in most rows is no label or remark: it may be a signal or a clock in an unknown form."""
    return [
        Notice("skipped_column", f"column {column.name!r} holds neither plain numbers nor times and was left out")
        for column in (table.columns[k] for k in free)
        if column.kind == "text" and 2 * len(np.unique(column.values[:1000])) > max(len(column.values[:1000]), 20)
    ]


def _check_roles(table: Table, x: Sequence[int], u: Sequence[int], others: Sequence[int]) -> None:
    if not x:
        raise DataError("no_outputs", f"no column of numbers is left as an output; the columns are {table.listing()}")
    chosen = [*x, *u, *others]
    for k in chosen:
        if chosen.count(k) > 1:
            raise DataError("repeated_column", f"column {table.columns[k].name!r} is chosen twice; give it one role")


def _numbers(column: Column) -> Array:
    if column.kind != "number":
        raise DataError("bad_cell", f"column {column.name!r} holds {column.kind}s, not numbers")
    if np.isnan(values := column.checked()).all():
        raise DataError("empty_column", f"column {column.name!r} has no values")
    return values
