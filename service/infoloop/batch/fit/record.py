"""A series as the estimators see it: standardised, without constant channels, in unbroken segments."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Literal

import numpy as np

from infoloop.arrays import Array, Indices, Mask
from infoloop.batch.series import Series, runs

# Each break costs an initial state. Where unknown inputs would break a record more often than this, they are filled.
_ROWS_PER_BREAK = 100
_EXCERPT_BLOCKS = 4

Rest = Literal["first", "zero"] | None
"""The input at which each experiment rested before its log began: that of its first row, or 0. None if it did not."""


@dataclass(frozen=True)
class Record:
    """Inputs `u` (T, Du), all known, and outputs `x` (T, Dx), NaN where missing or held out.

    Segment k is rows `bounds[k]` to `bounds[k + 1]` and has its own initial state. `rows` gives each row's place in
    the user's table, `openings` the places at which experiments begin, and `zero` the inputs that the user calls 0.
    """

    u: Array
    x: Array
    bounds: Indices
    rows: Indices
    openings: Indices
    zero: Array
    rest: Rest = None
    _views: dict[tuple[bytes, Rest], "Record"] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def unbroken(cls, u: Array, x: Array) -> "Record":
        """A record of one segment."""
        return cls(u, x, np.array([0, len(x)]), np.arange(len(x)), np.zeros(1, dtype=np.int64), np.zeros(u.shape[1]))

    def __len__(self) -> int:
        return len(self.x)

    @cached_property
    def segments(self) -> list[slice]:
        """The unbroken stretches."""
        return [slice(start, stop) for start, stop in pairwise(self.bounds.tolist())]

    @cached_property
    def age(self) -> Indices:
        """For each row, how many rows of its segment come before it."""
        return np.arange(len(self)) - np.repeat(self.bounds[:-1], np.diff(self.bounds))

    @cached_property
    def counts(self) -> Indices:
        """The number of measurements of each output."""
        return len(self) - np.isnan(self.x).sum(axis=0)

    @cached_property
    def filled(self) -> Array:
        """The outputs, with missing values interpolated."""
        return _interpolated(self.x)

    @cached_property
    def resting(self) -> Mask:
        """Which segments start at rest."""
        return np.isin(self.rows[self.bounds[:-1]], self.openings) & (self.rest is not None)

    @cached_property
    def before(self) -> Array:
        """The input (segments, Du) before each segment: that of its first row, unless it rested at 0."""
        first = self.u[self.bounds[:-1]]
        return np.where(self.resting[:, None], self.zero, first) if self.rest == "zero" else first

    @cached_property
    def calm(self) -> bool:
        """Whether the inputs do their moving in few of the rows, as in a step test."""
        changes = np.diff(self.u, axis=0)[self.age[1:] > 0] ** 2
        return bool(np.mean(changes > changes.mean(axis=0) / 4) < 0.05)

    @cached_property
    def roughness(self) -> Array:
        """The mean square of each output's second differences."""
        bends = np.diff(self.filled, 2, axis=0)[self.age[2:] >= 2]
        return np.sum(bends**2, axis=0) / max(len(bends), 1) + 1e-100

    def windows(self, length: int) -> Indices:
        """The first row of every stretch of `length` rows that lies within a segment."""
        return np.flatnonzero(self.age >= length - 1) - (length - 1)

    def where(self, keep: Mask) -> "Record":
        """The record of the marked rows; a segment ends wherever rows are left out."""
        kept = np.flatnonzero(keep)
        starts = np.flatnonzero((np.diff(kept, prepend=-2) > 1) | (self.age[kept] == 0))
        return replace(self, u=self.u[kept], x=self.x[kept], bounds=np.append(starts, len(kept)), rows=self.rows[kept])

    def delayed(self, delay: Indices, rest: Rest = None) -> "Record":
        """The record with each input `delay` rows later, less the rows for which an input is then unknown."""
        if not delay.any() and rest is None:
            return self
        if (key := (delay.tobytes(), rest)) not in self._views:
            view, lengths = replace(self, rest=rest), np.diff(self.bounds)
            u = np.column_stack([np.roll(column, lag) for column, lag in zip(self.u.T, delay, strict=True)])
            u = np.where(self.age[:, None] < delay, np.repeat(view.before, lengths, axis=0), u)
            self._views[key] = replace(view, u=u).where((self.age >= delay.max()) | np.repeat(view.resting, lengths))
        return self._views[key]

    def for_predictor(self) -> "Record":
        """The record whose inputs are `[u, x]`: to simulate a predictor on it is to predict one step ahead."""
        return replace(self, u=np.hstack([self.u, self.filled]), zero=np.pad(self.zero, (0, self.x.shape[1])))

    def excerpt(self, size: int) -> "Record":
        """About `size` rows, in the few long blocks that together move the inputs in the most directions."""
        if len(self) <= size:
            return self
        length = size // _EXCERPT_BLOCKS
        starts = np.linspace(0, len(self) - length, -(-len(self) // length)).astype(np.int64)
        spreads = np.array([np.atleast_2d(np.cov(self.u[start : start + length].T)) for start in starts])
        keep, total = np.zeros(len(self), dtype=bool), 1e-6 * np.eye(self.u.shape[1])
        for _ in range(_EXCERPT_BLOCKS):
            best = np.linalg.slogdet(total + spreads)[1].argmax()
            keep[starts[best] : starts[best] + length] = True
            total, spreads, starts = total + spreads[best], np.delete(spreads, best, 0), np.delete(starts, best)
        return self.where(keep)


@dataclass(frozen=True)
class Scales:
    """How a record's channels come from the user's: which are kept, less what level, divided by what spread."""

    kept: Mask
    level: Array
    spread: Array

    @classmethod
    def of(cls, table: Array, constant: Mask) -> "Scales":
        """Measure the channels one at a time, which keeps the memory small."""
        known = (column[~np.isnan(column)] for column in table.T)
        level, spread = np.array([(values.mean(), values.std()) for values in known]).T
        return cls(~constant, level, spread[~constant])

    @classmethod
    def of_all(cls, table: Array) -> "Scales":
        """Keep every channel: one that never changes keeps its unit."""
        scales = cls.of(table, np.zeros(table.shape[1], dtype=bool))
        return replace(scales, spread=np.where(scales.spread > 1e-12 * np.abs(scales.level), scales.spread, 1.0))

    def standardise(self, table: Array) -> Array:
        """Return the kept channels, with mean 0 and deviation 1."""
        standard = np.compress(self.kept, table, axis=1)
        standard -= self.level[self.kept]
        standard /= self.spread
        return standard

    def restore(self, standard: Array) -> Array:
        """Return all the channels, in the user's units."""
        table = np.zeros((*standard.shape[:-1], len(self.kept)))
        table[..., self.kept] = standard * self.spread
        return table + self.level


def as_record(series: Series, outputs: Scales, inputs: Scales) -> tuple[Record, int]:
    """Return the record of a series, and the number of its input values that had to be interpolated."""
    x, u = outputs.standardise(series.x), inputs.standardise(series.u)
    unknown = np.asarray(np.isnan(u).any(axis=1))
    gap = np.asarray(np.isnan(series.x).all(axis=1) & np.isnan(series.u).all(axis=1))
    holes, guessed = runs(unknown & ~gap), 0
    if len(holes) > max(len(x) // _ROWS_PER_BREAK, 2):
        long = holes[np.diff(holes)[:, 0] > 3]
        unknown = gap.copy()
        for start, stop in long:
            unknown[start:stop] = True
        guessed, u = int(np.isnan(u[~unknown]).sum()), _interpolated(u)
    openings = np.array([experiment.start for experiment in series.experiments])
    record = replace(Record.unbroken(u, x), openings=openings, zero=-inputs.level[inputs.kept] / inputs.spread)
    return record.where(~unknown) if unknown.any() else record, guessed


def _interpolated(table: Array) -> Array:
    missing = np.isnan(table)
    if not missing.any():
        return table
    table = table.copy()
    for column, holes in zip(table.T, missing.T, strict=True):
        column[holes] = 0.0 if holes.all() else np.interp(np.flatnonzero(holes), np.flatnonzero(~holes), column[~holes])
    return table
