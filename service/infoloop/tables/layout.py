"""Finding, from a text file's first lines, its separator, its header and where its data begin."""

import contextlib
import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from infoloop.notices import DataError
from infoloop.tables.cells import classify, is_value, unit_of
from infoloop.tables.header import column_names, is_heading, is_units
from infoloop.tables.names import unescape, with_unit
from infoloop.tables.settings import Stated, is_setting, stated_by, stated_in
from infoloop.tables.table import Kind, check_size

WHITESPACE = " "
CONTENT = re.compile(r'[^\s,;|"]')
# A spreadsheet's error values start with # too, and are cells.
COMMENT = r"^\s*(?:#|%|//|```)"
ERROR_VALUE = r"^\s*#(?:N/A|DIV/0!|VALUE!|REF!|NUM!|NAME\?|NULL!|#{3,}[,;\t])"
# Whitespace must not part a date from its time.
DATE_THEN_TIME = r"(\d[-/.]\d+[-/.]\d+) (\d+:\d)"

_SEPARATORS = ("\t", ";", "|", ",", WHITESPACE)
_COMMENT = re.compile(COMMENT)
_DIGIT = re.compile(r"\d")
_WORD_FIRST = re.compile(r'"?[A-Za-z]')
_SPOILED = re.compile(r"#|\W*\d|.*\d[.,]\d")
_MARGIN_ROWS = 100
_Kinds = Sequence[Kind | None]
_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Field:
    """One column of a text table."""

    name: str
    kind: Kind | Literal["settings"]
    unit: str
    """What is typed after each number."""
    aliases: tuple[str, ...]


@dataclass(frozen=True)
class Layout:
    """How to read the lines from `start` on."""

    separator: str
    start: int
    fields: tuple[Field, ...]
    stated: Stated | None
    """The sample time that the settings give."""
    preamble: tuple[str, ...]
    """The lines above the data."""


def find_layout(lines: Sequence[str], separator: str | None = None) -> Layout:
    """Judge the table by the last of `lines`, which lie past any title, then look for its top."""
    content = [k for k, line in enumerate(lines) if not is_comment(line) and CONTENT.search(line)]
    body = [lines[k] for k in content if _DIGIT.search(lines[k])]
    if not body:
        raise DataError("empty_table", "the file holds no rows of numbers")
    # Among rows that start with a number, those that start with a word are settings, which may come again and again.
    unworded = [line for line in body if not _WORD_FIRST.match(line)]
    body = (unworded if len(unworded) > max(4, len(body) / 10) else body)[-40:]
    separator = separator or _separator(body)
    rows = [row for line in body if any(map(is_value, row := split(line, separator)))]
    if not rows:
        raise DataError("empty_table", f"the file holds no rows of numbers; one of its lines is {body[-1][:80]!r}")
    width = Counter(map(len, rows[::-1])).most_common(1)[0][0]
    check_size(0, width)
    columns = _columns([row for row in rows if len(row) == width] if separator == WHITESPACE else rows, width)
    # A column that ends early, as a list of settings beside the data does, says nothing of where the data begin.
    lasting = _columns(rows[len(rows) // 2 :], width)
    judged = [_kind(cells) if late else None for cells, late in zip(columns, lasting, strict=True)]

    start, header = _header(lines, _first_row(lines, content, separator, judged), separator, judged)
    stated = [*_stated_below(header, judged), *stated_in(lines[:start], separator)]
    names, aliases = column_names([_without_settings(row, header, judged) for row in header]) if header else ([], [])
    if names:
        shifted = _is_shifted(names, columns, lines, start)
        names, aliases = [""] * shifted + [*map(unescape, names)], [()] * shifted + aliases
    elif separator == ",":
        _refuse_split_decimals(lines, start, rows)
    width = max(width, len(names), *([] if separator == WHITESPACE else [len(split(lines[start], separator))]))
    check_size(0, width)

    top = [lines[k] for k in content if k >= start][:_MARGIN_ROWS]
    judged = _pad(judged, width, None)
    if not all(judged):
        early = _columns([split(line, separator) for line in top], width)
        columns = [columns[k] if kind else early[k] for k, kind in enumerate(judged)]
    fields = _fields(_pad(names, width, ""), _pad(aliases, width, ()), judged, columns)
    if any(field.kind == "settings" for field in fields):
        stated += stated_in(top, separator)
    return Layout(separator, start, tuple(fields), next(iter(stated), None), tuple(lines[:start]))


def _fields(
    names: Sequence[str], aliases: Sequence[tuple[str, ...]], kinds: _Kinds, columns: Sequence[Sequence[str]]
) -> list[Field]:
    """Of the columns that end early, one with the names of settings starts a list of them."""
    fields: list[Field] = []
    for name, called, kind, cells in zip(names, aliases, kinds, columns, strict=True):
        after_settings = bool(fields) and fields[-1].kind == "settings"
        if not kind and (after_settings or any(map(is_setting, cells)) or (not name and _kind(cells) == "text")):
            fields.append(Field("", "settings", "", ()))
        else:
            unit = _commonest([unit_of(cell) for cell in cells[-9:]], "")
            fields.append(Field(with_unit(name, unit), kind or _kind(cells), unit, called))
    return fields


def _columns(rows: Sequence[Sequence[str]], width: int) -> list[list[str]]:
    return [[row[k] for row in rows if k < len(row) and classify(row[k]) != "missing"] for k in range(width)]


def _kind(cells: Sequence[str]) -> Kind:
    return _commonest([classify(cell) for cell in cells], "number")  # type: ignore[return-value]


def is_comment(line: str) -> bool:
    """Whether a line starts with the mark of a comment."""
    return bool(_COMMENT.match(line)) and not re.match(ERROR_VALUE, line)


def split(line: str, separator: str) -> list[str]:
    """The cells of one line."""
    if separator == WHITESPACE:
        line = " ".join(re.sub(DATE_THEN_TIME, r"\1T\2", line).split())
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error:
        return [line]


def _separator(body: Sequence[str]) -> str:
    """Of those that split most lines, the one that leaves the least text unexplained."""

    def unexplained(separator: str) -> float:
        if separator != WHITESPACE and not any(separator in line for line in body):
            return float("inf")
        rows = [split(line, separator) for line in body]
        if 2 * sum(len(row) > 1 for row in rows) <= len(rows):
            return float("inf")
        return sum(len(cell) + (separator == WHITESPACE) for row in rows for cell in row if classify(cell) == "text")

    return min(_SEPARATORS, key=unexplained)


def _first_row(lines: Sequence[str], content: Sequence[int], separator: str, kinds: _Kinds) -> int:
    """The first line of numbers alone, or an earlier one that leads up to it with settings or a spoiled number."""
    strict: _Kinds = [kind or "number" for kind in kinds]
    first = next((n for n, k in enumerate(content) if _is_data(split(lines[k], separator), strict, separator)), None)
    if first is None:
        raise DataError("empty_table", "no line of the file is a whole row of numbers")
    while first:
        row = split(lines[content[first - 1]], separator)
        cells = [cell for cell, kind in zip(row, kinds, strict=False) if kind == "number"]
        spoiled = [cell for cell in cells if classify(cell) == "text"]
        like_data = 2 * len(spoiled) < len(cells) == kinds.count("number") and all(map(_SPOILED.match, spoiled))
        if not (_is_data(row, kinds, separator) or (spoiled and like_data)):
            break
        first -= 1
    return content[first]


def _is_data(row: Sequence[str], kinds: _Kinds, separator: str) -> bool:
    cells = [cell for cell, kind in zip(row, kinds, strict=False) if kind in ("number", "timestamp")]
    wide = len(row) == len(kinds) if separator == WHITESPACE else 2 * len(row) > len(kinds)
    return wide and "text" not in map(classify, cells) and any(is_value(c) or c.lower() == "nan" for c in cells)


def _header(lines: Sequence[str], start: int, separator: str, kinds: _Kinds) -> tuple[int, list[list[str]]]:
    """The true first line of data, and the rows of names that stand right above it."""
    above = [(k, names) for k in range(start) if (names := _as_names(lines[k], separator, len(kinds)))]
    above = [(k, names) for k, names in above if not is_comment(lines[k])] or above
    if not above:
        first = split(lines[start], separator)
        counted = first[1:] if first[0] == "" else first
        # pandas numbers the columns that have no name.
        return start + (len(first) > 2 and counted == [str(k) for k in range(len(counted))]), []

    def has_value(row: Sequence[str]) -> bool:
        return any(is_value(cell) for cell, kind in zip(row, kinds, strict=False) if kind)

    # A row with a bad cell, right under the header, is data all the same.
    if not all(has_value(names) for _, names in above):
        while (
            above[-1][0] == start - 1 and has_value(row := above[-1][1]) and not (is_units(row) or is_heading(row[0]))
        ):
            start = above.pop()[0]
    top = len(above) - 1
    while top and not any(map(CONTENT.search, lines[above[top - 1][0] + 1 : above[top][0]])):
        top -= 1
    return start, [names for _, names in above[top:]]


def _stated_below(header: Sequence[Sequence[str]], kinds: _Kinds) -> Iterator[Stated]:
    """A setting whose name and value head a column with no data, as `Increment` does in Rigol's files."""
    for names, values in itertools.pairwise(header):
        for name, value, kind in zip(names, values, _pad(kinds, len(names), None), strict=False):
            with contextlib.suppress(ValueError):
                if not kind and (stated := stated_by(name, float(value.replace(",", ".")))):
                    yield stated


def _without_settings(row: Sequence[str], header: Sequence[Sequence[str]], kinds: _Kinds) -> list[str]:
    """Above a column with no data, a number or an equation is a setting and no name."""

    def holds_setting(k: int) -> bool:
        cells = [other[k] for other in header[-2:] if k < len(other)]
        return not any(kinds[k : k + 1]) and any("=" in cell or is_value(cell) for cell in cells)

    return ["" if holds_setting(k) else cell for k, cell in enumerate(row)]


def _as_names(line: str, separator: str, width: int) -> list[str]:
    """The line's cells, if there is one for each column."""
    if is_comment(line):
        line = line.lstrip("#%/` ")
    if not any(map(str.isalnum, line)) and "%" not in line:
        return []
    if separator != WHITESPACE:
        cells = split(line, separator)
        named = sum(map(bool, cells)) >= max(min(2, width - 1), 1)
        return cells if len(cells) >= max(width - 1, min(width, 2)) and named else []
    spellings = (
        split(line, separator),
        re.findall(r"\S+(?: ?[(\[][^)\]]*[)\]])?", line),
        re.split(r"\s{2,}|\t", line.strip()),
        re.sub(r"(?i)date\s+time", "time", line).split(),
    )
    return next((cells for cells in spellings if len(cells) == width and any(cells)), [])


def _is_shifted(names: list[str], columns: Sequence[Sequence[str]], lines: Sequence[str], start: int) -> bool:
    """With a name too few, each could belong to its neighbour. R's row numbers, in quotes, have none."""
    if not any(columns[len(names) :]):
        return False
    if re.match(r'"\d+"[,;\t][^"]', lines[start]):
        return True
    raise DataError(
        "ambiguous_file",
        f"the header above line {start + 1} has {len(names)} names for {len(columns)} columns; give each column a name",
    )


def _refuse_split_decimals(lines: Sequence[str], start: int, rows: Sequence[Sequence[str]]) -> None:
    names = split(lines[start - 1], ",") if start else []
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
