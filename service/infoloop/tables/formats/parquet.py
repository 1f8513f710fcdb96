"""Apache Parquet."""

import io
from dataclasses import replace
from typing import IO, Any

import polars as pl

from infoloop.notices import listed
from infoloop.tables.formats.frames import columns_of_frame, is_readable
from infoloop.tables.table import Table, assemble, check_size, check_unpacked

# The types of Thrift's compact protocol. 1 and 2 are true and false.
_BYTE, _INTEGERS, _DOUBLE, _BINARY, _LISTS, _STRUCTURE = 3, (4, 5, 6), 7, 8, (9, 10), 12


def read_parquet(stream: IO[bytes]) -> Table:
    """Its size is judged by its footer, before anything is unpacked."""
    content = stream.read()
    check_unpacked(_unpacked_size(content))
    file = pl.scan_parquet(content)
    schema = file.collect_schema()
    names = [name for name, kind in schema.items() if is_readable(kind)]
    check_size(file.select(pl.len()).collect().item(), len(schema))
    table = assemble((column, None) for column in columns_of_frame(pl.read_parquet(content, columns=names)))
    skipped = [repr(name) for name in schema if name not in names]
    return replace(table, notes=(f"the nested or binary columns {listed(skipped)} were skipped",) * bool(skipped))


def _unpacked_size(content: bytes) -> int:
    """Polars does not tell it. In the footer, field 4 lists the row groups, and field 2 of each is its size."""
    footer = io.BytesIO(content[-8 - int.from_bytes(content[-8:-4], "little") : -8])
    return sum(group[2] for group in _thrift(footer, _STRUCTURE).get(4, ()))


def _thrift(stream: IO[bytes], kind: int) -> Any:
    """One value in Thrift's compact protocol. Only integers, lists and structures are kept."""
    if kind in _INTEGERS:
        return _varint(stream) >> 1
    if kind in _LISTS:
        count, kind = divmod(stream.read(1)[0], 16)
        return [_thrift(stream, max(kind, _BYTE)) for _ in range(_varint(stream) if count == 15 else count)]
    if kind == _STRUCTURE:
        fields, number = {}, 0
        while header := stream.read(1)[0]:
            number = number + header // 16 if header > 15 else _varint(stream) >> 1
            fields[number] = _thrift(stream, header % 16)
        return fields
    size = _varint(stream) if kind == _BINARY else {1: 0, 2: 0, _BYTE: 1, _DOUBLE: 8}[kind]
    if len(stream.read(size)) < size:
        raise ValueError("its footer is cut short")
    return None


def _varint(stream: IO[bytes]) -> int:
    value = 0
    for shift in range(0, 70, 7):
        value |= (byte := stream.read(1)[0]) % 128 << shift
        if byte < 128:
            break
    return value
