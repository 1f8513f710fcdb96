"""A file's contents as named columns, before anyone has said which are inputs and which outputs."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from infoloop.arrays import Array, Indices
from infoloop.batch.series import MAX_MAGNITUDE
from infoloop.notices import DataError, Notice, listed
from infoloop.tables.names import split_unit

MAX_COLUMNS = 1024
MAX_CELLS = 2**27
MAX_UNPACKED_BYTES = 2**31
REMEDY = "correct it, or leave it empty if it is missing"

Kind = Literal["number", "timestamp", "text"]


@dataclass(frozen=True)
class Column:
    """One value a row, NaN where it is missing. Timestamps are seconds from one moment; texts are numbered."""

    name: str
    values: Array
    kind: Kind = "number"
    fault: str | None = None
    """Where and why a cell could not be read. It matters only once the column is used."""
    labels: tuple[str, ...] = ()
    """The texts that the values number from 1, unless there are very many."""
    aliases: tuple[str, ...] = ()
    """What else the file calls it, such as a tag's description."""
    bad: Indices | None = None
    """The rows that the file marks as bad. Unlike an empty cell, such a row does not mean "as before"."""
    starts: Indices | None = None
    """The rows at which the file says that another run begins."""
    clock: int | None = None
    """The position of its own times in the table's `clocks`."""
    is_input: bool = False
    """Whether the format says so."""

    def checked(self) -> Array:
        """The values, unless a cell could not be read."""
        if self.fault:
            raise DataError("bad_cell", f"column {self.name!r}, {self.fault}")
        return self.values

    def label(self, value: float) -> str:
        """One of the values as the file writes it."""
        return self.labels[int(value) - 1] if self.labels else f"{value:.15g}"


Signal = tuple[Column, Column | None]
"""A column, and the times that its format gives it."""


@dataclass(frozen=True)
class Table:
    """Columns with a value for each of `lines`, or for each time of their own clock.

    A column that the file does not name is named by its number, counted from 1.
    """

    columns: tuple[Column, ...]
    lines: Indices
    """For messages: the line or row of the file that each row came from."""
    sample_time: float | None = None
    """In seconds, where the file states it."""
    warnings: tuple[Notice, ...] = ()
    sample_time_source: str = "the file"
    clocks: tuple[Column, ...] = ()
    notes: tuple[str, ...] = ()
    """What was skipped or rearranged, and needs no remedy."""
    name: str = ""
    """The file, as its user knows it."""

    def find(self, references: Sequence[str | int]) -> list[int]:
        """The positions of the columns meant by names, numbers, ranges such as `2-4`, or names of whole arrays."""
        return [position for reference in references for position in self._find(reference)]

    def listing(self) -> str:
        """The columns' names, for messages."""
        return listed((repr(column.name) for column in self.columns), 30)

    def _find(self, reference: str | int) -> list[int]:
        if isinstance(reference, str) and (found := self._named(reference, [[each.name] for each in self.columns])):
            return found
        if span := re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", str(reference).strip()):
            first, last = int(span[1]), int(span[2] or span[1])
            if 1 <= first <= last <= len(self.columns):
                return list(range(first - 1, last))
        if isinstance(reference, str) and (found := self._named(reference, [*map(_other_names, self.columns)])):
            return found
        raise DataError(
            "unknown_column", f"there is no column {reference!r}; the columns, counted from 1, are {self.listing()}"
        )

    def _named(self, reference: str, names: Sequence[Sequence[str]]) -> list[int]:
        folded = _fold(reference)
        for spell, wanted in ((str, reference), (_fold, folded), (lambda name: split_unit(_fold(name))[0], folded)):
            found = [k for k, own in enumerate(names) if wanted in map(spell, own)]
            if len(found) > 1:
                choices = listed(f"{k + 1} ({self.columns[k].name!r})" for k in found)
                raise DataError("ambiguous_column", f"{reference!r} names the columns {choices}; give a number")
            if found:
                return found
        part = re.compile(rf"{re.escape(reference)}\.\d+")
        return [k for k, own in enumerate(names) if any(map(part.fullmatch, own))]


def assemble(signals: Iterable[Signal]) -> Table:
    """A table of signals that may differ in length. Equal clocks are kept once."""
    columns: list[Column] = []
    clocks: list[Column] = []
    places: dict[int | bytes, int] = {}
    kept, cells = [], 0
    for column, clock in signals:
        if clock is not None and id(clock) not in places:
            digest = hashlib.sha256(np.ascontiguousarray(clock.values).data)
            digest.update(split_unit(clock.name)[1].encode())
            places[id(clock)] = places.setdefault(digest.digest(), len(clocks))
            kept.append(clock)  # An id is unique only while its object lives.
            if places[id(clock)] == len(clocks):
                clocks.append(clock)
                cells += len(clock.values)
        columns.append(column if clock is None else replace(column, clock=places[id(clock)]))
        check_size(0, len(columns))
        check_size(cells := cells + len(column.values), 1)
    if not (rows := max((len(column.values) for column in columns), default=0)):
        raise DataError("empty_table", "the file holds no vector or matrix of real numbers")
    check_size(rows, sum(column.clock is None for column in columns))
    columns = [replace(each, values=padded(each.values, rows)) if each.clock is None else each for each in columns]
    return Table(tuple(columns), np.arange(1, rows + 1), clocks=tuple(clocks))


def padded(values: Array, rows: int) -> Array:
    """With missing values at the end, if there are fewer than `rows`."""
    return np.pad(values, (0, rows - len(values)), constant_values=np.nan) if len(values) < rows else values


def even_clock(source: str, rows: int, period: float, start: float = 0.0) -> Column:
    """Times in seconds. `source` is what the file calls the period."""
    return Column(f"{source} (s)", start + period * np.arange(rows))


def check_size(rows: int, columns: int) -> None:
    """Refuse a table past the limits, before its memory is taken."""
    if columns > MAX_COLUMNS:
        raise DataError("too_large", f"the table has {columns:,} columns; the limit is {MAX_COLUMNS:,}")
    if rows * columns > MAX_CELLS:
        raise DataError("too_large", f"the table has more than {MAX_CELLS:,} cells; keep fewer rows or columns")


def check_unpacked(size: int) -> None:
    """Refuse a file that declares this many bytes, before it is unpacked."""
    if size > MAX_UNPACKED_BYTES:
        raise DataError("too_large", f"the file unpacks to {size:,} bytes; the limit is {MAX_UNPACKED_BYTES:,}")


def number_column(name: str, values: Array, lines: Indices | None = None, fault: str | None = None) -> Column:
    """A column of numbers, at fault where one is infinite, or so large that its square would be."""
    within = len(values) and max(values.max(), -values.min()) <= MAX_MAGNITUDE
    if not within and (huge := np.abs(values) > MAX_MAGNITUDE).any():
        row = huge.argmax()
        fault = fault or f"line {row + 1 if lines is None else lines[row]}: {values[row]:g} is too large; {REMEDY}"
        values = np.where(huge, np.nan, values)
    return Column(name, values, fault=fault)


def _other_names(column: Column) -> list[str]:
    """Its aliases, and the ends of dotted names: `run.y.1` is `y.1` too."""

    def ends(name: str) -> Iterator[str]:
        return (name[dot.end() :] for dot in re.finditer(r"^|\.(?!\d)", name))

    return [end for name in (column.name, *column.aliases) for end in ends(name)]


def _fold(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
