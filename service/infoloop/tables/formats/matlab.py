"""MATLAB's .mat files of any version: measuring one, and loading it."""

import math
import shutil
import struct
import tempfile
import zlib
from pathlib import Path
from typing import IO

import h5py
import matio

from infoloop.notices import DataError
from infoloop.tables.formats.workspace import from_workspace
from infoloop.tables.table import Table, check_size, check_unpacked

_HEADER_BYTES = 128
_COMPRESSED = 15


def read_matlab(stream: IO[bytes]) -> Table:
    """Nothing is unpacked before the file's size is known."""
    header = stream.read(_HEADER_BYTES)
    little_endian = header.endswith(b"IM")
    # The version is a number after the text, whatever that says.
    if is_hdf5 := header.startswith(b"MATLAB") and header[125 if little_endian else 124 :][:1] == b"\2":
        _measure_hdf5(stream)
    elif header.startswith(b"MATLAB"):
        check_unpacked(_unpacked_size(stream, "<" if little_endian else ">"))
    stream.seek(0)
    with tempfile.TemporaryDirectory() as folder:  # mat-io reads only paths.
        path = Path(folder, "file.mat")
        with path.open("wb") as copy:
            shutil.copyfileobj(stream, copy)
        if not is_hdf5:
            check_size(sum(math.prod(shape) for shape, kind in matio.whosmat(path).values() if kind != "sparse"), 1)
        variables = matio.load_from_mat(path, add_table_attrs=True)
    return from_workspace({name: value for name, value in variables.items() if not name.startswith("__")})


def _unpacked_size(stream: IO[bytes], byte_order: str) -> int:
    """Each variable starts with its type and length, and a compressed one has the same again inside."""
    total = 0
    while len(tag := stream.read(8)) == 8:
        kind, size = struct.unpack(f"{byte_order}II", tag)
        following = stream.tell() + size
        if kind == _COMPRESSED:
            _, size = struct.unpack(f"{byte_order}II", zlib.decompressobj().decompress(stream.read(min(size, 1024)), 8))
        total += size
        stream.seek(following)
    return total


def _measure_hdf5(stream: IO[bytes]) -> None:
    """HDF5 can also point to other files on this computer, which MATLAB never does and an upload must not."""
    with h5py.File(stream) as file:
        links: dict[str, object] = {}
        file.visititems_links(links.__setitem__)
        inside = all(isinstance(link, h5py.HardLink) for link in links.values())
        arrays = [item for name in links if inside and isinstance(item := file[name], h5py.Dataset)]
        if not inside or any(array.external or array.is_virtual for array in arrays):
            raise DataError("unreadable_file", "the file refers to data in other places; save it again from MATLAB")
        check_unpacked(sum(array.nbytes for array in arrays))
        check_size(sum(array.size for array in arrays), 1)
