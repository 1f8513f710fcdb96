"""Least squares on lagged series, streamed through one triangular factor.

The model is `x_t = offset + D u_t + sum_i F_i x_{t-1-i} + sum_j B_j u_{t-1-j} + e_t` in table rows, where row t holds
x_t and the input held from then on. Only a chunk of the regressors exists at any time.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy.linalg import lapack, solve_triangular

from infoloop.arrays import Array, Indices, Mask, kernel
from infoloop.batch.numerics.criteria import Criterion, penalty
from infoloop.notices import DataError

ROUNDING = 1e-11
"""A column is dependent when the columns before it leave less than this fraction of its spread."""

_CHUNK_ROWS = 1024
_WELL_CONDITIONED = 1e-8  # the smallest reciprocal condition of a Gram matrix that may stand in for its rows


def chunks(count: int, size: int = _CHUNK_ROWS) -> Iterator[slice]:
    """Slices that cover `range(count)` in pieces that stay in the cache."""
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def lagged_products(values: NDArray[np.floating], lags: Iterable[int]) -> Array:
    """`sum_t v_t v_{t-lag}'` of values (T, d) for each lag, as (lags, d, d)."""
    return np.array([values[lag:].T @ values[: len(values) - lag] for lag in lags], dtype=np.float64)


@dataclass(frozen=True)
class Factor:
    """The upper triangle R of a table `[regressors, targets]`, with `R' R = table' table`.

    `columns` lists the regressors that R holds, by their place in the table. Those that depend on earlier ones, to
    rounding, are left out, so the leading block of R is invertible. Nothing here depends on a column's unit.
    """

    triangle: Array
    columns: Indices
    samples: int
    _whole: Array  # the triangle of every column of the table

    @classmethod
    def of(cls, tables: Callable[[], Iterable[Array]], n_targets: int) -> "Factor":
        """Factorise the chunks that `tables()` yields, at least one, in one or two passes.

        The Cholesky factor of the Gram matrix is several times faster than Householder QR, and is taken when it
        proves well conditioned.
        """
        gram: Array = np.zeros(())
        samples = 0
        for table in tables():
            gram = gram + table.T @ table
            samples += len(table)
        triangle = _cholesky(gram)
        if triangle is None:
            triangle = np.zeros_like(gram)
            for table in tables():
                triangle = _absorb(triangle, table)
        columns = np.arange(len(gram) - n_targets)
        return cls(*_drop_dependent(triangle, columns, ROUNDING), samples, triangle)

    def select(self, columns: Indices, rounding: float = ROUNDING) -> "Factor":
        """The factor of these regressors of the table, in this order, and the same targets."""
        kept = self._whole[:, np.r_[columns, len(self.columns) - len(self.triangle) : 0]]
        triangle = _absorb(np.zeros((kept.shape[1],) * 2), kept)
        return Factor(*_drop_dependent(triangle, columns, rounding), self.samples, self._whole)

    @property
    def unexplained(self) -> Array:
        """For each target, the size of its residual over its own; 0 for a target of zeros."""
        size = len(self.columns)
        residual, whole = (np.linalg.norm(self.triangle[start:, size:], axis=0) for start in (size, 0))
        return np.divide(residual, whole, out=np.zeros_like(whole), where=whole > 0)

    def solve(self, width: int) -> Array:
        """Least-squares coefficients (width, n_targets) for a table of `width` regressors; zero for those left out."""
        size = len(self.columns)
        coefficients = np.zeros((width, len(self.triangle) - size))
        coefficients[self.columns] = solve_triangular(self.triangle[:size, :size], self.triangle[:size, size:])
        return coefficients

    def costs(self, sizes: Indices, criterion: Criterion) -> Array:
        """The information criterion of the fit on the first `size` regressors, for each of the rising `sizes`.

        It is `T log det(residual covariance) + penalty * parameters`, with the small-sample correction of Hurvich and
        Tsai (1993), and infinite where the rows are too few. Residuals below rounding count as rounding.
        """
        end = len(self.columns)
        targets = self.triangle[:, end:]
        n_targets = targets.shape[1]
        floor = np.diag(ROUNDING * np.linalg.norm(targets, axis=0) + np.finfo(float).tiny)
        root = _absorb(floor, targets[end:])
        costs = np.full(len(sizes), np.inf)
        for index, size in reversed(list(enumerate(sizes))):
            root, end = _absorb(root, targets[size:end]), size
            spare = self.samples - size - n_targets - 1
            if spare > 0:
                parameters = n_targets * (size + (n_targets + 1) / 2)
                misfit = 2 * np.log(np.abs(root.diagonal())).sum()
                costs[index] = self.samples * misfit + penalty(criterion, parameters, self.samples, spare)
        return costs


def _cholesky(gram: Array) -> Array | None:
    scale = np.sqrt(gram.diagonal())
    if not scale.all():
        return None
    correlation = gram / scale / scale[:, None]
    triangle, failed = lapack.dpotrf(correlation)
    if failed or not lapack.dpocon(triangle, np.linalg.norm(correlation, 1))[0] > _WELL_CONDITIONED:
        return None
    return triangle * scale


def _drop_dependent(triangle: Array, columns: Indices, rounding: float) -> tuple[Array, Indices]:
    while True:
        head = triangle[:, : len(columns)]
        dependent = np.flatnonzero(np.abs(head.diagonal()) <= rounding * np.linalg.norm(head, axis=0))
        if not len(dependent):
            return triangle, columns
        first = dependent[0]
        rest = _absorb(triangle[first + 1 :, first + 1 :], triangle[first : first + 1, first + 1 :])
        triangle = np.delete(np.delete(triangle, first, 0), first, 1)
        triangle[first:, first:] = rest
        columns = np.delete(columns, first)


def _absorb(triangle: Array, rows: Array) -> Array:
    """The triangle of `[triangle; rows]`."""
    return lapack.dtpqrt(0, min(16, len(triangle)), triangle, rows)[0] if rows.size else triangle


@dataclass(frozen=True)
class Lags:
    """The table `[1, u_t, x_{t-1}, u_{t-1}, x_{t-2}, ..., x_t]` of series x (T, Dx) and u (T, Du), where Du may be 0.

    It has u_t only with `feedthrough`, and a row for every t whose values are all present: no row reaches across a
    NaN, so join experiments with a row of NaN. Each channel is less its `centre`, so that offsets cost no precision.
    """

    x: Array
    u: Array
    ar_order: int
    input_order: int
    feedthrough: bool = False

    @cached_property
    def _blocks(self) -> Indices:
        """(is input, lag) for each block of columns after the constant, the target last."""
        outputs = [(0, lag) for lag in range(1, self.ar_order + 1)]
        inputs = [(1, lag) for lag in range(not self.feedthrough, self.input_order + 1)] if self.u.shape[1] else []
        return np.array([*sorted(outputs + inputs, key=lambda block: block[1]), (0, 0)])

    @cached_property
    def _layout(self) -> Indices:
        """(is input, lag) for each regressor, as two rows."""
        widths = np.where(self._blocks[:-1, 0], self.u.shape[1], self.x.shape[1])
        return np.vstack([(0, 0), np.repeat(self._blocks[:-1], widths, axis=0)]).T

    @property
    def lag(self) -> Indices:
        """The lag of each regressor; 0 for the constant."""
        return self._layout[1]

    @property
    def is_input(self) -> Mask:
        """Whether each regressor is an input."""
        return self._layout[0] == 1

    @property
    def width(self) -> int:
        """The number of regressors, with the constant."""
        return len(self.lag)

    @cached_property
    def rows(self) -> Indices:
        """The times t that have a complete row."""
        present = [~np.isnan(series @ np.ones(series.shape[1])) for series in (self.x, self.u)]
        complete = np.ones(len(self.x), bool)
        for is_input, lag in self._blocks:
            complete[:lag] = False
            complete[lag:] &= present[is_input][: max(len(complete) - lag, 0)]
        return np.flatnonzero(complete)

    @cached_property
    def centre(self) -> tuple[Array, Array]:
        """Typical values of x and of u. A median is exact for a constant channel."""
        if not len(self.rows):
            return np.zeros(self.x.shape[1]), np.zeros(self.u.shape[1])
        some = self.rows[:: len(self.rows) // 255 + 1]
        input_lags = self.lag[self.is_input]
        inputs = self.u[some - input_lags[0]] if len(input_lags) else np.zeros((1, self.u.shape[1]))
        return np.median(self.x[some], axis=0), np.median(inputs, axis=0)

    def table(self, rows: Indices, dtype: DTypeLike = np.float64) -> Array:
        """The regressors and targets (len(rows), width + Dx) at these times, which are among `self.rows`."""
        table = np.empty((len(rows), self.width + self.x.shape[1]), dtype)
        _gather(self.x, self.u, *self.centre, self._blocks, rows, table)
        return table

    def tables(self) -> Iterator[Array]:
        """The whole table, in chunks."""
        return (self.table(self.rows[part]) for part in chunks(len(self.rows)))

    def factor(self) -> Factor:
        """Factorise the table. Raises `too_few_samples` unless it has more rows than regressors."""
        if len(self.rows) <= self.width:
            raise DataError(
                "too_few_samples",
                f"ar_order {self.ar_order} and input_order {self.input_order} need more than {self.width} complete "
                f"rows, and the data has {len(self.rows)}. Record more rows or lower the orders.",
            )
        return Factor.of(self.tables, self.x.shape[1])

    def columns(self, ar_order: int, input_order: int) -> Indices:
        """The regressors of a model of lower orders."""
        return np.flatnonzero(self.lag <= np.where(self.is_input, input_order, ar_order))

    def model(self, coefficients: Array) -> "Arx":
        """The model whose prediction of the table's targets is `regressors @ coefficients`."""
        n_outputs, n_inputs = self.x.shape[1], self.u.shape[1]
        lagged = self.lag > 0
        F = coefficients[lagged & ~self.is_input].reshape(self.ar_order, n_outputs, n_outputs).mT
        B = coefficients[lagged & self.is_input].reshape(self.input_order, n_inputs, n_outputs).mT
        D = coefficients[~lagged & self.is_input].T if self.feedthrough else np.zeros((n_outputs, n_inputs))
        x, u = self.centre
        return Arx(F, B, D, coefficients[0] + x - F.sum(0) @ x - (B.sum(0) + D) @ u)


@kernel
def _gather(x: Array, u: Array, x_centre: Array, u_centre: Array, blocks: Indices, rows: Indices, out: Array) -> None:
    for row in range(len(rows)):
        out[row, 0] = 1.0
        start = 1
        for block in range(len(blocks)):
            t, cells = rows[row] - blocks[block, 1], out[row, start:]
            if blocks[block, 0]:
                for channel in range(u.shape[1]):
                    cells[channel] = u[t, channel] - u_centre[channel]
                start += u.shape[1]
            else:
                for channel in range(x.shape[1]):
                    cells[channel] = x[t, channel] - x_centre[channel]
                start += x.shape[1]


@dataclass(frozen=True)
class Arx:
    """F (I, Dx, Dx), B (J, Dx, Du), the feedthrough D (Dx, Du) and the offset (Dx,), in the user's units."""

    F: Array
    B: Array
    D: Array
    offset: Array


def choose_orders(
    lags: Lags, factor: Factor, criterion: Criterion, *, ar_order: int | None = None, input_order: int | None = None
) -> tuple[int, int]:
    """The best (ar_order, input_order) up to those of `lags`, from its factor alone. An order given is kept.

    The best common order comes first; then each order in turn is chosen again with the other held.
    """

    def best(columns: Indices, free: Mask, highest: int) -> int:
        """The best lag up to which to take the `free` regressors, beside the rest of `columns`."""
        rank = np.where(free, lags.lag, 0)
        ordered = columns[np.argsort(rank[columns], kind="stable")]
        nested = factor.select(ordered)
        sizes = np.searchsorted(rank[nested.columns], np.arange(highest + 1), side="right")
        return int(np.argmin(nested.costs(sizes, criterion)))

    if ar_order is None and input_order is None and lags.is_input.any():
        common = best(np.arange(lags.width), np.ones(lags.width, bool), max(lags.ar_order, lags.input_order))
        ar_order = best(lags.columns(lags.ar_order, common), ~lags.is_input, lags.ar_order)
    if ar_order is None:
        ar_order = best(lags.columns(lags.ar_order, input_order or 0), ~lags.is_input, lags.ar_order)
    if input_order is None:
        input_order = best(lags.columns(ar_order, lags.input_order), lags.is_input, lags.input_order)
    return ar_order, input_order
