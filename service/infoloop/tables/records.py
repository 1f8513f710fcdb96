"""From a table to the record of an experiment, with an account of what was read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from infoloop.arrays import Array, Mask
from infoloop.notices import DataError, Notice
from infoloop.tables.logs import LogColumns
from infoloop.tables.roles import Reference, assign
from infoloop.tables.sampling import Channels
from infoloop.tables.table import Column, Table
from infoloop.tables.timing import logged_rows, timed_rows

MAX_ENVIRONMENTS = 256
_BLOCK_ROWS = 4096


@dataclass(frozen=True)
class Reading:
    """What was read from one log."""

    name: str
    """The file's; empty for a session and for arrays."""
    rows: int
    outputs: tuple[str, ...]
    inputs: tuple[str, ...]
    sample_time: float | None
    sample_time_source: str | None
    notes: tuple[str, ...]
    """What was skipped, held or aligned. What may need a remedy is a warning instead."""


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
    name: str = ""
    """The file's."""
    sample_time_source: str | None = None
    notes: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    """The environments as the file writes them, in order of first appearance. `environment` counts them from 0."""

    def reading(self) -> Reading:
        rows = int(np.count_nonzero(~self.inserted))
        timing = (self.sample_time, self.sample_time_source)
        return Reading(self.name, rows, self.output_names, self.input_names, *timing, self.notes)

    def timed(self, sample_time: float) -> "Record":
        """With the sample time that the user gave, which settles any doubt about the unit of time."""
        warnings = tuple(warning for warning in self.warnings if not warning.code.endswith("_time_unit"))
        return replace(self, sample_time=sample_time, sample_time_source="the request", warnings=warnings)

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
        if len(self.labels) > MAX_ENVIRONMENTS:
            raise DataError(
                "too_large", f"the rows have {len(self.labels)} environment labels; the limit is {MAX_ENVIRONMENTS}"
            )
        parts = []
        for number, label in enumerate(self.labels):
            own = self.environment == number
            # A log's label is that of its row's input, which shows only in the next row.
            rows = np.flatnonzero(own | (np.r_[False, own[:-1]] & ~self.inserted & self.closed_loop))
            u = np.where(own[rows, None], self.u[rows], np.nan)
            part = replace(self, x=self.x[rows], u=u, inserted=self.inserted[rows], environment=None, labels=(label,))
            parts.append(part.with_gaps(np.diff(rows, prepend=0) > 1))
        return parts


def select(
    table: Table,
    inputs: Sequence[Reference] | None = None,
    outputs: Sequence[Reference] | None = None,
    time: Reference | None = None,
    environment: Reference | None = None,
    resample_at: float | None = None,
) -> Record:
    """Take a record from `table`.

    Left out, `outputs` are all the columns of numbers that have no other role, and `time` is a column that is named or
    runs like a clock. A session's exported log needs no argument. Uneven sampling is resampled, every `resample_at`
    seconds if that is given. Raises `DataError` for a column that is absent, given two roles or at fault.
    """
    roles = assign(table, inputs, outputs, time, environment)
    channels = Channels(*([table.columns[k] for k in role] for role in (roles.outputs, roles.inputs, roles.labels)))
    for column in (*channels.outputs, *channels.inputs):
        _check_numbers(column)
    for column in channels.labels:
        column.checked()
    log = LogColumns.among([column.name for column in table.columns])
    rows, source = logged_rows(table, log, channels) if log else timed_rows(table, roles, channels, resample_at)
    x, u = np.split(np.arange(len(roles.outputs) + len(roles.inputs)), [len(roles.outputs)])
    numbers, labels = _numbered(channels.labels[0], rows.values[-1]) if channels.labels else (None, ())
    record = Record(
        x=_gather([rows.values[k] for k in x], len(rows.gaps)),
        u=_gather([rows.values[k] for k in u], len(rows.gaps)),
        output_names=tuple(column.name for column in channels.outputs),
        input_names=tuple(column.name for column in channels.inputs),
        inserted=np.zeros(len(rows.gaps), bool),
        sample_time=rows.period,
        closed_loop=log is not None,
        environment=numbers,
        warnings=(*table.warnings, *roles.warnings, *_bad_values(table, channels), *rows.warnings),
        name=table.name,
        sample_time_source=source if rows.period else None,
        notes=(*table.notes, *rows.notes),
        labels=labels,
    )
    return record.with_gaps(rows.gaps)


def _gather(columns: Sequence[Array], rows: int) -> Array:
    """The columns side by side, filled in blocks that stay in the cache."""
    table = np.empty((rows, len(columns)))
    for start in range(0, rows, _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        for k, column in enumerate(columns):
            table[block, k] = column[block]
    return table


def _numbered(column: Column, values: Array) -> tuple[Array | None, tuple[str, ...]]:
    """Each row's environment, counted in order of first appearance, and what the file calls each."""
    known = ~np.isnan(values)
    distinct, first, inverse = np.unique(values[known], return_index=True, return_inverse=True)
    order = np.argsort(first)
    numbers = np.full(len(values), np.nan)
    numbers[known] = np.argsort(order)[inverse]
    return numbers if known.any() else None, tuple(map(column.label, distinct[order]))


def _bad_values(table: Table, channels: Channels) -> list[Notice]:
    notices = []
    for column in channels.all():
        if column.bad is not None:
            row = column.bad[0]
            place = f"line {table.lines[row]}" if column.clock is None else f"sample {row + 1}"
            message = f"{len(column.bad):,} of the values in column {column.name!r} are marked as bad or are words"
            notices.append(Notice("bad_values", f"{message}, first at {place}; they count as missing"))
    return notices


def _check_numbers(column: Column) -> None:
    if column.kind != "number":
        raise DataError("bad_cell", f"column {column.name!r} holds {column.kind}s, not numbers")
    if not len(values := column.checked()) or (np.isnan(values[0]) and np.isnan(values).all()):
        raise DataError("empty_column", f"column {column.name!r} has no values")
