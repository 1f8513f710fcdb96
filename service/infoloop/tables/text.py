"""Reading delimited and whitespace tables. Polars parses a clean block whole; any other is read cell by cell."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import IO

import numpy as np
import polars as pl

from infoloop.arrays import Indices
from infoloop.batch.series import MIN_ROWS
from infoloop.notices import DataError, Notice
from infoloop.tables import cells as meaning
from infoloop.tables.blocks import HEAD_LINES, as_utf8, blocks, decoded
from infoloop.tables.cells import DecimalMark
from infoloop.tables.columns import ColumnReader
from infoloop.tables.layout import (
    COMMENT,
    CONTENT,
    DATE_THEN_TIME,
    ERROR_VALUE,
    WHITESPACE,
    Layout,
    find_layout,
    is_comment,
    split,
)
from infoloop.tables.settings import Stated, stated_by, stated_in
from infoloop.tables.table import Column, Table, assemble, check_size, even_clock
from infoloop.tables.times import is_named_time

_FOOTER_LINES = 20
_SUMMARY = re.compile(r"(?i)(?:grand )?(?:totals?|sum|mean|average|avg|min|max|median|std(?:ev)?):?")


def read_text(stream: IO[bytes], decimal: DecimalMark | None, separator: str | None = None) -> Table:
    """Read a text table from a seekable stream. Unless given, the separator is found from it."""
    parts = blocks(stream if separator else as_utf8(stream))
    first = decoded(next(parts, b""))
    if first.startswith("# Created by Octave") and first.count("\n# name: ") > 1:
        raise DataError("unreadable_file", "this is Octave's text format with several variables; save it with -v7")
    head = first.split("\n")
    layout = find_layout(head[:HEAD_LINES], separator)
    reader = _Reader(layout, decimal)
    for block, following in itertools.pairwise(
        itertools.chain(["\n".join(head[layout.start :]).encode()], parts, [b""])
    ):
        reader.take(block, last=not following)
    return reader.table()


class _Reader:
    """Gathers the columns of successive blocks of lines."""

    def __init__(self, layout: Layout, decimal: DecimalMark | None) -> None:
        self._layout = layout
        self._decimal = decimal
        self._columns = [ColumnReader(field, str(k)) for k, field in enumerate(layout.fields, 1)]
        self._next_line = layout.start + 1
        self._lines: list[Indices] = []
        self._interruptions: list[pl.DataFrame] = []
        self._warnings: list[Notice] = []

    def take(self, block: bytes, last: bool) -> None:
        block, footer = self._without_footer(block) if last else (block, [])
        if block and not self._take_clean(block):
            self._take_lines(decoded(block))
        for offset, cause in footer:
            self._warnings.append(Notice("skipped_line", f"line {self._next_line + offset} was left out: {cause}"))

    def table(self) -> Table:
        if not self._lines:
            raise DataError("empty_table", "the file holds no rows of numbers")
        lines, fields = np.concatenate(self._lines), self._layout.fields
        columns = [column.finish(lines, self._decimal or ".") for column in self._columns]
        # A separator at the end of each line leaves a column with no name and no value.
        while len(columns) > 1 and not fields[len(columns) - 1].name and _is_blank(columns[-1]):
            columns.pop()
        notes = [f"the data begin at line {lines[0]}"] * (self._layout.start > 1)
        if beside := [str(k) for k, field in enumerate(fields[: len(columns)], 1) if field.kind == "settings"]:
            notes.append(f"the columns {', '.join(beside)} hold settings, not data")
        stated = self._layout.stated or next(filter(None, map(_stated_in_first_row, columns)), None)
        timed = any(is_named_time(column) and not _is_blank(column) for column in columns)
        if self._interruptions:
            skipped = pl.concat(self._interruptions)
            notes.append(
                f"{len(skipped):,} lines of headers or remarks, from line {skipped[0, 'number']}, were skipped"
            )
            columns = columns if timed else self._in_runs(columns, lines, skipped)
        table = Table(tuple(columns), lines, warnings=tuple(self._warnings), notes=tuple(notes))
        if stated:
            table = replace(table, sample_time=stated.seconds, sample_time_source=stated.source)
        return self._at_own_rates(table, stated) if stated and not timed else table

    def _without_footer(self, block: bytes) -> tuple[bytes, list[tuple[int, str]]]:
        """Drop closing remarks, totals, and a last line that a logger did not finish, and say which and why."""
        start = end = len(block)
        for _ in range(_FOOTER_LINES):
            start = block.rfind(b"\n", 0, max(start - 1, 0)) + 1
        whitespace, separator = self._layout.separator == WHITESPACE, self._layout.separator
        rows = []
        for line in block[start:].splitlines(keepends=True):
            if CONTENT.search(text := decoded(line)) and not is_comment(text):
                rows.append((start, [cell.strip('" \n') for cell in text.split(None if whitespace else separator)]))
            start += len(line)
        dropped = []
        while rows:
            start, row = rows.pop()
            if any(meaning.classify(cell) != "text" for cell in row if cell):
                unfinished = bool(rows) and len(row) < min(len(other) for _, other in rows)
                total = any(_SUMMARY.fullmatch(cell) and not any(cell in other for _, other in rows) for cell in row)
                if not (unfinished or total):
                    break
                dropped.append((start, "it is incomplete" if unfinished else "it sums up the rows above"))
            end = start
        return block[:end], [(block.count(b"\n", end, start), cause) for start, cause in dropped]

    def _take_clean(self, block: bytes) -> bool:
        """Take the block if it has only plain numbers where numbers belong."""
        separator, fields = self._layout.separator, self._layout.fields
        comma = self._decimal == "," or (self._decimal is None and separator == ";")
        numeric = [str(k) for k, field in enumerate(fields) if field.kind == "number"]
        if not numeric or (comma and b"." in block) or (separator == WHITESPACE and len(numeric) < len(fields)):
            return False
        if (quoted := b'"' in block) and block.count(b'"') % 2:
            return False
        schema = {str(k): pl.Float64 if field.kind == "number" else pl.String for k, field in enumerate(fields)}
        try:
            frame = pl.read_csv(
                block,
                has_header=False,
                separator=separator,
                schema=schema,
                decimal_comma=comma,
                missing_columns="insert",
            )
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
            return False
        if quoted and len(frame) != block.count(b"\n") + (not block.endswith(b"\n")):
            return False
        # Blank lines and remarks leave rows with no number.
        holes = [frame[name].null_count() for name in numeric]
        if all(holes) and frame.select(pl.all_horizontal(pl.col(numeric).is_null()).any()).item():
            return False
        if (separator == WHITESPACE and any(holes)) or ("0" not in numeric and frame["0"].str.contains(COMMENT).any()):
            return False
        if self._decimal is None and (np.modf(frame.head(HEAD_LINES)[numeric].to_numpy())[0] ** 2 > 0).any():
            self._decimal = "," if comma else "."
        self._add_lines(np.arange(self._next_line, self._next_line + len(frame)))
        self._next_line += len(frame)
        for column, cells in zip(self._columns, frame, strict=True):
            column.take_parsed(cells)
        return True

    def _take_lines(self, text: str) -> None:
        lines = pl.Series("line", [text]).str.split("\n").explode().to_frame().with_row_index("number", self._next_line)
        self._next_line += len(lines) - 1
        line = pl.col("line")
        lines = lines.filter(
            line.str.contains(CONTENT.pattern), ~line.str.contains(COMMENT) | line.str.contains(ERROR_VALUE)
        )
        if (lines := self._without_interruptions(lines)).is_empty():
            return
        numbers = lines["number"].to_numpy().astype(np.int64)
        self._add_lines(numbers)
        columns = self._split(lines["line"], numbers)
        self._decimal = self._decimal or self._find_decimal(columns, numbers)
        for column, cells in zip(self._columns, columns, strict=True):
            column.take(cells, numbers, self._decimal or ".")

    def _add_lines(self, numbers: Indices) -> None:
        self._lines.append(numbers)
        check_size(sum(map(len, self._lines)), len(self._columns))

    def _without_interruptions(self, lines: pl.DataFrame) -> pl.DataFrame:
        """Set aside the header where it comes again, perhaps with other settings, and remarks on lines of their own."""
        separator, fields, line = self._layout.separator, self._layout.fields, pl.col("line")
        above = [each for each in self._layout.preamble if CONTENT.search(each)]
        between = line.is_in(above)
        if fields[0].kind in ("number", "timestamp"):
            keys = [key for each in above if meaning.classify(key := split(each, separator)[0]) == "text"]
            word = line.str.extract(rf"^([^{separator}]*)").str.strip_chars('" ')
            between |= word.is_in(keys)
            if separator != WHITESPACE and len(fields) > 1:
                alone = line.str.contains(rf'^"?[\pL*][^{separator}]*[{separator}\s]*$')
                between |= alone & ~word.str.to_lowercase().is_in([*meaning.MISSING, *meaning.SWITCHES])
        lines = lines.with_columns(between=between)
        if lines["between"].any():
            self._interruptions.append(lines.filter("between"))
        lines = lines.filter(~pl.col("between"))
        for number, text, _ in lines.filter(~line.str.contains(r"\d")).head(HEAD_LINES).iter_rows():
            cells = [cell for cell in split(text, separator) if cell]
            if len(set(cells)) == len(cells) > 1 and {*map(meaning.classify, cells)} == {"text"}:
                raise DataError(
                    "ambiguous_file", f"line {number} seems to head another table; keep one to a file: {text[:80]!r}"
                )
        return lines

    def _in_runs(self, columns: Sequence[Column], lines: Indices, skipped: pl.DataFrame) -> list[Column]:
        """With no clock to tell otherwise, each interruption starts a new run, unless that would leave none of use."""
        stated = stated_in(skipped["line"].unique(maintain_order=True).head(HEAD_LINES), self._layout.separator)
        first = self._layout.stated
        if first and (other := next((each for each in stated if each.seconds != first.seconds), None)):
            message = f"its parts were sampled every {first.seconds:g} s and every {other.seconds:g} s; keep one rate"
            raise DataError("wrong_sample_time", message)
        starts = np.unique(np.searchsorted(lines, skipped["number"].to_numpy()))
        return [replace(column, starts=starts if MIN_ROWS * len(starts) < len(lines) else None) for column in columns]

    def _at_own_rates(self, table: Table, stated: Stated) -> Table:
        """A row of settings may give each column above which it stands a sample time of its own."""
        if not stated.line or stated.line not in self._layout.preamble:
            return table
        key, *cells = split(stated.line, self._layout.separator)
        values = meaning.numbers(pl.Series(cells, dtype=pl.String), self._decimal or ".", "")
        own = [None, *(value and stated_by(key, value) for value in values), *[None] * len(table.columns)]
        used = [(column, each) for column, each in zip(table.columns, own, strict=False) if not _is_blank(column)]
        if not all(each for _, each in used) or len({each.seconds for _, each in used if each}) < 2:
            return table
        rated = assemble(
            (column, even_clock(key, len(table.lines), each.seconds) if each else None)
            for column, each in zip(table.columns, own, strict=False)
        )
        return replace(table, columns=rated.columns, clocks=rated.clocks)

    def _split(self, lines: pl.Series, numbers: Indices) -> list[pl.Series]:
        separator, width = self._layout.separator, len(self._columns)
        if separator == WHITESPACE:
            if any(field.kind == "timestamp" for field in self._layout.fields):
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
        numeric = [cells for cells, field in zip(columns, self._layout.fields, strict=True) if field.kind == "number"]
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


def _stated_in_first_row(column: Column) -> Stated | None:
    """A scalar `Ts`, saved in the first row beside the signals."""
    stated = stated_by(column.name, column.values[0]) if column.kind == "number" else None
    return stated if stated and np.isnan(column.values[1:]).all() else None


def _is_blank(column: Column) -> bool:
    return column.fault is None and bool(np.isnan(column.values[0]) and np.isnan(column.values).all())
