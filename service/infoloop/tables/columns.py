"""From a column's cells, which may come in several parts, to its values."""

from dataclasses import replace

import numpy as np
import polars as pl

from infoloop.arrays import Indices
from infoloop.tables import cells as meaning
from infoloop.tables.cells import DecimalMark
from infoloop.tables.layout import Field
from infoloop.tables.table import MAX_COLUMNS, REMEDY, Column, number_column

_HOURS_OR_MINUTES = (
    "may count hours or minutes; add (hh:mm) or (mm:ss) to the column's name, or set time to 'none' and give the "
    "sample time"
)
_MAX_LABEL_CHARACTERS = 200


class ColumnReader:
    """Among numbers, a word is a bad value, and anything else that is no number is a fault."""

    def __init__(self, field: Field, unnamed: str) -> None:
        self._field = field
        self._name = field.name or unnamed
        self._parts: list[pl.Series] = []
        self._bad_lines: list[Indices] = []
        self._fault: str | None = None

    def take_parsed(self, cells: pl.Series) -> None:
        """Take floats, or texts that may still be padded."""
        self._parts.append(cells if cells.dtype == pl.Float64 else cells.str.strip_chars().replace("", None))

    def take(self, cells: pl.Series, lines: Indices, decimal: DecimalMark) -> None:
        self._parts.append(self._numbers(cells, lines, decimal) if self._field.kind == "number" else cells)

    def finish(self, lines: Indices, decimal: DecimalMark) -> Column:
        """The column, with timestamps in microseconds."""
        cells, kind = pl.concat(part.rename("") for part in self._parts), self._field.kind
        self._parts = []
        if kind == "text" and meaning.numbers(cells, decimal, "").count() > min(len(cells) / 20, cells.count() / 2):
            cells, kind = self._numbers(cells, lines, decimal), "number"
        if kind == "number":
            column = number_column(self._name, cells.to_numpy(), lines, self._fault)
            if self._bad_lines:
                column = replace(column, bad=np.searchsorted(lines, np.concatenate(self._bad_lines)))
        elif kind == "timestamp":
            column = self._timestamps(cells, lines)
        else:
            column = _labelled(self._name, cells)
        return replace(column, aliases=self._field.aliases)

    def _numbers(self, cells: pl.Series, lines: Indices, decimal: DecimalMark) -> pl.Series:
        values = meaning.numbers(cells, decimal, self._field.unit)
        if values.null_count() > cells.null_count():
            unread = values.is_null() & ~meaning.is_missing(cells)
            if unread.any():
                self._bad_lines.append(lines[unread.to_numpy()])
                self._note_fault(cells, unread & ~meaning.is_status(cells), lines, "a number")
        return values

    def _timestamps(self, cells: pl.Series, lines: Indices) -> Column:
        if (values := meaning.microseconds(cells, self._name)) is None:
            fault = f"line {lines[0]}: {cells[0]!r} {_HOURS_OR_MINUTES}"
            return replace(_labelled(self._name, cells), kind="timestamp", fault=fault, labels=())
        if (unread := np.isnan(values)).any():
            wrong = pl.Series(unread) & ~meaning.is_missing(cells)
            self._note_fault(cells, wrong, lines, "a time such as 2024-01-31 12:30:00 or 12:30:00")
        return Column(self._name, values, "timestamp", self._fault)

    def _note_fault(self, cells: pl.Series, wrong: pl.Series, lines: Indices, expected: str) -> None:
        if self._fault is None and len(rows := wrong.arg_true()):
            self._fault = f"line {lines[rows[0]]}: {cells[rows[0]][:40]!r} is not {expected}; {REMEDY}"


def _labelled(name: str, cells: pl.Series) -> Column:
    distinct = cells.drop_nulls().unique().sort()
    labels = tuple(distinct.str.head(_MAX_LABEL_CHARACTERS)) if len(distinct) <= MAX_COLUMNS else ()
    numbers = cells.cast(pl.Enum(distinct)).to_physical().cast(pl.Float64) + 1
    return Column(name, numbers.to_numpy(), "text", labels=labels)
