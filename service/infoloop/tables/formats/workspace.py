"""The signals among MATLAB's variables: in arrays, structures, cells, tables, timeseries, iddata and Simulink's logs.

A signal is named by its label or else by its place, as in `runs(2).y`. Its clock is the nearest time vector of its
length, or the nearest scalar such as `Ts`, in the structures that hold it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from matio.utils.matclass import MatlabFunction, MatlabOpaque
from numpy.typing import NDArray

from infoloop.notices import DataError, listed
from infoloop.tables.formats.arrays import by_shortest_names, columns_of, is_scalar, with_stated_sample_time
from infoloop.tables.formats.frames import columns_of_frame
from infoloop.tables.names import with_unit
from infoloop.tables.settings import stated_by
from infoloop.tables.table import Column, Signal, Table, even_clock
from infoloop.tables.times import is_named_time

Fields = Mapping[str, Any]
Clocks = Mapping[int, Column]
"""The time vectors within reach, by their lengths."""

# Properties that only wrap an object's contents, and those that describe them.
_WRAPPERS = {"any", "storage", "elements", "data", "values", "members"}
_METADATA = {"metadata", "simulationmetadata", "blockpath", "userdata", "timeinfo", "datainfo"}


def from_workspace(variables: Fields) -> Table:
    """A table of all the signals."""
    search = _Search()
    table = by_shortest_names(search.structure("", variables, {}))
    found = [name for column in table.columns for name in (column.name, *column.aliases)]
    skipped = [
        repr(name)
        for name, value in variables.items()
        if not is_scalar(value) and not any(each.startswith(name) for each in found)
    ]
    notes = (f"the variables {listed(skipped)} hold no signal, and were skipped",) * bool(skipped)
    return replace(with_stated_sample_time(table, search.scalars), notes=notes)


class _Search:
    def __init__(self) -> None:
        self.scalars: dict[str, float] = {}
        self._open: set[int] = set()

    def value(self, place: str, value: Any, clocks: Clocks) -> Iterator[Signal]:
        if isinstance(value, pd.DataFrame):
            yield from _table(place, value)
        elif isinstance(value, MatlabOpaque):
            if id(value) not in self._open:  # Handle objects may hold each other.
                self._open.add(id(value))
                yield from self.structure(place, _fields(value), clocks, is_object=True)
                self._open.remove(id(value))
        elif not isinstance(value, np.ndarray) or isinstance(value, MatlabFunction):
            return
        elif value.dtype.names and value.size > 1 and all(map(is_scalar, value.flat[0])):
            yield from self.structure(place, {name: _gathered(value[name]) for name in value.dtype.names}, clocks)
        elif value.dtype.names or value.dtype == object:
            for k, item in enumerate(value.ravel(order="F"), 1):
                own = place if value.size == 1 else f"{place}({k})" if value.dtype.names else f"{place}{{{k}}}"
                if value.dtype.names:
                    yield from self.structure(own, _fields(item), clocks)
                else:
                    yield from self.value(own, item, clocks)
        elif is_scalar(value):
            self.scalars[place] = float(value.item())
        else:
            rows = next((length for length in value.shape if length in clocks), None)
            yield from ((column, clocks.get(len(column.values))) for column in columns_of(place, value, rows))

    def structure(self, place: str, fields: Fields, clocks: Clocks, is_object: bool = False) -> Iterator[Signal]:
        plain = _plain(fields)
        if "outputdata" in plain:
            yield from _iddata(place, plain)
        elif "timeinfo" in plain and "data" in plain:
            yield from _timeseries(place, plain)
        else:
            signals = self._members(place, fields, {**clocks, **_own_clocks(place, fields)}, is_object)
            # Simulink's scopes and logs, and dSPACE's recordings, keep a signal's name beside its values.
            content = next((name for name in fields if name.lower() in ("values", "data")), None)
            label = _text(plain.get("label", plain.get("name"))) if content else ""
            inside = place if is_object else f"{place}.{content}"
            yield from _labelled(_at_stated_rate(place, fields, signals) if place else signals, inside, label)

    def _members(self, place: str, fields: Fields, clocks: Clocks, is_object: bool) -> Iterator[Signal]:
        for name, value in fields.items():
            word = name.strip("_").lower()
            if word == "dimensions" or (is_object and word in _METADATA):
                continue
            yield from self.value(place if is_object and word in _WRAPPERS else _dotted(place, name), value, clocks)


def _own_clocks(place: str, fields: Fields) -> Clocks:
    vectors = {name: value for name, value in fields.items() if isinstance(value, np.ndarray) and value.size > 1}
    columns = [
        column
        for name, value in vectors.items()
        if value.size == max(value.shape)
        for column in columns_of(_dotted(place, name), value)
    ]
    if "Y" in fields and isinstance(axis := fields.get("X"), np.ndarray) and "Data" in (axis.dtype.names or ()):
        columns += [each for data in axis["Data"].flat for each in columns_of(f"{place}.time (s)", data)]  # dSPACE
    return {len(column.values): column for column in reversed(columns) if is_named_time(column)}


def _at_stated_rate(place: str, fields: Fields, signals: Iterator[Signal]) -> Iterator[Signal]:
    """A structure's own `Ts` times those of its signals that have no time vector."""
    stated = {name: stated_by(name, value.item()) for name, value in fields.items() if is_scalar(value)}
    name, period = next(((name, each.seconds) for name, each in stated.items() if each), ("", None))
    clocks: dict[int, Column] = {}
    for column, clock in signals:
        if clock is None and period:
            rows = len(column.values)
            clock = clocks[rows] = clocks.get(rows) or even_clock(f"{place}.{name}", rows, period)
        yield column, clock


def _labelled(signals: Iterator[Signal], place: str, label: str, unit: str = "") -> Iterator[Signal]:
    """The signals at `place` with `label` as their first alias, and the parts of a matrix as `label.1` and so on."""
    for column, clock in signals:
        part = column.name.removeprefix(place)
        if label and column.name.startswith(place) and (not part or part[0] == "."):
            column = replace(column, aliases=(with_unit(label + part, unit), *column.aliases))
        yield column, clock


def _timeseries(place: str, series: Fields) -> Iterator[Signal]:
    """Evenly spaced times are stored only as a start, an increment and a length."""
    info, data = _plain(_fields(series["timeinfo"])), series["data"]
    times = series.get("time", info.get("time"))
    if times is None and "increment" in info:
        rows = min(int(info["length"].item()), data.size)
        times = info.get("start", np.zeros(1)).item() + info["increment"].item() * np.arange(rows)
    name = f"{place}.Time ({_text(info.get('units')) or 'seconds'})"
    clock = None if times is None else next(columns_of(name, times), None)
    rows = len(clock.values) if clock else 0
    signals = ((column, clock if len(column.values) == rows else None) for column in columns_of(place, data, rows))
    label, unit = _text(series.get("name")), _text(_plain(_fields(series.get("datainfo"))).get("units"))
    return _labelled(signals, place, "" if label == "unnamed" else label, unit)


def _iddata(place: str, data: Fields) -> Iterator[Signal]:
    """Its experiments follow each other as separate runs."""
    if _text(data.get("domain")).lower().startswith("f"):
        return
    outputs, inputs = ([np.atleast_2d(part) for part in _cells(data.get(side))] for side in ("outputdata", "inputdata"))
    periods, instants = (
        [*_cells(data.get(name)), *[np.empty(0)] * len(outputs)] for name in ("ts", "samplinginstants")
    )
    if len({period.item() for period in periods if period.size}) > 1:
        raise DataError("wrong_sample_time", f"the experiments in {place!r} have different sample times; keep one rate")
    times = [
        np.ravel(own) if own.size else np.arange(len(part)) * period.item()
        for part, period, own in zip(outputs, periods, instants, strict=False)
    ]
    clock = Column(f"{place}.Ts ({_text(data.get('timeunit')) or 'seconds'})", np.concatenate(times).astype(float))
    starts = np.cumsum([len(part) for part in outputs])[:-1]
    for side, letter, parts in (("output", "y", outputs), ("input", "u", inputs)):
        matrix = np.vstack(parts) if parts else np.empty(0)
        names, units = ([*map(_text, _cells(data.get(side + what)))] for what in ("name", "unit"))
        for k, column in enumerate(columns_of(f"{place}.{letter}", matrix, len(matrix))):
            label = with_unit("".join(names[k : k + 1]) or f"{letter}{k + 1}", "".join(units[k : k + 1]))
            aliases = (label, f"{place}.{label}")
            yield replace(column, aliases=aliases, starts=starts, is_input=side == "input"), clock


def _table(place: str, frame: pd.DataFrame) -> Iterator[Signal]:
    """A timetable's times are its index."""
    units = frame.attrs.get("VariableUnits") or frame.attrs.get("varUnits") or []
    units = dict(zip(frame.columns, units, strict=True)) if len(units) == frame.shape[1] else {}
    series = [(frame.index.name or "Time", frame.index)] * (frame.index.dtype.kind in "Mm") + [*frame.items()]
    parts = [_series(with_unit(str(name), units.get(name, "")), cells) for name, cells in series]
    columns = columns_of_frame(pl.DataFrame([part for part in parts if part is not None]))
    clock = next((column for column in columns if is_named_time(column)), None)
    return ((replace(column, name=f"{place}.{column.name}", aliases=(column.name,)), clock) for column in columns)


def _series(name: str, cells: Any) -> pl.Series | None:
    values = cells.to_numpy()
    if values.dtype.kind in "Mm":
        return pl.Series(name, values.astype(f"{values.dtype.kind}8[ns]"))
    if values.dtype.kind in "biuf":
        return pl.Series(name, values)
    texts = pl.Series(name, [_text(cell) or None for cell in values], pl.String)
    return texts if texts.count() else None


def _fields(holder: Any) -> Fields:
    """Those of an object or of one structure."""
    if isinstance(holder, MatlabOpaque):
        return holder.properties if isinstance(holder.properties, dict) else {}
    if isinstance(holder, np.ndarray) and holder.size == 1:
        return _fields(holder.flat[0])
    return {name: holder[name] for name in holder.dtype.names or ()} if isinstance(holder, np.void) else {}


def _plain(fields: Fields) -> Fields:
    """The fields that are not empty, spelled alike in every release: `Data_` is `data`."""
    filled = {name: value for name, value in fields.items() if getattr(value, "size", isinstance(value, MatlabOpaque))}
    return {name.strip("_").lower(): value for name, value in filled.items()}


def _cells(value: Any) -> list[NDArray[Any]]:
    """The arrays in a cell array, or a bare array as the only one."""
    if not isinstance(value, np.ndarray):
        return []
    items = value.ravel(order="F") if value.dtype == object else [value]
    return [item if isinstance(item, np.ndarray) else np.empty(0) for item in items]


def _gathered(cells: NDArray[Any]) -> NDArray[Any]:
    """One field of a structure array that has an element for each sample."""
    return np.array([cell.item() if is_scalar(cell) else np.nan for cell in cells.flat], float)


def _text(value: Any) -> str:
    while isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    return value.strip() if isinstance(value, str) else ""


def _dotted(place: str, name: str) -> str:
    return f"{place}.{name}" if place else name
