"""National Instruments' TDMS: groups of channels, timed as waveforms or by a channel of their group."""

from collections.abc import Iterator
from dataclasses import replace
from typing import IO

import numpy as np
import polars as pl
from nptdms import TdmsChannel, TdmsFile, TdmsGroup

from infoloop.notices import DataError, Notice
from infoloop.tables.formats.arrays import by_shortest_names
from infoloop.tables.formats.frames import columns_of_frame
from infoloop.tables.names import with_unit
from infoloop.tables.table import Column, Signal, Table, check_size, even_clock
from infoloop.tables.times import SECONDS, is_named_time

# LabVIEW's day zero, which a waveform has for its start when it has none.
_NO_START = np.datetime64("1904-01-02")


def read_tdms(stream: IO[bytes]) -> Table:
    """Values are scaled as the file says."""
    if stream.read(4) == b"TDSh":
        raise DataError("unreadable_file", "this is only the index of a TDMS file; give the .tdms file beside it")
    stream.seek(0)
    channels = [channel for group in TdmsFile.read_metadata(stream).groups() for channel in group.channels()]
    check_size(0, len(channels))
    check_size(sum(map(len, channels)), 1)
    origin = min(filter(None, map(_start, channels)), default=None)
    stream.seek(0)
    file = TdmsFile.read(stream)
    table = by_shortest_names(signal for group in file.groups() for signal in _signals(group, origin))
    cut = Notice("lost_rows", "the file ends in the middle of its last segment, as when a recording is broken off")
    return replace(table, warnings=(cut,)) if file.file_status.incomplete_final_segment else table


def _signals(group: TdmsGroup, origin: np.datetime64 | None) -> Iterator[Signal]:
    channels = [channel for channel in group.channels() if len(channel) and channel.dtype.kind in "biufMO"]
    columns = [_column(channel, origin) for channel in channels]
    stamps = {len(column.values): column for column in reversed(columns) if is_named_time(column)}
    waveforms: dict[tuple[int, float, float], Column] = {}
    for channel, column in zip(channels, columns, strict=True):
        clock, properties = stamps.get(len(channel)), channel.properties
        period = properties.get("wf_increment", 0) * SECONDS.get(properties.get("wf_xunit_string", "s"), 1)
        if clock is None and period > 0:
            start = _start(channel)
            late = float((start - origin) / np.timedelta64(1, "s")) if start and origin else 0.0
            key = (len(channel), period, late + properties.get("wf_start_offset", 0))
            clock = waveforms[key] = waveforms.get(key) or even_clock("wf_increment", *key)
        yield replace(column, name=f"{group.name}.{column.name}", aliases=(column.name,)), clock


def _column(channel: TdmsChannel, origin: np.datetime64 | None) -> Column:
    name = with_unit(channel.name, str(channel.properties.get("unit_string", "")))
    values = channel[:] - origin if channel.dtype.kind == "M" and origin else channel[:]
    cells = values.tolist() if values.dtype.kind == "O" else values.astype(values.dtype.newbyteorder("="), copy=False)
    return columns_of_frame(pl.Series(name, cells).to_frame())[0]


def _start(channel: TdmsChannel) -> np.datetime64 | None:
    start = channel.properties.get("wf_start_time")
    return start if isinstance(start, np.datetime64) and start > _NO_START else None
