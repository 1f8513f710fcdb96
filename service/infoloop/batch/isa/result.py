"""The result of a separation, and its use on any data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from infoloop.arrays import Array
from infoloop.batch.isa.innovations import residuals
from infoloop.batch.regression import Arx, chunks
from infoloop.batch.series import as_table
from infoloop.notices import DataError, Notice


@dataclass(frozen=True)
class IsaResult:
    """Hidden states `s = W x` that follow `s_{t+1} = sum_i F_i s_{t-i} + sum_j B_j u_{t+1-j} + offset + e_{t+1}`.

    The d sources e fall into independent groups, each of mean zero and unit covariance. d is the number of outputs Dx
    unless a `rank_deficient` or `constant_channel` warning says why not.
    """

    demixing: Array
    """W (d, Dx)."""
    mixing: Array
    """A (Dx, d), with `W A = I`."""
    groups: tuple[tuple[int, ...], ...]
    """The rows of W in each subspace: in the order of `dims`, or else by falling share, a Gaussian group last."""
    F: Array
    """(ar_order, d, d)."""
    B: Array
    """(input_order, d, Du)."""
    offset: Array
    observed: Arx
    """The same dynamics in terms of the outputs."""
    mean: Array
    """The mean output (Dx,)."""
    ar_order: int
    input_order: int
    dependence: Array
    """(d, d): about 0 between independent sources, and 1 or more where one largely determines the other."""
    stability: Array
    """For each group, the share of random halves of the data in which it is found again."""
    shares: Array
    """For each group, its share of the innovations' variance, averaged over the outputs."""
    score_models: tuple[str, ...]
    """For each group, the family that described it best; empty if the result was not refined."""
    method: str
    samples: int
    """The rows that the estimate rests on."""
    source_sample: Array
    """The sources (n, d) at up to 2,000 times spread over the data, for plots."""
    warnings: tuple[Notice, ...]
    crosstalk: Array | None = None
    """K (d, d): the hidden states are `I + K` times those that hold no copy of another group's. None counts as zero."""

    def sources(self, x: Any, u: Any = None) -> Array:
        """The sources e (T, d) behind any data; NaN in the first rows and wherever a needed value is missing."""
        x = self._outputs(x)
        u = np.empty((len(x), 0)) if u is None else as_table(u, "u")
        if self.B.size and u.shape != (len(x), self.B.shape[2]):
            raise DataError("bad_shape", f"u has shape {u.shape}, and this result needs {(len(x), self.B.shape[2])}")
        sources = np.empty((len(x), len(self.demixing)))
        for part in chunks(len(x), 4096):
            sources[part] = residuals(self.observed, x, u, np.arange(part.start, part.stop)) @ self.demixing.T
        return sources

    def hidden_states(self, x: Any) -> Array:
        """The hidden states `W x` (T, d) of any data."""
        return self._outputs(x) @ self.demixing.T

    def back_project(self, x: Any, group: int) -> Array:
        """What the sensors would read (T, Dx), about their mean, from `groups[group]` alone.

        That includes the copy of its hidden states which `crosstalk` puts in the others.
        """
        if not 0 <= group < len(self.groups):
            raise DataError("bad_value", f"there is no group {group}: they count from 0 to {len(self.groups) - 1}")
        rows = list(self.groups[group])
        blend = np.eye(len(self.demixing)) + (0 if self.crosstalk is None else self.crosstalk)
        states = (self._outputs(x) - self.mean) @ np.linalg.solve(blend, self.demixing)[rows].T
        return states @ (self.mixing @ blend[:, rows]).T

    def _outputs(self, x: Any) -> Array:
        table = as_table(x, "x")
        if table.shape[1] != len(self.mixing):
            raise DataError("bad_shape", f"x has {table.shape[1]} columns, and this result needs {len(self.mixing)}")
        return table
