"""Apache Parquet."""

from dataclasses import replace
from typing import IO

import polars as pl

from infoloop.notices import listed
from infoloop.tables.formats.frames import columns_of_frame, is_readable
from infoloop.tables.table import Table, assemble, check_size


def read_parquet(stream: IO[bytes]) -> Table:
    """Its size is judged by its footer, before anything is unpacked."""
    content = stream.read()
    file = pl.scan_parquet(content)
    schema = file.collect_schema()
    names = [name for name, kind in schema.items() if is_readable(kind)]
    check_size(file.select(pl.len()).collect().item(), len(schema))
    table = assemble((column, None) for column in columns_of_frame(pl.read_parquet(content, columns=names)))
    skipped = [repr(name) for name in schema if name not in names]
    return replace(table, notes=(f"the nested or binary columns {listed(skipped)} were skipped",) * bool(skipped))
