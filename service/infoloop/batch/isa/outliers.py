"""Tell glitches from the rare, large values of heavy-tailed sources."""

from collections.abc import Callable

import numpy as np

from infoloop.arrays import Array, Indices, Mask
from infoloop.batch.glitches import blanked, without_wild_inputs
from infoloop.batch.isa.grouping import Groups
from infoloop.batch.isa.ica import ica
from infoloop.batch.isa.innovations import Innovations, residuals
from infoloop.batch.isa.marginals import Singles, bulk, non_gaussianity, spiky
from infoloop.batch.isa.structure import Structure
from infoloop.batch.regression import chunks
from infoloop.notices import DataError

_ROUNDS = 3
_FAR = 2.5  # times the distance that nine rows in ten stay within
_WILD = 25.0  # likewise
_FEW = 5  # fewer rows than this do not make a source
_HARMLESS = 0.02  # the share of one direction's variance that far rows may hold unexamined
_SPREAD = 0.25  # a glitch reaches at least this far out of its main subspace


def without_glitches(
    x: Array, u: Array, fit: Callable[[Array, Array], Innovations], rng: np.random.Generator
) -> tuple[Innovations, Indices]:
    """The innovations `fit(x, u)` once glitches are taken for missing values, and the rows of those glitches.

    Rows far outside the rest are set aside, and the rest is separated. A far row looks like signal if it lies in one
    subspace, since independent sources are not extreme together, or if it builds up gradually. When most do, they are
    put back, but for any that far outdo them all.
    """
    u, wild_inputs = without_wild_inputs(u)
    everything = trimmed = fit(x, u)
    suspects = np.empty(0, np.int64)
    for _ in range(_ROUNDS):
        far = np.union1d(suspects, trimmed.rows[_far(trimmed.white)])
        if len(far) == len(suspects):
            break
        try:
            candidate = fit(blanked(x, far), u)
        except DataError:  # the far rows are all that there is
            break
        if candidate.rank < everything.rank:
            break
        trimmed, suspects = candidate, far
    glitches = suspects[_are_glitches(trimmed, x, suspects, rng)] if len(suspects) else suspects
    if len(glitches) < len(suspects):
        trimmed = fit(blanked(x, glitches), u) if len(glitches) else everything
    return trimmed, np.union1d(glitches, wild_inputs)


def _far(z: Singles) -> Indices:
    """The columns of z (d, T) that lie far out, in the metric of its nearest nine tenths, which they cannot mask.

    There are none if they hold little variance, or are only the end of a tail that falls off steadily.
    """
    size, samples = z.shape
    whitened = some = z[:, :: samples // max(2048, 64 * size) + 1].astype(float)
    for _ in range(2):
        inner = some[:, np.argsort(_squares(whitened))[: int(0.9 * some.shape[1])]]
        centre = inner.mean(1, keepdims=True)
        whitener = np.linalg.inv(np.linalg.cholesky(np.cov(inner) + 1e-10 * np.eye(size)))
        whitened = whitener @ (some - centre)
    whitener, centre = whitener.astype(np.float32), centre.astype(np.float32)
    squares = np.concatenate([_squares(whitener @ (z[:, part] - centre)) for part in chunks(samples, 4096)])
    edge = _FAR**2 * np.quantile(_squares(whitened), 0.9)
    far = np.flatnonzero(squares > edge)
    tails_off = np.count_nonzero(squares > 0.6 * edge) > 2.5 * len(far) and squares.max() < 5 * _HARMLESS * samples
    return far[:0] if tails_off or squares[far].sum() < _HARMLESS * samples else far


def _are_glitches(trimmed: Innovations, x: Array, rows: Indices, rng: np.random.Generator) -> Mask:
    """Judge these rows of the whole series x by the innovations of the rest."""
    z = trimmed.white[:, :: len(trimmed.rows) // max(8192, 16 * trimmed.rank**2) + 1].copy()
    demixing = ica(z, rng)
    groups = _evident_groups(demixing.astype(np.float32) @ z, rng)
    model = trimmed.model(trimmed.separation(demixing))

    def sources(rows: Indices) -> Array:
        return demixing @ trimmed.whitener @ np.nan_to_num(residuals(model, x, trimmed.lags.u, rows)).T

    usual = np.quantile(_squares(z), 0.9)
    far = sources(rows)
    squares, largest = _squares(far), np.max([_squares(far[group]) for group in groups], axis=0)
    if len(rows) < _FEW and squares.min() > _WILD**2 * usual:
        return np.ones(len(rows), bool)
    confined = squares - largest < np.maximum(_SPREAD**2 * largest, 2 * usual)
    starts = np.diff(rows, prepend=-2) > 1
    before = _squares(sources(rows - 1))
    gradual = (before[starts] > 1.5 * usual)[starts.cumsum() - 1] & (squares < _WILD**2 * before)
    signal = confined | gradual
    if (~signal & (squares > _FAR**2 * usual)).sum() > 0.3 * (squares > _FAR**2 * usual).sum():
        return np.ones(len(rows), bool)
    return ~signal & (squares > 4 * squares[signal].max(initial=0))


def _evident_groups(y: Singles, rng: np.random.Generator) -> Groups:
    """The groups in y (d, T), with those joined that show nothing but spikes or Gaussian noise between spikes."""
    centred = y - bulk(y)[0]
    deviation = np.median(np.abs(centred), axis=1, keepdims=True).clip(1e-3) / np.float32(0.6745)
    vague = spiky(y) | (non_gaussianity(centred / deviation) < 40 + 0.02 * y.shape[1])
    groups = Structure(y, None, rng).groups
    joined = [member for group in groups if vague[group].all() for member in group]
    return [*(group for group in groups if not vague[group].all()), joined]


def _squares(z: Array | Singles) -> Array:
    return np.einsum("it,it->t", z, z)
