"""The shapes in which historians export: quality columns, one tag a row, and a time column for each tag."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from infoloop.arrays import Mask
from infoloop.tables.logs import LogColumns
from infoloop.tables.names import split_unit
from infoloop.tables.table import Column, Signal, Table, assemble, check_size
from infoloop.tables.times import is_named_time, is_time_name

_QUALITY = re.compile(r"(?i).*(?:quality|status)(?: ?code)?[ _.]?\d*|(?:.*[ _.])?(?:qual|stat|q)|\d+")
_GOOD = re.compile(r"(?i)g|good.*|ok|normal|valid")
_BAD = re.compile(r"(?i)[bu]|(?:bad|uncertain|questionable|suspect|invalid|not good|err|fail|fault).*|.*time ?out")
_OPC_GOOD = 192
_TAG = re.compile(
    r"(?i)_?(?:tag|point|signal|channel|variable|item|sensor|field|metric|parameter|entity|node)?"
    r"[ _]?(?:name|id|index)?|key|topic|fqn"
)
# The other numbers that come with a value. Any further one would be a signal, and the table no list of tags.
_ABOUT_A_VALUE = re.compile(r"(?i).*(?:quality|status|flags?|id|index)|table|marker|millitm|questionable|substituted")


def untangled(table: Table) -> Table:
    """The table with a column for each signal, which is missing where its quality is bad."""
    if table.clocks or LogColumns.among([column.name for column in table.columns]):
        return table
    clocks = [k for k, column in enumerate(table.columns) if is_named_time(column)]
    table = _with_quality_applied(table, clocks)
    return _unstacked(table, clocks) or _with_own_clocks(table, clocks) or table


def _with_quality_applied(table: Table, clocks: list[int]) -> Table:
    """A quality column judges the numbers that stand between it and the one before."""
    columns, first = list(table.columns), 0
    for k, quality in enumerate(table.columns):
        if (bad := _bad_rows(quality)) is None:
            continue
        for judged, column in enumerate(columns[first:k], first):
            if bad.any() and column.kind == "number" and judged not in clocks and not _is_tag(column):
                rows = np.flatnonzero(bad) if column.bad is None else np.union1d(np.flatnonzero(bad), column.bad)
                columns[judged] = replace(column, values=np.where(bad, np.nan, column.values), bad=rows)
        columns[k], first = replace(quality, kind="text"), k + 1
    return replace(table, columns=tuple(columns))


def _bad_rows(column: Column) -> Mask | None:
    """None if this is no quality column."""
    name = split_unit(column.name)[0]
    if not _QUALITY.fullmatch(name):
        return None
    if column.kind == "number":
        is_opc = "quality" in name.lower() and (column.values == _OPC_GOOD).any() and not (column.values % 1 > 0).any()
        return column.values < _OPC_GOOD if is_opc else None
    if not any(map(_GOOD.fullmatch, column.labels)):
        return None
    # A status may as well tell what the plant was doing, so only known words count against it.
    strict = "quality" in name.lower()
    bad = [not _GOOD.fullmatch(label) if strict else bool(_BAD.fullmatch(label)) for label in column.labels]
    return np.isin(column.values, np.flatnonzero(bad) + 1)


def _unstacked(table: Table, clocks: list[int]) -> Table | None:
    """A column for each tag, if the rows are time, tag and value."""
    if not clocks:
        return None
    clock = max((table.columns[k] for k in clocks), key=lambda column: len(np.unique(column.values[:1000])))
    others = [column for k, column in enumerate(table.columns) if k not in clocks]
    numeric = [each for each in others if each.kind == "number" and not _ABOUT_A_VALUE.fullmatch(each.name)]
    values = [column for column in numeric if not _is_tag(column) and not np.isnan(column.values).all()]
    if len(values) != 1:
        return None
    texts = [column for column in others if column.kind == "text" and _bad_rows(column) is None]
    tags = [column for column in others if _is_tag(column)] or [each for each in texts if _shares_time(each, clock)]
    if not tags:
        return None
    tag, (value,) = min(tags, key=lambda column: column.kind != "text"), values
    wide = assemble(_by_tag(tag, value, clock))
    note = f"each of the {len(table.lines):,} rows holds one value, of the tag in column {tag.name!r}"
    return replace(table, columns=wide.columns, lines=wide.lines, clocks=wide.clocks, notes=(*table.notes, note))


def _by_tag(tag: Column, value: Column, clock: Column) -> Iterator[Signal]:
    known = np.flatnonzero(~np.isnan(tag.values))
    order = known[np.argsort(tag.values[known], kind="stable")]
    firsts = np.flatnonzero(np.diff(tag.values[order])) + 1
    check_size(0, len(firsts) + 1)
    # An empty value has a row of its own here, so it is a bad one.
    for rows in sorted(np.split(order, firsts), key=lambda rows: rows[0]):
        bad = np.flatnonzero(np.isnan(values := value.values[rows]))
        name = tag.label(tag.values[rows[0]])
        name = name if tag.kind == "text" else f"{tag.name} {name}"
        column = Column(name, values, bad=bad if len(bad) else None, aliases=(value.name,) * (not len(firsts)))
        yield column, Column(clock.name, clock.values[rows], clock.kind, clock.fault)


def _is_tag(column: Column) -> bool:
    if not _TAG.fullmatch(column.name) or column.kind == "timestamp" or np.isnan(column.values).all():
        return False
    return column.kind == "text" or (not (column.values % 1 > 0).any() and column.name.lower().startswith("tag"))


def _shares_time(column: Column, clock: Column) -> bool:
    """Tags take turns from row to row, or each go through the same dates. The labels of runs do neither."""
    if not 1 < len(column.labels) <= len(column.values) / 10:
        return False
    changes = np.abs(np.diff(column.values)) > 0
    steps = np.nan_to_num(np.diff(clock.values))
    again = clock.kind == "timestamp" and (steps[changes] * np.median(steps) < 0).any()
    return bool(again or changes.mean() > 0.1)


def _with_own_clocks(table: Table, clocks: list[int]) -> Table | None:
    """Each signal with the time column to its left, if the table is several alike side by side."""
    columns = table.columns
    widths = {*np.diff(clocks)}
    if len(widths) != 1 or clocks[0] or (width := widths.pop()) < 2 or not 1 < len(columns) - clocks[-1] <= width + 1:
        return None
    # A device's clock beside the computer's times the same rows.
    names = {re.sub(r"[\W\d_]", "", columns[k].name) for k in clocks}
    if len(names) > 1 and any(columns[k].kind != "timestamp" for k in clocks):
        return None
    if all(np.array_equal(columns[k].values, columns[0].values, equal_nan=True) for k in clocks):
        return None
    signals = [(column, columns[min(k - k % width, clocks[-1])]) for k, column in enumerate(columns)]
    for k in clocks:
        # A tag's name may stand above its times, and none above its values.
        if columns[k + 1].name.isdigit() and not (columns[k].name.isdigit() or is_time_name(columns[k].name)):
            times = replace(columns[k], name=f"{columns[k].name} time")
            signals[k : k + 2] = (times, times), (replace(columns[k + 1], name=columns[k].name), times)
    timed = assemble(signals)
    note = "each signal is timed by the time column to its left"
    return replace(table, columns=timed.columns, clocks=timed.clocks, notes=(*table.notes, note))
