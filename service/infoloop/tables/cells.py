"""What the text of a cell means: a number in either decimal convention, a timestamp, nothing, or a label."""

import functools
import itertools
import re
import unicodedata
from typing import Literal

import numpy as np
import polars as pl

from infoloop.arrays import Array
from infoloop.tables.times import DAY, carried

DecimalMark = Literal[".", ","]

MISSING = ("", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "-", "--", "---", "?")
SWITCHES = {"true": "1", "false": "0", "on": "1", "off": "0"}
_GROUPING = {".": "[,' ]", ",": "[.' ]"}
_UNIT = r" ?([%°]|°?[A-Za-zμΩ]{1,5}(?:/[A-Za-z]{1,3}\d?)?)"
_LOOSE_SIGN = r"^([+-]) +"
_CLOCK = r"(?:\d+ days?,? )?\d{1,5}:\d\d(?::\d\d(?::\d{3})?)?(?:[.,]\d+)?"
_DATE = r"(?:\d{1,4}[-/.]\d\d?[-/.]\d{2,4}|\d\d?[- ][A-Za-z]{3}[- ]\d{2,4})"
_TIMESTAMP = re.compile(rf"{_DATE}|(?:{_DATE},?[T ]+)?{_CLOCK}(?: ?[AaPp][Mm])?(?: ?(?:Z|UTC|[+-]\d\d:?\d\d))?")
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?Z?")
_DATE_FORMATS = (
    *(f"%Y{mark}%m{mark}%d" for mark in "-/."),
    *(mark.join((*order, "%Y")) for mark in "-/." for order in (("%d", "%m"), ("%m", "%d"))),
    *(f"%d{mark}%b{mark}%Y" for mark in "- "),
)
_TIME_FORMATS = ("%H:%M:%S%.f", "%H:%M:%S%.f%#z", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p")
_FORMATS = tuple(map(" ".join, itertools.product(_DATE_FORMATS, _TIME_FORMATS)))
# What a historian, an instrument or a spreadsheet writes for a value that it lacks: words, perhaps with a code.
_STATUS = r"^(?:\[-?\d+\] )?\D*$|^#DIV/0!$"


def _grammar(mark: str) -> str:
    whole = rf"[1-9]\d{{0,2}}(?:{_GROUPING[mark]}\d{{3}})+|\d+"
    return rf"[+-]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eEdD][+-]?\d+)?"


_NUMBER = re.compile(rf"(?:{_grammar('.')}|{_grammar(',')})(?:{_UNIT})?|[+-]?(?i:inf(?:inity)?)")


@functools.lru_cache(4096)
def classify(cell: str) -> Literal["missing", "number", "timestamp", "text"]:
    """The kind of one cell. For finding a file's layout: whole columns go through `numbers` and `microseconds`."""
    cell = _plain(cell)
    if cell.lower() in MISSING:
        return "missing"
    if cell.lower() in SWITCHES or _NUMBER.fullmatch(cell):
        return "number"
    return "timestamp" if _TIMESTAMP.fullmatch(cell) else "text"


def is_value(cell: str) -> bool:
    """Whether a cell is a number or a time."""
    return classify(cell) in ("number", "timestamp")


def unit_of(cell: str) -> str:
    """The unit typed after a number, or nothing."""
    match = _NUMBER.fullmatch(_plain(cell))
    return (match[1] or "") if match else ""


def is_missing(cells: pl.Series) -> pl.Series:
    """Which cells are empty, or say that they are."""
    return cells.str.to_lowercase().is_in(MISSING).fill_null(True)


def is_status(cells: pl.Series) -> pl.Series:
    """Which cells are words such as `Bad` or `I/O Timeout`, and no mistyped number."""
    return (cells.str.contains(_STATUS) & ~cells.str.contains("^[+-]?(?i:inf(?:inity)?)$")).fill_null(False)


def decimal_votes(cells: pl.Series) -> tuple[int, int]:
    """How many cells are numbers only with a decimal point, and how many only with a decimal comma."""
    point, comma = (_normalised(cells).str.contains(rf"^{_grammar(mark)}(?:{_UNIT})?$") for mark in ".,")
    return int((point & ~comma).sum()), int((comma & ~point).sum())


def numbers(cells: pl.Series, mark: DecimalMark, unit: str) -> pl.Series:
    """The cells as floats; null where one is no number with this decimal mark and, if any, this unit."""
    if mark == "." or not cells.str.contains(".", literal=True).any():
        plain = cells if mark == "." else cells.str.replace(",", ".", literal=True)
        values = plain.cast(pl.Float64, strict=False)
        if values.null_count() == cells.null_count():
            return values
    cells = _normalised(cells).str.strip_suffix(unit).str.strip_chars().str.to_lowercase().replace(SWITCHES)
    digits = cells.str.replace_all(_GROUPING[mark], "").str.replace_many([",", "d"], [".", "e"])
    return digits.cast(pl.Float64, strict=False).set(~cells.str.contains(f"^{_grammar(mark)}$").fill_null(False), None)


def microseconds(cells: pl.Series, name: str) -> Array | None:
    """Timestamps since 1970, or times since midnight; NaN where a cell is not in the column's format.

    Of the formats that fit, such as day first and month first, the one that spans the least time is right: read the
    other way, each midnight would last a month. None if neither the cells nor the column's `name` tell `hh:mm` from
    `mm:ss`.
    """
    first = next((cell for cell in cells if cell and cell.lower() not in MISSING), "")
    if _ISO.fullmatch(first):
        form = f"%Y-%m-%d{first[10]}%H:%M:%S%.f{'Z' * first.endswith('Z')}"
        if (stamps := _parsed(cells, form)).null_count() == cells.null_count():
            return stamps.cast(pl.Float64).to_numpy()
    cells = cells.set(is_missing(cells), None)
    cells = cells.str.replace(r"(\d),?[T ]+(\d+:)", "$1 $2").str.replace(",", ".").str.replace(r" ?(Z|UTC)$", "")
    cells = cells.str.replace(r"(\d:\d\d:\d\d):(\d{3})$", "$1.$2")
    if re.match(_DATE, first):
        return _dated(cells.str.replace(f"^({_DATE})$", "$1 00:00:00"))  # Spreadsheets leave out midnight.
    if re.fullmatch(_CLOCK, first):
        seconds = _elapsed(cells, name.lower())
        return None if seconds is None else seconds * 1e6
    return carried(_dated("1970-01-01 " + cells), DAY * 1e6)


def _parsed(cells: pl.Series, form: str) -> pl.Series:
    return cells.str.to_datetime(form, time_unit="us", strict=False, cache=False).cast(pl.Int64)


def _dated(cells: pl.Series) -> Array:
    first = cells.drop_nulls().head(1)
    readings = [_parsed(cells, form) for form in _FORMATS if _parsed(first, form).count()]
    if not readings:
        return np.full(len(cells), np.nan)
    best = min(readings, key=lambda times: (times.null_count(), np.ptp(times.drop_nulls().to_numpy())))
    return best.cast(pl.Float64).to_numpy()


def _elapsed(cells: pl.Series, name: str) -> Array | None:
    """`hh:mm:ss`, `hh:mm` or `mm:ss`. A stopwatch and a day both start at `00:00`, but they end differently."""
    parts = cells.str.extract_groups(r"^(?:(\d+) days?\.? )?(?:(\d+):)?(\d+):(\d\d(?:\.\d+)?)$").struct.unnest()
    days, hours, major, minor = parts.cast(pl.Float64).to_numpy().T
    count = major * 60 + minor
    if not np.isnan(hours).all() or np.isnan(count).all():
        return carried(np.nan_to_num(days) * DAY + hours * 3600 + count, DAY)
    if "h:m" in name:
        return carried(count * 60, DAY)
    shown = major[~np.isnan(major)]
    if "m:s" in name or cells.str.contains(".", literal=True).any() or (np.diff(shown) == -59).any():
        return carried(count, 3600)
    is_time_of_day = shown.max() == 23 or (shown.max() < 23 and shown[0] > 0 and shown[-1] > 0)
    return carried(count * 60, DAY) if is_time_of_day else None


def _plain(cell: str) -> str:
    cell = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").strip()
    return re.sub(_LOOSE_SIGN, r"\1", cell) if " " in cell else cell


def _normalised(cells: pl.Series) -> pl.Series:
    cells = cells.str.normalize("NFKC").str.replace_all("\N{MINUS SIGN}", "-", literal=True)
    return cells.str.replace(_LOOSE_SIGN, "$1")
