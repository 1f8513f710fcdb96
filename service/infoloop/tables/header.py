"""The columns' names, from a header whose rows may hold tags, descriptions, units and how each column was made."""

import re
from collections import Counter
from collections.abc import Sequence

from infoloop.tables.cells import is_value
from infoloop.tables.names import split_unit, with_unit
from infoloop.tables.times import is_time_name, is_time_unit

Row = Sequence[str]

_KNOWN_UNIT = re.compile(
    r"[(\[].*[)\]]|[-%1]|(?:°|deg ?)[CF]?|[kmuµμn]?(?:s|V|A|W|N|Nm|m|g|Pa|Hz|bar|K|l|L|rad)(?:/\w+.*)?"
    r"|(?i:sequence|sec|seconds?|min|h|rpm|volts?|amps?|amperes?|psi[ag]?|bar[ag]|kpa|ppm|pct|percent|deg ?[cf]"
    r"|degrees|celsius|kelvin|watts?|ohms?|gpm|[a-z]{1,4}[23³]?/(?:s|min|h|hr|d))"
)
# How a logger made or stored each column, as in the last header line of a TOA5 file.
_TREATMENT = re.compile(r"(?i)smp|avg|tot|min|max|std|wvc|tm[nx]|sm[mn]|(?:u?int|float)\d*|double|real|string|datetime")
# Historians head a row with what it holds.
_TAGS = re.compile(r"(?i)(?:tag|point|signal|variable)s?(?:[ _]?names?)?:?|names?:?")
_UNITS = re.compile(r"(?i)(?:eng(?:ineering|\.)?[ _]?)?units?:?|uom|eu")
_OTHERS = re.compile(r"(?i)(?:desc(?:r|ription|riptor)?|label|comment|(?:data ?)?type|zero|span|low|high)s?:?")
_MAX_ROWS = 8


def is_units(cells: Row) -> bool:
    """Whether most cells are well-known units."""
    filled = [cell for cell in cells if cell]
    return 2 * sum(bool(_KNOWN_UNIT.fullmatch(cell)) for cell in filled) > len(filled)


def is_heading(cell: str) -> bool:
    """Whether a row's first cell says what the row holds, as `Units` does."""
    return any(words.fullmatch(cell) for words in (_TAGS, _UNITS, _OTHERS))


def column_names(rows: Sequence[Row]) -> tuple[list[str], list[tuple[str, ...]]]:
    """Each column's name with its unit, and what else it is called. `rows` end with the one above the data."""
    rows = _own_rows(rows[-_MAX_ROWS:])
    width = max(map(len, rows))
    rows = [[*row, *[""] * (width - len(row))] for row in rows]
    naming = [k for k, row in enumerate(rows) if not (k and (_holds_units(row) or _holds_treatments(row)))]
    best = max(naming, key=lambda k: (*_merit(rows[k]), k))
    if sum(map(bool, rows[best][1:])) < sum(map(bool, rows[-1][1:])) and len(rows) - 1 not in naming:
        return list(rows[-1]), [()] * width
    units = next((row for row in rows[best + 1 :] if _holds_units(row)), [""] * width)
    others = [rows[k] for k in reversed(naming) if k != best and (k or _is_subordinate(rows[k]))]
    names, aliases = [], []
    for k, (name, unit) in enumerate(zip(rows[best], units, strict=True)):
        called = [row[k] for row in others if row[k] and not is_value(row[k]) and not (k == 0 and is_heading(row[k]))]
        unit = "" if is_heading(unit) or is_value(unit) else unit.strip("()[]-")
        if k == 0 and len(rows) > 1 and (not name or is_heading(name)):
            name = next((row[0] for row in rows if is_time_name(split_unit(row[0])[0])), name)
        name = name or next(iter(called), "")
        names.append(name if name == unit else with_unit(name, unit))
        aliases.append(tuple(other for other in dict.fromkeys(called) if other != name))
    return names, aliases


def _own_rows(rows: Sequence[Row]) -> Sequence[Row]:
    """The rows that belong to the header and not to a title: upwards to the first that needs none above it."""
    top = len(rows) - 1
    while top and _is_subordinate(rows[top]):
        timed = is_time_name(split_unit(rows[top][0])[0]) and not is_units(rows[top])
        if timed and not _is_subordinate(rows[top - 1]):
            break
        if any(map(is_value, rows[top - 1])) and not is_heading(rows[top - 1][0]) and not is_units(rows[top - 1]):
            break
        top -= 1
    return rows[top:]


def _is_subordinate(row: Row) -> bool:
    first = row[0]
    timed = is_time_name(split_unit(first)[0]) or is_time_unit(first)
    return not first or timed or is_heading(first) or is_units(row) or _holds_treatments(row)


def _holds_units(row: Row) -> bool:
    return is_units(row) or bool(_UNITS.fullmatch(row[0])) or (is_time_unit(row[0]) and row[0].lower() != "time")


def _holds_treatments(row: Row) -> bool:
    return all(_TREATMENT.fullmatch(cell) for cell in row if cell)


def _merit(row: Row) -> tuple[int, ...]:
    """Names tell the columns apart, and unlike descriptions they are single words, often with digits."""
    cells = [cell for cell in row[1:] if cell and not is_value(cell)]
    distinct = sum(count == 1 for count in Counter(cells).values())
    timed = is_time_name(split_unit(row[0])[0])
    spaces, digits = sum(cell.count(" ") for cell in cells), any(map(str.isdigit, "".join(cells)))
    return bool(_TAGS.fullmatch(row[0])), not _OTHERS.fullmatch(row[0]), distinct, timed, -spaces, bool(row[0]), digits
