"""Tables whose columns have types, as in Parquet files and MATLAB's tables."""

from collections import Counter

import numpy as np
import polars as pl

from infoloop.tables.cells import classify
from infoloop.tables.columns import ColumnReader
from infoloop.tables.layout import Field
from infoloop.tables.table import Column, Kind, number_column


def is_readable(kind: pl.DataType) -> bool:
    """Whether a column of this type holds one number, time or text a row."""
    return kind.is_numeric() or kind.is_temporal() or kind in (pl.Boolean, pl.String, pl.Categorical, pl.Enum)


def columns_of_frame(frame: pl.DataFrame) -> list[Column]:
    """The readable columns. Texts mean what they would in a text file."""
    return [_column(cells) for cells in frame if is_readable(cells.dtype)]


def _column(cells: pl.Series) -> Column:
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        return number_column(cells.name, cells.cast(pl.Float64).to_numpy())
    if cells.dtype == pl.Duration:
        return Column(cells.name, cells.dt.total_microseconds(fractional=True).to_numpy(), "timestamp")
    if cells.dtype.is_temporal() and cells.dtype != pl.Time:
        stamps = cells.cast(pl.Datetime("us")) if cells.dtype == pl.Date else cells
        return Column(cells.name, stamps.dt.epoch("us").cast(pl.Float64).to_numpy(), "timestamp")
    cells = cells.dt.to_string("%H:%M:%S%.f") if cells.dtype == pl.Time else cells.cast(pl.String)
    kinds = Counter(classify(cell) for cell in cells.drop_nulls().head(40))
    kind: Kind = "timestamp" if 2 * kinds["timestamp"] > kinds.total() else "text"
    reader = ColumnReader(Field(cells.name, kind, "", ()), "")
    reader.take_parsed(cells)
    return reader.finish(np.arange(1, len(cells) + 1), ".")
