"""Users' arrays, checked once for every batch stage."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from infoloop.arrays import Array, Indices, Mask
from infoloop.notices import DataError, Notice

MIN_ROWS = 10
MAX_CHANNELS = 64
MAX_VALUES = 200_000_000
# Squares of values, and sums of millions of them, must stay finite and above zero.
MAX_MAGNITUDE = 1e100
# A channel whose range is within a few roundings of its level carries no signal.
_ROUNDING = 16 * np.finfo(np.float64).eps


@dataclass(frozen=True)
class Series:
    """Outputs `x` (T, Dx) and inputs `u` (T, Du), where Du may be 0.

    NaN is a missing value. A row that is NaN throughout is a gap, which no lag may cross; one such row stands between
    experiments. The arrays may be the user's own, so they are never written to.
    """

    x: Array
    u: Array
    output_names: tuple[str, ...]
    input_names: tuple[str, ...]
    constant_outputs: Mask
    constant_inputs: Mask
    experiments: tuple[slice, ...]

    def constant_notices(self) -> tuple[Notice, ...]:
        """Name each channel that never changes."""
        kinds = (
            ("output", self.output_names, self.constant_outputs, "check its sensor, or leave it out"),
            ("input", self.input_names, self.constant_inputs, "its effect is unknown; vary it, or leave it out"),
        )
        return tuple(
            Notice("constant_channel", f"{kind} {names[index]!r} never changes: {remedy}")
            for kind, names, constant, remedy in kinds
            for index in np.flatnonzero(constant)
        )


def as_series(
    x: Any,
    u: Any = None,
    *,
    output_names: Sequence[str] | None = None,
    input_names: Sequence[str] | None = None,
) -> Series:
    """Check one table of outputs and inputs, or a list of such tables, one for each experiment.

    Raises `DataError`: `bad_shape`, `bad_value`, `too_large`, `too_few_samples`, or `constant_channel` if no output
    changes. Other constant channels are only marked, since each stage treats them in its own way.
    """
    outputs = _tables(x, "x")
    inputs = [np.empty((len(part), 0)) for part in outputs] if u is None else _tables(u, "u")
    if len(inputs) != len(outputs):
        raise DataError("bad_shape", f"x holds {len(outputs)} experiments and u holds {len(inputs)}: give one u each")
    experiments, start = [], 0
    for index, (output, input_) in enumerate(zip(outputs, inputs, strict=True)):
        if len(output) != len(input_):
            where = f"experiment {index}: " if len(outputs) > 1 else ""
            raise DataError(
                "bad_shape", f"{where}x has {len(output)} rows and u has {len(input_)}: give both for every sample"
            )
        experiments.append(slice(start, start + len(output)))
        start += len(output) + 1
    if (rows := start - len(outputs)) < MIN_ROWS:
        raise too_few_rows(rows, MIN_ROWS, "an analysis")
    x, u = _joined(outputs, "x"), _joined(inputs, "u")
    if x.shape[1] == 0:
        raise DataError("bad_shape", "x has no columns: give at least one output")
    x_names, u_names = _names(output_names, x, "x"), _names(input_names, u, "u")
    series = Series(x, u, x_names, u_names, _constant(x, x_names), _constant(u, u_names), tuple(experiments))
    if series.constant_outputs.all():
        raise DataError("constant_channel", f"no output changes ({', '.join(x_names)}): check the choice of columns")
    return series


def as_table(values: Any, label: str) -> Array:
    """Return numbers as a C-ordered (rows, channels) array. A vector is one channel, and None or a mask is NaN."""
    try:
        if np.iscomplexobj(values):
            raise DataError("bad_value", f"{label} is complex: give real and imaginary parts as separate channels")
        masked = np.ma.isMaskedArray(values)
        table = values.astype(np.float64).filled(np.nan) if masked else np.asarray(values, dtype=np.float64)
    except DataError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise DataError("bad_shape", f"{label} must be numbers, with as many in every row: {error}") from error
    if table.ndim == 1:
        table = table[:, None]
    if table.ndim != 2:
        raise DataError("bad_shape", f"{label} has {table.ndim} dimensions: give a row a sample and a column a channel")
    if table.size > MAX_VALUES:
        raise DataError("too_large", f"{label} holds {table.size:,} values; the limit is {MAX_VALUES:,}")
    if table.size and max(np.fmax.reduce(table, axis=None), -np.fmin.reduce(table, axis=None)) > MAX_MAGNITUDE:
        row, column = np.argwhere(np.abs(table) > MAX_MAGNITUDE)[0]
        raise DataError(
            "bad_value",
            f"{label}[{row}, {column}] is {table[row, column]:g}: values must lie within +-{MAX_MAGNITUDE:g}; "
            "mark a missing value as NaN or null",
        )
    return np.ascontiguousarray(table)


def runs(mask: Mask) -> Indices:
    """Return [start, stop) of each unbroken run of true values, as (runs, 2)."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def too_few_rows(rows: int, needed: int, purpose: str) -> DataError:
    """The refusal of a record that is too short."""
    return DataError("too_few_samples", f"{rows} usable rows, and {purpose} needs at least {needed}: record for longer")


def _tables(values: Any, label: str) -> list[Array]:
    several = isinstance(values, list | tuple) and len(values) > 0 and _is_table(values[0])
    labelled = [(part, f"{label}[{index}]") for index, part in enumerate(values)] if several else [(values, label)]
    return [_upright(as_table(part, name), name) for part, name in labelled]


def _is_table(values: Any) -> bool:
    if isinstance(values, list | tuple):
        return len(values) > 0 and hasattr(values[0], "__len__") and not isinstance(values[0], str)
    return getattr(values, "ndim", 0) == 2


def _upright(table: Array, label: str) -> Array:
    rows, columns = table.shape
    if columns <= MAX_CHANNELS:
        return table
    if rows <= MAX_CHANNELS:
        raise DataError(
            "bad_shape",
            f"{label} has {rows} rows and {columns} columns, so it looks transposed: give a row a sample and a column "
            "a channel (for several experiments, a list of two-dimensional tables)",
        )
    raise DataError("too_large", f"{label} has {columns} channels; the limit is {MAX_CHANNELS}")


def _joined(tables: list[Array], label: str) -> Array:
    widths = sorted({table.shape[1] for table in tables})
    if len(widths) > 1:
        raise DataError("bad_shape", f"the experiments' {label} have {widths} columns: give each the same channels")
    gap = np.full((1, widths[0]), np.nan)
    return tables[0] if len(tables) == 1 else np.vstack([part for table in tables for part in (gap, table)][1:])


def _names(given: Sequence[str] | None, table: Array, label: str) -> tuple[str, ...]:
    if given is None:
        return tuple(f"{label}{index}" for index in range(table.shape[1]))
    if len(given) != table.shape[1]:
        raise DataError("bad_shape", f"{len(given)} names for the {table.shape[1]} columns of {label}")
    return tuple(given)


def _constant(table: Array, names: tuple[str, ...]) -> Mask:
    low, high = np.fmin.reduce(table, axis=0), np.fmax.reduce(table, axis=0)
    if np.isnan(low).any():
        raise DataError("too_few_samples", f"channel {names[np.isnan(low).argmax()]!r} holds no values: leave it out")
    return high - low <= np.maximum(_ROUNDING * np.abs(high), 1 / MAX_MAGNITUDE)
