"""A file's contents as named columns, before anyone has said which are inputs and which outputs."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from infoloop.arrays import Array, Indices
from infoloop.batch.series import MAX_MAGNITUDE
from infoloop.notices import DataError, Notice, listed
from infoloop.tables.names import split_unit

MAX_COLUMNS = 1024
MAX_CELLS = 2**27
MAX_UNPACKED_BYTES = 2**31
SAMPLE_TIME = re.compile(r"(?i)(?:.*\.)?(?:ts|dt|sample_?time)")
REMEDY = "correct it, or leave it empty if it is missing"

Kind = Literal["number", "timestamp", "text"]


@dataclass(frozen=True)
class Column:
    """One value a row, NaN where it is missing. Timestamps are seconds from the first; texts are numbered labels."""

    name: str
    values: Array
    kind: Kind = "number"
    fault: str | None = None
    """Where and why a cell could not be read. It matters only once the column is used."""

    def checked(self) -> Array:
        """The values, unless a cell could not be read."""
        if self.fault:
            raise DataError("bad_cell", f"column {self.name!r}, {self.fault}")
        return self.values


@dataclass(frozen=True)
class Table:
    """Columns of equal length. A column that the file does not name is named by its number, counted from 1."""

    columns: tuple[Column, ...]
    lines: Indices
    """For messages: the line or row of the file that each row came from."""
    sample_time: float | None = None
    warnings: tuple[Notice, ...] = ()

    def find(self, references: Sequence[str | int]) -> list[int]:
        """The positions of the columns meant by names, numbers, ranges such as `2-4`, or names of whole arrays."""
        return [position for reference in references for position in self._find(reference)]

    def listing(self) -> str:
        """The columns' names, for messages."""
        return listed((repr(column.name) for column in self.columns), 30)

    def _find(self, reference: str | int) -> list[int]:
        names = [column.name for column in self.columns]
        if isinstance(reference, str):
            for spelling in (names, [_fold(name) for name in names], [split_unit(_fold(name))[0] for name in names]):
                wanted = reference if spelling is names else _fold(reference)
                found = [position for position, name in enumerate(spelling) if name == wanted]
                if len(found) > 1:
                    numbers = " and ".join(str(position + 1) for position in found)
                    raise DataError("ambiguous_column", f"{reference!r} names columns {numbers}; give a number")
                if found:
                    return found
            if parts := [k for k, name in enumerate(names) if re.fullmatch(rf"{re.escape(reference)}\.\d+", name)]:
                return parts
        if span := re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", str(reference).strip()):
            first, last = int(span[1]), int(span[2] or span[1])
            if 1 <= first <= last <= len(names):
                return list(range(first - 1, last))
        raise DataError(
            "unknown_column", f"there is no column {reference!r}; the columns, counted from 1, are {self.listing()}"
        )


def check_size(rows: int, columns: int) -> None:
    """Refuse a table past the limits, before its memory is taken."""
    if columns > MAX_COLUMNS:
        raise DataError("too_large", f"the table has {columns:,} columns; the limit is {MAX_COLUMNS:,}")
    if rows * columns > MAX_CELLS:
        raise DataError("too_large", f"the table has more than {MAX_CELLS:,} cells; keep fewer rows or columns")


def number_column(name: str, values: Array, lines: Indices, fault: str | None = None) -> Column:
    """A column of numbers, at fault where one is infinite, or so large that its square would be."""
    if (huge := np.abs(values) > MAX_MAGNITUDE).any():
        row = huge.argmax()
        fault = fault or f"line {lines[row]}: {values[row]:g} is too large; {REMEDY}"
        values = np.where(huge, np.nan, values)
    return Column(name, values, fault=fault)


def _fold(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
