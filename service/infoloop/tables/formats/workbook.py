"""Workbooks. A sheet has the titles, units and totals of a text table, so it is read as one."""

import csv
import io
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from typing import IO

from python_calamine import CalamineSheet, CalamineWorkbook

from infoloop.batch.series import MIN_ROWS
from infoloop.notices import DataError, listed
from infoloop.tables.cells import DecimalMark, classify
from infoloop.tables.table import Table, check_size
from infoloop.tables.text import read_text

_JUDGED_ROWS = 200
# A time of day past midnight is a date in the first days of the workbook's calendar.
_DAY_ZERO = {1899: datetime(1899, 12, 31), 1900: datetime(1899, 12, 31), 1904: datetime(1904, 1, 1)}


def read_workbook(stream: IO[bytes], sheet: str | None, decimal: DecimalMark | None) -> Table:
    """Read the named sheet, or the only one that holds a table."""
    book = CalamineWorkbook.from_filelike(stream)
    if sheet is not None and sheet not in book.sheet_names:
        raise DataError("unknown_sheet", f"there is no sheet {sheet!r}; the sheets are {book.sheet_names}")
    names = book.sheet_names if sheet is None else [sheet]
    sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    if len(tables := [each for each in sheets if _holds_table(each)]) > 1:
        choices = listed((f"{each.name!r} ({each.height:,} rows)" for each in tables), 30)
        raise DataError("ambiguous_file", f"the workbook has tables on the sheets {choices}; set sheet to one")
    chosen = max(tables or sheets, key=lambda each: each.height)
    check_size(chosen.total_height, chosen.total_width)
    text = io.StringIO()
    rows = chosen.to_python(skip_empty_area=False)
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(map(_cell_text, row) for row in rows)
    table = read_text(io.BytesIO(text.getvalue().encode()), decimal, separator="\t")
    notes = (f"the table is on sheet {chosen.name!r}",) * (len(book.sheet_names) > 1)
    return replace(table, notes=notes + table.notes)


def _holds_table(sheet: CalamineSheet) -> bool:
    """Rows that are mostly numbers, and not the names and values of a sheet of settings."""
    rows = [[classify(str(_cell_text(cell))) for cell in row] for row in sheet.to_python(nrows=_JUDGED_ROWS)]
    values = [(row.count("number") + row.count("timestamp"), row.count("text")) for row in rows]
    return sum(count > min(texts, 1) for count, texts in values) >= MIN_ROWS


def _cell_text(cell: object) -> object:
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() and abs(cell) < 1e15 else cell
    if isinstance(cell, str):
        return " ".join(cell.split())
    if isinstance(cell, date) and cell.year in _DAY_ZERO:
        cell = (cell if isinstance(cell, datetime) else datetime.combine(cell, time())) - _DAY_ZERO[cell.year]
    if isinstance(cell, timedelta) and cell.days >= 0:
        return f"{cell.days} days {datetime.min + cell:%H:%M:%S.%f}"
    return cell
