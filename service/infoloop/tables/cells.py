"""What the text of a cell means: a number in either decimal convention, a timestamp, nothing, or a label."""

import itertools
import re
import unicodedata
from typing import Literal

import numpy as np
import polars as pl

from infoloop.arrays import Array

DecimalMark = Literal[".", ","]

MISSING = ("", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "-", "--", "---", "?")
_SWITCHES = {"true": "1", "false": "0", "on": "1", "off": "0"}
_GROUPING = {".": "[,' ]", ",": "[.' ]"}
_UNIT = r" ?([%°]|°?[A-Za-zμΩ]{1,5}(?:/[A-Za-z]{1,3}\d?)?)"
_LOOSE_SIGN = r"^([+-]) +"
_CLOCK = r"(?:\d+ days?,? )?\d{1,5}:\d\d(?::\d\d(?::\d{3})?)?(?:[.,]\d+)?"
_DATE = r"(?:\d{1,4}[-/.]\d\d?[-/.]\d{2,4}|\d\d?[- ][A-Za-z]{3}[- ]\d{2,4})"
_TIMESTAMP = re.compile(rf"{_DATE}|(?:{_DATE},?[T ]+)?{_CLOCK}(?: ?[AaPp][Mm])?(?: ?(?:Z|UTC|[+-]\d\d:?\d\d))?")
_DATE_FORMATS = (
    *(f"%Y{mark}%m{mark}%d" for mark in "-/."),
    *(mark.join((*order, "%Y")) for mark in "-/." for order in (("%d", "%m"), ("%m", "%d"))),
    *(f"%d{mark}%b{mark}%Y" for mark in "- "),
)
_TIME_FORMATS = ("%H:%M:%S%.f", "%H:%M:%S%.f%#z", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p")
_FORMATS = tuple(map(" ".join, itertools.product(_DATE_FORMATS, _TIME_FORMATS)))
_DAY = 86_400


def _grammar(mark: str) -> str:
    whole = rf"[1-9]\d{{0,2}}(?:{_GROUPING[mark]}\d{{3}})+|\d+"
    return rf"[+-]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eEdD][+-]?\d+)?"


_NUMBER = re.compile(rf"(?:{_grammar('.')}|{_grammar(',')})(?:{_UNIT})?|[+-]?(?i:inf(?:inity)?)")


def classify(cell: str) -> Literal["missing", "number", "timestamp", "text"]:
    """The kind of one cell. For finding a file's layout: whole columns go through `numbers` and `seconds`."""
    cell = _plain(cell)
    if cell.lower() in MISSING:
        return "missing"
    if cell.lower() in _SWITCHES or _NUMBER.fullmatch(cell):
        return "number"
    return "timestamp" if _TIMESTAMP.fullmatch(cell) else "text"


def unit_of(cell: str) -> str:
    """The unit typed after a number, or nothing."""
    match = _NUMBER.fullmatch(_plain(cell))
    return (match[1] or "") if match else ""


def is_missing(cells: pl.Series) -> pl.Series:
    """Which cells are empty, or say that they are."""
    return cells.str.to_lowercase().is_in(MISSING).fill_null(True)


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
    cells = _normalised(cells).str.strip_suffix(unit).str.strip_chars().str.to_lowercase().replace(_SWITCHES)
    digits = cells.str.replace_all(_GROUPING[mark], "").str.replace_many([",", "d"], [".", "e"])
    return digits.cast(pl.Float64, strict=False).set(~cells.str.contains(f"^{_grammar(mark)}$").fill_null(False), None)


def seconds(cells: pl.Series, name: str) -> Array | None:
    """Timestamps or times of day as seconds from the first; NaN where a cell is not in the column's format.

    Of the formats that fit, such as day first and month first, the one that spans the least time is right: read the
    other way, each midnight would last a month. None if neither the cells nor the column's `name` tell `hh:mm` from
    `mm:ss`.
    """
    cells = cells.str.replace(r"(\d),?[T ]+(\d+:)", "$1 $2").str.replace(",", ".").str.replace(r" ?(Z|UTC)$", "")
    cells = cells.str.replace(r"(\d:\d\d:\d\d):(\d{3})$", "$1.$2")
    times: Array | None
    first = next(iter(cells.drop_nulls().head(1)), "")
    if re.match(_DATE, first):
        times = _dated(cells.str.replace(f"^({_DATE})$", "$1 00:00:00"))  # Spreadsheets leave out midnight.
    elif re.fullmatch(_CLOCK, first):
        times = _elapsed(cells, name.lower())
    else:
        times = _carried(_dated("2000-01-01 " + cells), _DAY)
    return None if times is None else times - times[np.isnan(times).argmin()]


def _dated(cells: pl.Series) -> Array:
    def parse(part: pl.Series, form: str) -> pl.Series:
        return part.str.to_datetime(form, time_unit="us", strict=False, cache=False).cast(pl.Int64)

    first = cells.drop_nulls().head(1)
    readings = [parse(cells, form) for form in _FORMATS if parse(first, form).count()]
    if not readings:
        return np.full(len(cells), np.nan)
    best = min(readings, key=lambda times: (times.null_count(), np.ptp(times.drop_nulls().to_numpy())))
    return (best - best.drop_nulls()[0]).to_numpy() / 1e6


def _elapsed(cells: pl.Series, name: str) -> Array | None:
    """`hh:mm:ss`, `hh:mm` or `mm:ss`. A stopwatch and a day both start at `00:00`, but they end differently."""
    parts = cells.str.extract_groups(r"^(?:(\d+) days?\.? )?(?:(\d+):)?(\d+):(\d\d(?:\.\d+)?)$").struct.unnest()
    days, hours, major, minor = parts.cast(pl.Float64).to_numpy().T
    count = major * 60 + minor
    if not np.isnan(hours).all() or np.isnan(count).all():
        return _carried(np.nan_to_num(days) * _DAY + hours * 3600 + count, _DAY)
    if "h:m" in name:
        return _carried(count * 60, _DAY)
    shown = major[~np.isnan(major)]
    if "m:s" in name or cells.str.contains(".", literal=True).any() or (np.diff(shown) == -59).any():
        return _carried(count, 3600)
    is_time_of_day = shown.max() == 23 or (shown.max() < 23 and shown[0] > 0 and shown[-1] > 0)
    return _carried(count * 60, _DAY) if is_time_of_day else None


def _carried(times: Array, cycle: float) -> Array:
    """Times that start again with each cycle, counted on instead."""
    known, carried = ~np.isnan(times), times.copy()
    carried[known] += cycle * np.cumsum(np.diff(times[known], prepend=0) < -cycle / 2)
    return carried


def _plain(cell: str) -> str:
    cell = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").strip()
    return re.sub(_LOOSE_SIGN, r"\1", cell)


def _normalised(cells: pl.Series) -> pl.Series:
    cells = cells.str.normalize("NFKC").str.replace_all("\N{MINUS SIGN}", "-", literal=True)
    return cells.str.replace(_LOOSE_SIGN, "$1")
