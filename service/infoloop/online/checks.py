"""Checking the values that users send against their channels."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from infoloop.arrays import Array
from infoloop.fields import MAX_MAGNITUDE
from infoloop.notices import DataError
from infoloop.online.spec import Input, Output

# How many of its ranges an applied input may lie outside its bounds.
MAX_OVERRIDE = 3

Values = Sequence[float | None] | Array
Channels = Sequence[Input] | Sequence[Output]


def checked_row(values: Values, channels: Channels, field: str, missing: bool) -> Array:
    """One value for each channel. None becomes NaN, where values may be `missing`."""
    row = np.array(values, float)
    if row.shape != (len(channels),):
        raise DataError("wrong_length", f"{field} has {row.size} values; send one for each of: {_names(channels)}")
    if not math.hypot(*row.tolist()) <= MAX_MAGNITUDE:
        _check_values(row[None], channels, field, missing)
    return row


def checked_read_back(values: Values, inputs: Sequence[Input]) -> Array:
    """An applied input. An override may lie outside the bounds, but only an error code lies far outside."""
    row = checked_row(values, inputs, "applied", missing=False)
    for value, channel in zip(row.tolist(), inputs, strict=True):
        if max(value - channel.max, channel.min - value) > MAX_OVERRIDE * (channel.max - channel.min):
            raise DataError(
                "bad_value",
                f"applied for {channel.name!r} is {value:g}, so far outside its bounds that it must be "
                "an error code; send the step again without applied, and with gap if the input is not known",
            )
    return row


def checked_table(values: ArrayLike, channels: Channels, field: str, missing: bool = True) -> Array:
    """A row for each step, and a column for each channel."""
    wrong = DataError(
        "wrong_length", f"{field} needs a row for each step, with a value for each of: {_names(channels)}"
    )
    try:
        table = np.asarray(values, float)
    except ValueError:
        raise wrong from None
    if table.ndim != 2 or table.shape[1] != len(channels) or not len(table):
        raise wrong
    _check_values(table, channels, field, missing)
    return table


def _check_values(table: Array, channels: Channels, field: str, missing: bool) -> None:
    bad = np.abs(table) > MAX_MAGNITUDE if missing else ~(np.abs(table) <= MAX_MAGNITUDE)
    if bad.any():
        row, column = np.argwhere(bad)[0]
        place = f"{field} for {channels[column].name!r}" + (f" in row {row}" if len(table) > 1 else "")
        raise DataError("bad_value", f"{place} is {table[row, column]}; send a number within ±{MAX_MAGNITUDE:g}")


def _names(channels: Channels) -> str:
    return ", ".join(channel.name for channel in channels)
