"""Writing series and models in the forms that other tools read."""

import io
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import orjson
from numpy.typing import NDArray

from infoloop.arrays import Array
from infoloop.tables.names import escape

SeriesFormat = Literal["csv", "npz"]
ModelFormat = Literal["json", "npz", "mat"]


def write_series(values: Array, names: Sequence[str], form: SeriesFormat, labels: Sequence[str] = ()) -> bytes:
    """A table (rows, columns): as CSV, or as npz with the arrays `values` and `names`.

    With `labels`, the first column holds positions among them, and is written as the labels themselves. In npz, those
    that are no numbers stay positions in a further array, `labels`.
    """
    import polars as pl

    texts = pl.Series(labels, dtype=pl.String)
    numbers = texts.cast(pl.Float64, strict=False)
    numeric = not numbers.null_count()
    if labels and numeric:
        values = np.column_stack([numbers.to_numpy()[values[:, 0].astype(int)], values[:, 1:]])
    if form == "npz":
        arrays = {"values": values, "names": np.array(names, dtype=str)}
        return write_npz(arrays if numeric else arrays | {"labels": np.array(labels, dtype=str)})
    frame = pl.from_numpy(values, orient="row")
    if not numeric:
        frame.replace_column(0, pl.Series("label", map(escape, labels)).gather(values[:, 0].astype(int)))
    buffer = io.BytesIO()
    # A header of bare numbers would read back as data.
    header = [f"column {name}" if name.isdigit() else escape(name) for name in names]
    pl.DataFrame([header], orient="row").write_csv(buffer, include_header=False)
    frame.write_csv(buffer, include_header=False)
    return buffer.getvalue()


def write_model(model: Mapping[str, Any], form: ModelFormat) -> bytes:
    """Named arrays, numbers and lists of names. In .mat, vectors are columns and lists of names are cell arrays."""
    if form == "json":
        return orjson.dumps(model, default=np.ndarray.tolist, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)
    present = {key: value for key, value in model.items() if value is not None}
    if form == "npz":
        return write_npz(present)
    from scipy.io import savemat

    buffer = io.BytesIO()
    cells = {key: _cell_array(value) for key, value in present.items() if isinstance(value, list | tuple)}
    savemat(buffer, present | cells, oned_as="column")
    return buffer.getvalue()


def _cell_array(names: Sequence[str]) -> NDArray[np.object_]:
    # Octave reads one byte for each of SciPy's characters, so without blanks to spare it would cut "T (°C)" short.
    return np.array([name.ljust(len(name.encode())) for name in names], dtype=object)


def write_npz(arrays: Mapping[str, Any]) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()
