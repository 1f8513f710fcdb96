"""Named arrays, as NumPy and MATLAB save them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infoloop.tables.settings import stated_by
from infoloop.tables.table import Column, Signal, Table, assemble, check_size, number_column


def from_variables(variables: Mapping[str, NDArray[Any]]) -> Table:
    """NumPy's vectors and matrices side by side. The fields of a structured array have dotted names."""
    arrays = dict(_flat(variables))
    table = assemble((column, None) for name, array in arrays.items() for column in columns_of(name, array))
    return with_stated_sample_time(table, {name: float(a.item()) for name, a in arrays.items() if is_scalar(a)})


def columns_of(name: str, array: NDArray[Any], rows: int | None = None) -> Iterator[Column]:
    """A vector `y`, or a matrix as `y.1`, `y.2`, ... Time runs along the axis with `rows`, or else the longer."""
    array = np.squeeze(array)
    if array.size < 2 or array.dtype.kind not in "biufMm" or (array.ndim > 2 and rows not in array.shape):
        return
    array = np.moveaxis(array, array.shape.index(rows) if rows in array.shape else np.argmax(array.shape), 0)
    check_size(len(array), array.size // len(array))
    vectors = array.reshape(len(array), -1, order="F").T
    for k, vector in enumerate(vectors, 1):
        own = (name if len(vectors) == 1 else name and f"{name}.{k}") or str(k)
        if vector.dtype.kind in "Mm":
            since = (
                vector.astype("M8[us]") - np.datetime64(0, "us")
                if vector.dtype.kind == "M"
                else vector.astype("m8[ns]")
            )
            yield Column(own, since / np.timedelta64(1, "us"), "timestamp")
        else:
            yield number_column(own, np.asarray(vector, np.float64))


def is_scalar(value: object) -> bool:
    """Whether this is an array of one real number."""
    return isinstance(value, np.ndarray) and value.size == 1 and value.dtype.kind in "iuf"


def with_stated_sample_time(table: Table, scalars: Mapping[str, float]) -> Table:
    """A scalar such as `Ts` or `fs` gives the sample time. One that no structure holds comes first."""
    stated = (stated_by(name, scalars[name]) for name in sorted(scalars, key=lambda name: name.count(".")))
    first = next(filter(None, stated), None)
    return replace(table, sample_time=first.seconds, sample_time_source=first.source) if first else table


def by_shortest_names(signals: Iterable[Signal]) -> Table:
    """A table in which a signal goes by its first alias, such as its label, unless another signal has that too."""
    table = assemble(signals)
    uses = Counter(name for column in table.columns for name in {column.name, *column.aliases[:1]})
    columns = (
        replace(column, name=column.aliases[0], aliases=(column.name, *column.aliases[1:]))
        if column.aliases and uses[column.aliases[0]] == 1
        else column
        for column in table.columns
    )
    return replace(table, columns=tuple(columns))


def _flat(variables: Mapping[str, NDArray[Any]], prefix: str = "") -> Iterator[tuple[str, NDArray[Any]]]:
    for name, array in variables.items():
        if array.dtype.names:
            yield from _flat(
                {field: array[field] for field in array.dtype.names}, f"{prefix}{name}." if name else prefix
            )
        else:
            yield prefix + name, array
