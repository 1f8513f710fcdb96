"""The European Data Format, EDF and EDF+, and its 24-bit kind BDF. Each signal has its own rate."""

import functools
from dataclasses import replace
from typing import IO, Any

import edfio

from infoloop.notices import DataError, Notice
from infoloop.tables.names import with_unit
from infoloop.tables.table import Table, assemble, check_size, even_clock, number_column


def read_edf(stream: IO[bytes]) -> Table:
    """Values are in their physical units."""
    content = stream.read()
    is_bdf = content.startswith(b"\xff")
    check_size(0, int(content[252:256]))
    check_size((len(content) - int(content[184:192])) // (3 if is_bdf else 2), 1)
    file: Any = (edfio.read_bdf if is_bdf else edfio.read_edf)(content, header_encoding="latin-1")
    if file.reserved.endswith("+D") and not file.is_continuous:
        raise DataError("unreadable_file", "the recording is interrupted (EDF+D); export each part by itself")
    clock = functools.cache(lambda rows, rate: even_clock("sampling frequency", rows, 1 / rate))
    columns = (
        number_column(with_unit(signal.label, signal.physical_dimension) or str(k), signal.data)
        for k, signal in enumerate(file.signals, 1)
    )
    table = assemble(
        (column, clock(len(column.values), signal.sampling_frequency))
        for column, signal in zip(columns, file.signals, strict=True)
    )
    if (stated := int(content[236:244])) > file.num_data_records:
        message = f"the file ends after {file.num_data_records:,} of its {stated:,} data records"
        return replace(table, warnings=(Notice("lost_rows", message),))
    return table
