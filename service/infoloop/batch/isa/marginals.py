"""Histograms of single components, and functions of a component as tables over the bins.

A component of unit variance is binned evenly in `y / sqrt(y^2 + 4)`, which keeps the bulk fine and any tail in range.
"""

import numpy as np
from numpy.typing import NDArray

from infoloop.arrays import Array, Indices, Mask, kernel

Singles = NDArray[np.float32]
Bins = NDArray[np.uint8]

BINS = 256
_SQUASHED = (2 * np.arange(BINS) + 1) / BINS - 1
CENTRES = 2 * _SQUASHED / np.sqrt(1 - _SQUASHED**2)
WIDTHS = np.gradient(CENTRES)
BLUR = np.exp(-0.5 * (np.subtract.outer(CENTRES, CENTRES) / 0.15) ** 2) * WIDTHS
BLUR /= BLUR.sum(1, keepdims=True)
"""The chance that a little added noise moves a value from one bin (row) to another (column).

A marginal with atoms shows the faintest trace of another source. Blurring keeps that out of what is measured.
"""


def shuffled_runs(count: int, rng: np.random.Generator) -> Indices:
    """`range(count)` in short runs of random order.

    Any stretch of it is a fair sample, and two stretches share few neighbours in time, so one can test the other.
    """
    length = int(np.clip(count // 256, 1, 64))
    order = (length * rng.permutation(-(-count // length))[:, None] + np.arange(length)).ravel()
    return order[order < count]


def bulk(y: Singles) -> tuple[Singles, Singles]:
    """The median (d, 1) of each component of y (d, T), and its mean distance from there: 0.8 for a Gaussian."""
    middle = np.median(y[:, :: y.shape[1] // 256 + 1], axis=1, keepdims=True)
    return middle, np.abs(y - middle).mean(1, keepdims=True)


def spiky(y: Singles) -> Mask:
    """Which components of y (d, T), of unit variance, owe nearly all of it to rare spikes."""
    return bulk(y)[1][:, 0] < 0.4


def binned(y: Singles) -> tuple[Bins, Array]:
    """The bin (d, T) of each value of y (d, T), and the share (d, BINS) of each component in each bin."""
    bins, counts = np.empty(y.shape, np.uint8), np.zeros((len(y), BINS), np.int32)
    _count(np.ascontiguousarray(y), bins, counts)
    return bins, counts / y.shape[1]


def legendre_of_ranks(shares: Array, degree: int) -> Array:
    """Tables (d, degree, BINS) of the orthonormal Legendre polynomials, from degree 1, of ranks in these histograms."""
    ranks = 2 * np.cumsum(shares, axis=-1) - shares - 1
    legendre = np.asarray(np.polynomial.legendre.legvander(ranks, degree), float)
    return (legendre * np.sqrt(2 * np.arange(degree + 1) + 1)).mT[..., 1:, :]


def non_gaussianity(y: Singles) -> Array:
    """Neyman's smooth test for each component of y (d, T), of unit variance: about chi-squared(8) for a Gaussian."""
    gaussian = np.exp(-(CENTRES**2) / 2) * WIDTHS
    gaussian /= gaussian.sum()
    return y.shape[1] * (((binned(y)[1] - gaussian) @ legendre_of_ranks(gaussian, 10).T) ** 2).sum(1)


def look_up(tables: Array, bins: Bins) -> Singles:
    """The values (d * K, T) of K functions of each component, given as tables (d, K, BINS)."""
    values = np.empty((tables.shape[0] * tables.shape[1], bins.shape[1]), np.float32)
    _look_up(np.ascontiguousarray(tables, np.float32), np.ascontiguousarray(bins), values)
    return values


@kernel
def _count(y: Singles, bins: Bins, counts: NDArray[np.int32]) -> None:
    half, four = np.float32(BINS / 2 - 1e-3), np.float32(4)
    for i in range(len(y)):
        values, places, count = y[i], bins[i], counts[i]
        for t in range(len(values)):
            places[t] = np.int32(half * values[t] / np.sqrt(values[t] * values[t] + four) + half)
        for t in range(len(values)):
            count[places[t]] += 1


@kernel
def _look_up(tables: Singles, bins: Bins, values: Singles) -> None:
    for i in range(len(bins)):
        for k in range(tables.shape[1]):
            table, places, row = tables[i, k], bins[i], values[i * tables.shape[1] + k]
            for t in range(len(row)):
                row[t] = table[places[t]]
