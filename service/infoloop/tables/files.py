"""Reading a table from any file that infoloop takes. The contents decide the format, not the file's name."""

import csv
import io
import math
import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any, Literal

import numpy as np
from numpy.typing import NDArray

from infoloop.notices import DataError
from infoloop.tables.table import MAX_UNPACKED_BYTES, SAMPLE_TIME, Column, Table, check_size, number_column

_SAMPLE_RATE = re.compile(r"(?i)(?:.*\.)?(?:fs|sample_?rate)")


def read_table(stream: IO[bytes], *, sheet: str | None = None, decimal: Literal[".", ","] | None = None) -> Table:
    """Read CSV, TSV, a whitespace table, a workbook, npy, npz or .mat from a seekable stream.

    `sheet` is needed for a workbook with several tables, and `decimal` for text in which no number shows whether
    commas mark decimals or thousands. Raises `DataError`, naming the line and the cause.
    """
    magic = stream.read(20)
    stream.seek(0)
    if magic.startswith(b"\x93NUMPY"):
        with _reading("NumPy array"):
            return _from_variables({"": np.load(stream)})
    if magic.startswith((b"MATLAB 7.3", b"\x89HDF")):
        raise DataError("unreadable_file", "the file is HDF5, as MATLAB's -v7.3 is; save it with -v7")
    if magic.startswith(b"MATLAB 5.0"):
        return _read_mat(stream)
    if magic.startswith(b"PK\x03\x04") and all(name.endswith(".npy") for name in _members(stream)):
        return _from_variables(read_npz(stream))
    if magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _read_workbook(stream, sheet, decimal)
    from infoloop.tables.text import read_text

    return read_text(stream, decimal)


def read_npz(stream: IO[bytes]) -> dict[str, NDArray[Any]]:
    """The arrays of an npz archive, which may hold no pickles and unpack to no more than the limit."""
    _members(stream)
    with _reading("npz archive"), np.load(stream) as archive:
        return {name: np.asarray(archive[name]) for name in archive.files}


@contextmanager
def _reading(what: str) -> Iterator[None]:
    """On a damaged file, the libraries raise errors of any type."""
    try:
        yield
    except DataError:
        raise
    except Exception as error:
        raise DataError("unreadable_file", f"this is not a readable {what}: {str(error)[:200]}") from error


def _members(stream: IO[bytes]) -> list[str]:
    with _reading("zip archive"), zipfile.ZipFile(stream) as archive:
        members = archive.infolist()
    stream.seek(0)
    if (size := sum(member.file_size for member in members)) > MAX_UNPACKED_BYTES:
        raise DataError("too_large", f"the file unpacks to {size:,} bytes; the limit is {MAX_UNPACKED_BYTES:,}")
    return [member.filename for member in members]


def _read_mat(stream: IO[bytes]) -> Table:
    from scipy.io import loadmat, whosmat

    with _reading("MATLAB file"):
        check_size(sum(math.prod(shape) for _, shape, _ in whosmat(stream)), 1)
        stream.seek(0)
        return _from_variables(loadmat(stream, simplify_cells=True))


def _read_workbook(stream: IO[bytes], sheet: str | None, decimal: Literal[".", ","] | None) -> Table:
    """A sheet has the titles, units and totals of a text table, so it is read as one."""
    from python_calamine import CalamineWorkbook

    from infoloop.tables.text import parse_text

    text = io.StringIO()
    with _reading("workbook"):
        book = CalamineWorkbook.from_filelike(stream)
        if sheet is not None and sheet not in book.sheet_names:
            raise DataError("unknown_sheet", f"there is no sheet {sheet!r}; the sheets are {book.sheet_names}")
        names = book.sheet_names if sheet is None else [sheet]
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
        tallest = max(sheets, key=lambda candidate: candidate.height)
        if len(tables := [candidate.name for candidate in sheets if 10 * candidate.height > tallest.height]) > 1:
            raise DataError("ambiguous_file", f"the workbook has tables on the sheets {tables}; set sheet to one")
        check_size(tallest.total_height, tallest.total_width)
        rows = tallest.to_python(skip_empty_area=False)
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(map(_cell_text, row) for row in rows)
    text.seek(0)
    return parse_text(text, decimal, separator="\t")


def _cell_text(cell: object) -> object:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        return int(cell)
    return " ".join(cell.split()) if isinstance(cell, str) else cell


def _numeric(variables: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, NDArray[Any]]]:
    """The real arrays among `variables`, and in their structures, under dotted names."""
    for name, value in variables.items():
        if isinstance(value, np.ndarray) and value.dtype.names:
            value = {field: value[field] for field in value.dtype.names}
        if isinstance(value, Mapping):
            yield from _numeric(value, f"{prefix}{name}." if name else prefix)
        elif isinstance(value, np.ndarray | int | float) and np.asarray(value).dtype.kind in "biuf":
            yield prefix + name, np.squeeze(value)


def _from_variables(variables: Mapping[str, Any]) -> Table:
    """Vectors and matrices side by side, with time along the longer axis. A matrix `y` gives `y.1`, `y.2`, ..."""
    numeric = dict(_numeric(variables))
    series = {name: array for name, array in numeric.items() if array.ndim in (1, 2) and array.size}
    if not series:
        raise DataError("empty_table", "the file holds no vector or matrix of real numbers")
    matrices = {name: np.atleast_2d(array) for name, array in series.items()}
    matrices = {name: array.T if array.shape[0] >= array.shape[1] else array for name, array in matrices.items()}
    rows = max(array.shape[1] for array in matrices.values())
    check_size(rows, sum(map(len, matrices.values())))
    lines = np.arange(1, rows + 1)
    columns: list[Column] = []
    for name, array in matrices.items():
        for k, vector in enumerate(array, 1):
            values = np.full(rows, np.nan)
            values[: len(vector)] = vector
            columns.append(
                number_column((name if len(array) == 1 else name and f"{name}.{k}") or str(k), values, lines)
            )
    scalars = {name: float(array) for name, array in numeric.items() if array.ndim == 0 and 1e-12 <= array <= 1e12}
    periods = [value for name, value in scalars.items() if SAMPLE_TIME.fullmatch(name)]
    periods += [1 / value for name, value in scalars.items() if _SAMPLE_RATE.fullmatch(name)]
    return Table(tuple(columns), lines, sample_time=periods[0] if periods else None)
