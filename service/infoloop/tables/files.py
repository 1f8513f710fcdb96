"""Reading a table from any file that infoloop takes. The contents decide the format, not the file's name."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import IO, Any, Literal

import numpy as np
from numpy.typing import NDArray

from infoloop.notices import DataError
from infoloop.tables.formats.arrays import from_variables
from infoloop.tables.historians import untangled
from infoloop.tables.table import Column, Table, check_unpacked

# Version 4 has no signature: it starts with a small type code, the size, and a flag for complex numbers.
_MATLAB = re.compile(rb"MATLAB [57]\.[03]|[\0-\x34]\0\0\0.{8}[\0\1]\0\0\0[\1-\x7f]\0\0\0", re.DOTALL)
_EDF = re.compile(rb"(?:0 {7}|\xffBIOSEMI)[^\n]{160}\d\d\D\d\d\D..\d\d\D\d\d\D\d\d")
# An object that closes on the first of several lines is only the title of a text table.
_JSON = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{\s*"(?![^\n]*\}\s*\n\s*\S)')
# In microseconds. A timestamp this near to zero is a time of day or a duration.
_DECADE = 3.2e14


def read_table(
    stream: IO[bytes], *, name: str = "", sheet: str | None = None, decimal: Literal[".", ","] | None = None
) -> Table:
    """Read text, a workbook, NumPy, MATLAB, Parquet, TDMS, EDF or SysId's JSON from a seekable stream.

    `sheet` is needed for a workbook with several tables, and `decimal` for text in which no number shows whether
    commas mark decimals or thousands. Raises `DataError`, which gives the file's `name`, the line and the cause.
    """
    with naming(name):
        return replace(untangled(_in_seconds(_read(stream, sheet, decimal))), name=name)


def read_npz(stream: IO[bytes]) -> dict[str, NDArray[Any]]:
    """The arrays of an npz archive, which may hold no pickles and unpack to no more than the limit."""
    _members(stream)
    with _reading("npz archive"), np.load(stream) as archive:
        return {name: np.asarray(archive[name]) for name in archive.files}


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Put the name of the file that is at fault, if it has one, before each `DataError`."""
    try:
        yield
    except DataError as error:
        if not name:
            raise
        raise type(error)(error.code, f"{name}: {error.message}") from None


def _read(stream: IO[bytes], sheet: str | None, decimal: Literal[".", ","] | None) -> Table:
    """Each format's library is imported only when a file needs it."""
    magic = stream.read(256)
    stream.seek(0)
    if magic.startswith(b"\x93NUMPY"):
        with _reading("NumPy array"):
            return from_variables({"": np.load(stream)})
    if magic.startswith(b"PK\x03\x04") and all(name.endswith(".npy") for name in _members(stream)):
        return from_variables(read_npz(stream))
    if magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from infoloop.tables.formats.workbook import read_workbook

        with _reading("workbook"):
            return read_workbook(stream, sheet, decimal)
    if _MATLAB.match(magic):
        from infoloop.tables.formats.matlab import read_matlab

        with _reading("MATLAB file"):
            return read_matlab(stream)
    if magic.startswith(b"PAR1") and b"\0" in magic:
        from infoloop.tables.formats.parquet import read_parquet

        with _reading("Parquet file"):
            return read_parquet(stream)
    if magic.startswith((b"TDSm", b"TDSh")):
        from infoloop.tables.formats.tdms import read_tdms

        with _reading("TDMS file"):
            return read_tdms(stream)
    if _EDF.match(magic):
        from infoloop.tables.formats.edf import read_edf

        with _reading("EDF file"):
            return read_edf(stream)
    if _JSON.match(magic) or re.search(rb'ward"\s*:\s*\[', magic):
        from infoloop.tables.formats.sysid import read_sysid

        with _reading("SysId JSON file"):
            return read_sysid(stream)
    if magic.startswith(b"\x89HDF"):
        raise DataError("unreadable_file", "the file is HDF5 but not MATLAB's; in Octave, save it with -v7")
    from infoloop.tables.text import read_text

    return read_text(stream, decimal)


def _in_seconds(table: Table) -> Table:
    """Readers give timestamps in microseconds. Counted from the file's first date, seconds keep all their digits."""
    stamps = [each.values for each in (*table.columns, *table.clocks) if each.kind == "timestamp" and len(each.values)]
    firsts = {id(values): values[np.isnan(values).argmin()] for values in stamps}
    origin = next((first for first in firsts.values() if abs(first) > _DECADE), 0.0)

    def converted(column: Column) -> Column:
        if (first := firsts.get(id(column.values))) is None:
            return column
        return replace(column, values=(column.values - (origin if abs(first) > _DECADE else 0)) / 1e6)

    return replace(table, columns=tuple(map(converted, table.columns)), clocks=tuple(map(converted, table.clocks)))


@contextmanager
def _reading(what: str) -> Iterator[None]:
    """On a damaged file, the libraries raise errors of any type, and warn on the terminal."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except DataError:
        raise
    except BaseException as error:
        # Those written in Rust panic, which is no `Exception`.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        raise DataError("unreadable_file", f"this is not a readable {what}: {str(error)[:200]}") from error


def _members(stream: IO[bytes]) -> list[str]:
    with _reading("zip archive"), zipfile.ZipFile(stream) as archive:
        members = archive.infolist()
    stream.seek(0)
    check_unpacked(sum(member.file_size for member in members))
    return [member.filename for member in members]
