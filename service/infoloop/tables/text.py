"""Reading delimited and whitespace tables, a block of lines at a time so that memory follows the numbers kept."""

import io
import itertools
import re
from collections.abc import Iterator
from typing import IO

import charset_normalizer
import numpy as np
import polars as pl

from infoloop.arrays import Indices
from infoloop.notices import DataError, Notice
from infoloop.tables import cells as meaning
from infoloop.tables.cells import DecimalMark
from infoloop.tables.layout import COMMENT, DATE_THEN_TIME, ERROR_VALUE, WHITESPACE, Layout, find_layout
from infoloop.tables.table import REMEDY, SAMPLE_TIME, Column, Table, check_size, number_column

_HEAD_LINES = 1000
_BLOCK_CHARACTERS = 2**22
_MAX_LINE_CHARACTERS = 2**17
_MAX_CELL_LINES = 50
# A quoted cell that its line does not close. A quote that stands alone is a ditto mark, and opens none.
_OPEN_CELL = r'(?m)(?:^\ufeff?|[,;\t|])"[^"\n,;\t|](?:[^"\n]|"")*\n'
_CELL_END = rf'(?:(?:[^"\n]|"")*+\n){{0,{_MAX_CELL_LINES}}}+(?:[^"\n]|"")*+"'
_BROKEN_ROW = re.compile(rf'{_OPEN_CELL}{_CELL_END}(?:[,;\t|](?:"{_CELL_END}|[^\n,;\t|]*))*+$')
_HOURS_OR_MINUTES = (
    "may count hours or minutes; add (hh:mm) or (mm:ss) to the column's name, or set time to 'none' and give the "
    "sample time"
)
_SUMMARY = re.compile(r"(?i)(?:grand )?(?:totals?|sum|mean|average|avg|min|max|median|std(?:ev)?):?")


def read_text(stream: IO[bytes], decimal: DecimalMark | None) -> Table:
    """Read a text table from a seekable stream."""
    sample = stream.read(2**16).rstrip(bytes(range(128, 256)))  # ends on a whole character
    match = charset_normalizer.from_bytes(sample, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if match is None or "\0" in str(match):
        raise DataError("unreadable_file", "the file is not text, a workbook, NumPy's npy or npz, or MATLAB's .mat")
    stream.seek(0)
    text = io.TextIOWrapper(stream, match.encoding, errors="replace")
    try:
        return parse_text(text, decimal)
    finally:
        text.detach()


def parse_text(text: IO[str], decimal: DecimalMark | None, separator: str | None = None) -> Table:
    """Read a table from decoded text. Unless given, the separator is found from it."""
    blocks = _blocks(text)
    first = next(blocks, "").removeprefix("\N{ZERO WIDTH NO-BREAK SPACE}")
    head = first.split("\n", _HEAD_LINES)[:_HEAD_LINES]
    if max(map(len, head)) > _MAX_LINE_CHARACTERS:
        raise _line_too_long()
    if first.startswith("# Created by Octave") and first.count("\n# name: ") > 1:
        raise DataError("unreadable_file", "this is Octave's text format with several variables; save it with -v7")
    layout = find_layout(head, separator)
    reader = _Reader(layout, decimal)
    number = 1
    for block, following in itertools.pairwise(itertools.chain([first], blocks, [None])):
        lines = pl.Series("line", [block]).str.split("\n").explode().to_frame().with_row_index("number", number)
        number += len(lines) - 1
        reader.take(lines.filter(pl.col("number") > layout.start), last=following is None)
    return reader.table()


def _blocks(text: IO[str]) -> Iterator[str]:
    while block := text.read(_BLOCK_CHARACTERS):
        rest, quotes = "", block.count('"')
        for _ in range(_MAX_CELL_LINES):
            if len(line := text.readline(_MAX_LINE_CHARACTERS)) == _MAX_LINE_CHARACTERS:
                raise _line_too_long()
            rest += line
            if (quotes := quotes + line.count('"')) % 2 == 0:
                break
        yield _with_whole_rows(block + rest) if quotes else block + rest


def _with_whole_rows(block: str) -> str:
    """Line breaks inside quoted cells become spaces. Empty lines after the row keep the others' numbers true."""

    def joined(row: re.Match[str]) -> str:
        return re.sub(r" *\n\s*", " ", row[0]) + "\n" * row[0].count("\n")

    return _BROKEN_ROW.sub(joined, block) if pl.Series([block]).str.contains(_OPEN_CELL).item() else block


def _line_too_long() -> DataError:
    return DataError("too_large", f"a line has over {_MAX_LINE_CHARACTERS:,} characters; save one sample to a line")


class _Reader:
    """Gathers the columns of successive blocks of lines."""

    def __init__(self, layout: Layout, decimal: DecimalMark | None) -> None:
        self._layout = layout
        self._decimal = decimal
        self._lines: list[Indices] = []
        self._parts: list[list[pl.Series]] = [[] for _ in layout.names]
        self._faults: dict[int, str] = {}
        self._warnings: list[Notice] = []

    def take(self, lines: pl.DataFrame, last: bool) -> None:
        line = pl.col("line")
        lines = lines.filter(
            line.str.contains(r'[^\s,;|"]'), ~line.str.contains(COMMENT) | line.str.contains(ERROR_VALUE)
        )
        if last:
            lines = self._without_footer(lines)
        if lines.is_empty():
            return
        numbers = lines["number"].to_numpy().astype(np.int64)
        self._lines.append(numbers)
        check_size(sum(map(len, self._lines)), len(self._parts))
        columns = self._split(lines["line"], numbers)
        self._decimal = self._decimal or self._find_decimal(columns, numbers)
        for k, (cells, kind) in enumerate(zip(columns, self._layout.kinds, strict=True)):
            if kind == "number":
                values = meaning.numbers(cells, self._decimal or ".", self._layout.units[k])
                if values.null_count() > cells.null_count():
                    self._note_fault(k, cells, values.is_null(), numbers, "a number")
                cells = values
            self._parts[k].append(cells)

    def table(self) -> Table:
        if not self._lines:
            raise DataError("empty_table", "the file holds no rows of numbers")
        lines = np.concatenate(self._lines)
        columns = [self._column(k, lines) for k in range(len(self._parts))]
        # A separator at the end of each line leaves a column with no name and no value.
        while len(columns) > 1 and not self._layout.names[len(columns) - 1] and _is_blank(columns[-1]):
            columns.pop()
        stated = next((column for column in columns if _states_sample_time(column)), None)
        sample_time = float(stated.values[0]) if stated else None
        return Table(tuple(columns), lines, sample_time, tuple(self._warnings))

    def _without_footer(self, lines: pl.DataFrame) -> pl.DataFrame:
        """Drop closing remarks, totals, and a last line that a logger did not finish."""
        whitespace = self._layout.separator == WHITESPACE
        rows = [
            [cell.strip('" ') for cell in line.split(None if whitespace else self._layout.separator)]
            for line in lines["line"].tail(20)
        ]
        while rows:
            row = rows.pop()
            if any(meaning.classify(cell) != "text" for cell in row if cell):
                unfinished = bool(rows) and len(row) < min(map(len, rows))
                total = any(_SUMMARY.fullmatch(cell) and not any(cell in other for other in rows) for cell in row)
                if not (unfinished or total):
                    break
                cause = "it is incomplete" if unfinished else "it sums up the rows above"
                self._warnings.append(Notice("skipped_line", f"line {lines['number'][-1]} was left out: {cause}"))
            lines = lines.head(-1)
        return lines

    def _split(self, lines: pl.Series, numbers: Indices) -> list[pl.Series]:
        separator, width = self._layout.separator, len(self._parts)
        if separator == WHITESPACE:
            if "timestamp" in self._layout.kinds:
                lines = lines.str.replace_all(DATE_THEN_TIME, "${1}T${2}")
            lines = lines.str.strip_chars().str.replace_all(r"\s{2,}|\t", " ")
        if lines.str.contains('"', literal=True).any():
            field = rf'(?: *"(?:[^"]|"")*" *|[^{separator}]*)[{separator}]'
            if separator == WHITESPACE:
                field = r'(?:"(?:[^"]|"")*"|[^ ]*) '
            fields = (lines + separator).str.extract_all(field)
            padding = f'\t "{separator}'
        else:
            fields, padding = lines.str.split(separator), None
        counts = fields.list.len().to_numpy()
        wrong = counts != width if separator == WHITESPACE else counts > width
        if separator != WHITESPACE and wrong.any():
            wrong = fields.list.slice(width).list.join("").str.contains(rf'[^\s"{separator}]').to_numpy()
        if wrong.any():
            row = int(wrong.argmax())
            raise DataError(
                "ambiguous_file",
                f"line {numbers[row]} has {counts[row]} cells where the table has {width} columns, so its cells "
                f"cannot be placed: {lines[row][:80]!r}",
            )
        cell = [pl.first().list.get(k, null_on_oob=True).str.strip_chars(padding).alias(str(k)) for k in range(width)]
        return fields.to_frame().select(cell).select(pl.when(pl.all() != "").then(pl.all())).get_columns()

    def _find_decimal(self, columns: list[pl.Series], numbers: Indices) -> DecimalMark | None:
        """The decimal mark, once a cell shows it: `1,5` and `1,234.5` do, `12` and `1,234` do not."""
        numeric = [cells for cells, kind in zip(columns, self._layout.kinds, strict=True) if kind == "number"]
        # Semicolons go with decimal commas, so beside them it is a point that needs proof.
        usual: DecimalMark
        doubtful, usual = (".", ",") if self._layout.separator == ";" else (",", ".")
        marked = [cells for cells in numeric if cells.str.contains(rf"\d[{doubtful}]|^[+-]?[{doubtful}]\d").any()]
        if not marked:
            return usual if any(cells.str.contains(usual, literal=True).any() for cells in numeric) else None
        point, comma = meaning.decimal_votes(pl.concat(numeric))
        if point or comma:
            return "." if point > comma else ","
        rows = marked[0].str.contains(rf"^[+-]?\d+[{doubtful}]\d{{3}}\D*$").arg_true()
        if rows.is_empty():
            return None
        raise DataError(
            "ambiguous_file",
            f"line {numbers[rows[0]]}: the {doubtful!r} in {marked[0][rows[0]]!r} may mark decimals or thousands; "
            "set decimal to ',' or '.'",
        )

    def _note_fault(self, k: int, cells: pl.Series, unread: pl.Series, lines: Indices, expected: str) -> None:
        if k not in self._faults and len(rows := (unread & ~meaning.is_missing(cells)).arg_true()):
            self._faults[k] = f"line {lines[rows[0]]}: {cells[rows[0]][:40]!r} is not {expected}; {REMEDY}"

    def _column(self, k: int, lines: Indices) -> Column:
        name, kind = self._layout.names[k] or str(k + 1), self._layout.kinds[k]
        cells, self._parts[k] = pl.concat(self._parts[k]), []
        if kind == "text" and (read := meaning.numbers(cells, self._decimal or ".", "")).count() > len(cells) / 20:
            self._note_fault(k, cells, read.is_null(), lines, "a number")
            cells, kind = read, "number"
        if kind == "number":
            return number_column(name, cells.to_numpy(), lines, self._faults.get(k))
        labels = cells.rank("dense").cast(pl.Float64).to_numpy
        if kind == "text":
            return Column(name, labels(), kind, self._faults.get(k))
        if (values := meaning.seconds(cells.set(meaning.is_missing(cells), None), name)) is None:
            return Column(name, labels(), kind, f"line {lines[0]}: {cells[0]!r} {_HOURS_OR_MINUTES}")
        self._note_fault(k, cells, pl.Series(np.isnan(values)), lines, "a time such as 2024-01-31 12:30:00 or 12:30:00")
        return Column(name, values, kind, self._faults.get(k))


def _states_sample_time(column: Column) -> bool:
    """Whether this is a scalar `Ts`, saved in the first row beside the signals."""
    named = column.kind == "number" and SAMPLE_TIME.fullmatch(column.name)
    return bool(named and 1e-12 <= column.values[0] <= 1e12 and np.isnan(column.values[1:]).all())


def _is_blank(column: Column) -> bool:
    return column.fault is None and bool(np.isnan(column.values).all())
