"""Tell glitches from the rare, large values of heavy-tailed sources."""

from collections.abc import Callable

import numpy as np

from infoloop.arrays import Array, Indices, Mask
from infoloop.batch.isa.ica import ica
from infoloop.batch.isa.innovations import Innovations, residuals
from infoloop.batch.isa.marginals import Singles
from infoloop.batch.isa.structure import Structure
from infoloop.notices import DataError

_ROUNDS = 3
_FAR = 2.5  # times the distance that nine rows in ten stay within
_HARMLESS = 0.02  # the share of one direction's variance that far rows may hold unexamined
_SPREAD = 0.25  # a glitch reaches at least this far into a second subspace


def without_glitches(
    x: Array, fit: Callable[[Array], Innovations], rng: np.random.Generator
) -> tuple[Innovations, Indices]:
    """The innovations `fit(x)` once glitches are taken for missing values, and the rows of those glitches.

    Rows far outside the rest are set aside, and the rest is separated. Independent sources are not extreme together, so
    a far row that lies in one subspace is signal, and is put back; one that spreads over several is a glitch.
    """
    everything = trimmed = fit(x)
    none = suspects = np.empty(0, np.int64)
    for _ in range(_ROUNDS):
        far = trimmed.rows[_far(trimmed.white)]
        if not len(far):
            break
        try:
            candidate = fit(_blanked(x, np.union1d(suspects, far)))
        except DataError:  # the far rows are all that there is
            break
        if candidate.rank < everything.rank:
            break
        trimmed, suspects = candidate, np.union1d(suspects, far)
    if not len(suspects):
        return everything, none
    glitches = suspects[_spreads(trimmed, x, suspects, rng)]
    if not len(glitches):
        return everything, none
    return (trimmed if len(glitches) == len(suspects) else fit(_blanked(x, glitches))), glitches


def _far(z: Singles) -> Indices:
    """The columns of z (d, T) that lie far out, in the metric of its nearest nine tenths, which they cannot mask."""
    size, samples = z.shape
    some = z[:, :: samples // max(2048, 64 * size) + 1].astype(float)
    whitened = some
    for _ in range(3):
        squares = (whitened**2).sum(0)
        inner = some[:, squares <= np.quantile(squares, 0.9)]
        centre = inner.mean(1, keepdims=True)
        whitener = np.linalg.inv(np.linalg.cholesky(np.cov(inner) + 1e-10 * np.eye(size)))
        whitened = whitener @ (some - centre)
    bulk = np.quantile((whitened**2).sum(0), 0.9)
    moved = whitener.astype(np.float32) @ z
    moved -= (whitener @ centre).astype(np.float32)
    squares = np.einsum("it,it->t", moved, moved)
    far = np.flatnonzero(squares > _FAR**2 * bulk)
    return far if squares[far].sum() > _HARMLESS * samples else far[:0]


def _spreads(trimmed: Innovations, x: Array, rows: Indices, rng: np.random.Generator) -> Mask:
    """Whether each of these rows of the whole series x reaches far into two of the subspaces that the rest shows."""
    rotation = ica(trimmed.white, rng)
    groups = Structure(rotation.astype(np.float32) @ trimmed.white, None, rng).groups
    lags, model = trimmed.lags, trimmed.model(trimmed.separation(rotation))
    y = residuals(model, x, lags.u, rows) @ (rotation @ trimmed.whitener).T
    largest = np.max([(y[:, group] ** 2).sum(1) for group in groups], axis=0)
    rest = (y**2).sum(1) - largest
    usual = np.quantile((trimmed.white[:, :: len(trimmed.rows) // 8192 + 1] ** 2).sum(0), 0.9)
    spreads = ~(rest < np.maximum(_SPREAD**2 * largest, 2.5 * usual))
    if spreads.mean() > 0.3:
        return spreads
    return spreads & (rest > max(_HARMLESS * len(trimmed.rows), 25 * usual))  # among many heavy tails, a few coincide


def _blanked(x: Array, rows: Indices) -> Array:
    x = x.copy()
    x[rows] = np.nan
    return x
