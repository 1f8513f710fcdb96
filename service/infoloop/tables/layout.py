"""Finding, from a text file's first lines, its separator, its header and where its data begin."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from infoloop.notices import DataError
from infoloop.tables.cells import classify, unit_of
from infoloop.tables.clock import is_time_name, is_time_unit
from infoloop.tables.names import split_unit, unescape
from infoloop.tables.table import Kind, check_size

WHITESPACE = " "
# A spreadsheet's error values start with # too, and are cells.
COMMENT = r"^\s*(?:#|%|//|```)"
ERROR_VALUE = r"^\s*#(?:N/A|DIV/0!|VALUE!|REF!|NUM!|NAME\?|NULL!|#{3,}[,;\t])"
# Whitespace must not part a date from its time.
DATE_THEN_TIME = r"(\d[-/.]\d+[-/.]\d+) (\d+:\d)"

_SEPARATORS = ("\t", ";", "|", ",", WHITESPACE)
_KNOWN_UNIT = re.compile(
    r"[(\[].*[)\]]|[-%1]|(?:°|deg ?)[CF]?|[kmuµμn]?(?:s|V|A|W|N|Nm|m|g|Pa|Hz|bar|K|l|L|rad)(?:/\w+.*)?"
    r"|(?i:sec|seconds?|min|h|rpm|volts?|amps?|psi|ppm|percent|deg ?[cf]|degrees|celsius|kelvin|watts?|ohms?)"
)
# How a logger made or stored each column, as in the last header line of a TOA5 file.
_TREATMENT = re.compile(r"(?i)smp|avg|tot|min|max|std|wvc|tm[nx]|sm[mn]|(?:u?int|float)\d*|double|real|string|datetime")
_VALUES = ("number", "timestamp")
_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Layout:
    """How to read the lines from `start` on."""

    separator: str
    start: int
    names: tuple[str, ...]
    kinds: tuple[Kind, ...]
    units: tuple[str, ...]
    """What is typed after each number of a column."""


def find_layout(lines: Sequence[str], separator: str | None = None) -> Layout:
    """Judge the table by the last of `lines`, which lie past any title, then look for its top."""
    content = [k for k, line in enumerate(lines) if not _is_comment(line) and re.search(r"[^\s,;|\"]", line)]
    body = [lines[k] for k in content if re.search(r"\d", lines[k])][-40:]
    if not body:
        raise DataError("empty_table", "the file holds no rows of numbers")
    separator = separator or _separator(body)
    rows = [_split(line, separator) for line in body]
    rows = [row for row in rows if any(classify(cell) in _VALUES for cell in row)]
    if not rows:
        raise DataError("empty_table", f"the file holds no rows of numbers; one of its lines is {body[-1][:80]!r}")
    width = Counter(map(len, rows)).most_common(1)[0][0]
    check_size(0, width)
    columns = [[row[k] for row in rows if k < len(row) and classify(row[k]) != "missing"] for k in range(width)]
    kinds: list[Kind] = [_commonest([classify(cell) for cell in cells], "number") for cells in columns]  # type: ignore[misc]
    units = [_commonest([unit_of(cell) for cell in cells], "") for cells in columns]

    start = next((k for k in content if _is_data(_split(lines[k], separator), kinds, separator)), None)
    if start is None:
        raise DataError("empty_table", "no line of the file is a whole row of numbers")
    start, names = _header(lines, start, separator, kinds)
    if names:
        names = _aligned(names, columns, lines, start)
    elif separator == ",":
        _refuse_split_decimals(lines, start, rows)
    width = max(width, len(names), *([] if separator == WHITESPACE else [len(_split(lines[start], separator))]))
    check_size(0, width)
    names, kinds, units = _pad(names, width, ""), _pad(kinds, width, "number"), _pad(units, width, "")
    names = [
        f"{name} ({unit})" if name and unit and not split_unit(name)[1] else name
        for name, unit in zip(names, units, strict=True)
    ]
    return Layout(separator, start, tuple(names), tuple(kinds), tuple(units))


def _is_comment(line: str) -> bool:
    return bool(re.match(COMMENT, line)) and not re.match(ERROR_VALUE, line)


def _split(line: str, separator: str) -> list[str]:
    if separator == WHITESPACE:
        line = " ".join(re.sub(DATE_THEN_TIME, r"\1T\2", line).split())
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error:
        return [line]


def _separator(body: Sequence[str]) -> str:
    """Of those that split most lines, the one that leaves the least text unexplained."""

    def unexplained(separator: str) -> float:
        rows = [_split(line, separator) for line in body]
        if 2 * sum(len(row) > 1 for row in rows) <= len(rows):
            return float("inf")
        return sum(len(cell) + (separator == WHITESPACE) for row in rows for cell in row if classify(cell) == "text")

    return min(_SEPARATORS, key=unexplained)


def _is_data(row: Sequence[str], kinds: Sequence[Kind], separator: str) -> bool:
    found = [classify(cell) for cell, kind in zip(row, kinds, strict=False) if kind != "text"]
    wide = len(row) == len(kinds) if separator == WHITESPACE else 2 * len(row) > len(kinds)
    return wide and "text" not in found and any(_is_number(cell) or cell.lower() == "nan" for cell in row)


def _header(lines: Sequence[str], start: int, separator: str, kinds: Sequence[Kind]) -> tuple[int, list[str]]:
    """The true first line of data, and the names above it, if any."""
    above = [(k, names) for k in range(start) if (names := _as_names(lines[k], separator, len(kinds)))]
    above = [(k, names) for k, names in above if not _is_comment(lines[k])] or above
    if not above:
        first = _split(lines[start], separator)
        counted = first[1:] if first[0] == "" else first
        if len(first) > 2 and counted == [str(k) for k in range(len(counted))]:
            return start + 1, []  # pandas numbers the columns that have no name.
        return start, []
    # A row with a bad cell, right under the header, is data all the same.
    if not all(any(map(_is_number, names)) for _, names in above):
        while above[-1][0] == start - 1 and any(map(_is_number, above[-1][1])) and not _is_units(above[-1][1]):
            start = above.pop()[0]
    return start, [unescape(name) for name in _names([names for _, names in above])]


def _names(rows: Sequence[list[str]]) -> list[str]:
    """The names in a header of several rows, of which the lowest may hold units, or say how a column was made."""
    *higher, lowest = rows
    if not higher:
        return lowest
    if all(_TREATMENT.fullmatch(cell) for cell in lowest if cell):
        names = _names(higher)
        return names if _names_each(names, lowest) else lowest
    pairs = list(zip(higher[-1], _pad([unit.strip("()[]-") for unit in lowest], len(higher[-1]), ""), strict=False))
    under_time = any(is_time_name(name) and is_time_unit(unit) for name, unit in pairs)
    if (under_time or _is_units(lowest)) and _names_each(higher[-1], lowest):
        return [f"{name} ({unit})" if unit and not split_unit(name)[1] else name for name, unit in pairs]
    return lowest


def _names_each(names: Sequence[str], below: Sequence[str]) -> bool:
    filled = [name for name in names if name]
    return len(set(filled)) == len(filled) >= max(sum(map(bool, below)), len(below) - 1)


def _as_names(line: str, separator: str, width: int) -> list[str]:
    """The line's cells, if there is one for each column."""
    if _is_comment(line):
        line = line.lstrip("#%/` ")
    if not any(map(str.isalnum, line)) and "%" not in line:
        return []
    if separator != WHITESPACE:
        cells = _split(line, separator)
        named = sum(map(bool, cells)) >= max(min(2, width - 1), 1)
        return cells if len(cells) >= max(width - 1, min(width, 2)) and named else []
    spellings = (
        _split(line, separator),
        re.findall(r"\S+(?: ?[(\[][^)\]]*[)\]])?", line),
        re.split(r"\s{2,}|\t", line.strip()),
        re.sub(r"(?i)date\s+time", "time", line).split(),
    )
    return next((cells for cells in spellings if len(cells) == width and any(cells)), [])


def _is_number(cell: str) -> bool:
    return classify(cell) in _VALUES


def _is_units(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return 2 * sum(bool(_KNOWN_UNIT.fullmatch(cell)) for cell in filled) > len(filled)


def _aligned(names: list[str], columns: Sequence[Sequence[str]], lines: Sequence[str], start: int) -> list[str]:
    """With a name too few, each could belong to its neighbour. R's row numbers, in quotes, have none."""
    if not any(columns[len(names) :]):
        return names
    if re.match(r'"\d+"[,;\t][^"]', lines[start]):
        return ["", *names]
    raise DataError(
        "ambiguous_file",
        f"the header above line {start + 1} has {len(names)} names for {len(columns)} columns; give each column a name",
    )


def _refuse_split_decimals(lines: Sequence[str], start: int, rows: Sequence[Sequence[str]]) -> None:
    names = _split(lines[start - 1], ",") if start else []
    is_header = len(names) > 1 or (len(rows[0]) == 2 and any(name.isidentifier() for name in names))
    if is_header and len(names) < len(rows[0]) and not any("." in cell for row in rows for cell in row):
        raise DataError(
            "ambiguous_file",
            f"line {start} names {len(names)} columns, but line {start + 1} has {len(rows[0])} cells; "
            "if commas mark decimals too, save the file with semicolons between its cells",
        )


def _commonest(items: Sequence[str], default: str) -> str:
    return Counter(items).most_common(1)[0][0] if items else default


def _pad(items: Sequence[_Item], width: int, filler: _Item) -> list[_Item]:
    return [*items, *[filler] * (width - len(items))]
