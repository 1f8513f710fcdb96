"""Polynomial score models, which trace thin shapes far more finely than a density estimate can."""

from functools import cache
from itertools import combinations_with_replacement
from math import comb

import numpy as np

from infoloop.arrays import Array, Indices, kernel
from infoloop.batch.isa.matching import Score, match
from infoloop.batch.regression import chunks

_RADIUS = 3.0
_CHUNK = 256


def polynomial(y: Array, degree: int) -> Score:
    """Fit the score of y (d, T) by polynomials over `(1 + |y|^2 / c^2)^(degree / 2)`, which keeps them bounded."""
    size = len(y)
    recipe, powers, lowered = _monomials(size, degree)
    y = y[:, : max(2048, 25 * len(recipe))]
    samples = y.shape[1]
    columns, places = _distinct_products(size, degree)
    factors = np.vstack([y * (degree / (_RADIUS**2 + (y**2).sum(0))), np.ones(samples)])
    sums = np.zeros((len(recipe), size + 1 + len(columns)))
    for part in chunks(samples, 2 * _CHUNK):
        basis = np.empty((len(recipe), part.stop - part.start))
        _fill_basis(y[:, part].copy(), recipe, degree, basis)
        sums += basis @ np.vstack([factors[:, part], basis[columns]]).T
    moments, products = sums[:, : size + 1], sums[:, size + 1 :]
    slopes = powers * moments[lowered, size] - moments[:, :size]
    weights = np.ascontiguousarray(match(products.take(places) / samples, slopes / samples))

    def score(y: Array) -> Array:
        scores = np.empty(y.shape)
        _evaluate(np.ascontiguousarray(y), recipe, degree, weights, scores)
        return scores

    return score


def terms(size: int, degree: int) -> int:
    """The number of monomials of `size` variables up to this degree."""
    return comb(size + degree, degree)


@cache
def _monomials(size: int, degree: int) -> tuple[Indices, Indices, Indices]:
    """For each monomial: the earlier one and the axis whose product it is; its powers; its derivative on each axis."""
    monomials = [axes for n in range(degree + 1) for axes in combinations_with_replacement(range(size), n)]
    place = {axes: index for index, axes in enumerate(monomials)}
    recipe = [(0, 0)] + [(place[axes[:-1]], axes[-1]) for axes in monomials[1:]]
    powers, lowered = np.zeros((2, len(monomials), size), np.int64)
    for index, axes in enumerate(monomials):
        for position, axis in enumerate(axes):
            powers[index, axis] += 1
            lowered[index, axis] = place[axes[:position] + axes[position + 1 :]]
    return np.array(recipe), powers, lowered


@cache
def _distinct_products(size: int, degree: int) -> tuple[Indices, Indices]:
    """A few columns of the monomials' Gram matrix that hold all its values, and each entry's flat place in them.

    An entry depends only on the sum of two monomials' powers, so most are repeats.
    """
    codes = _monomials(size, degree)[1] @ (2 * degree + 1) ** np.arange(size)
    sums = np.unique(codes[:, None] + codes, return_inverse=True)[1]
    columns, missing = [], np.ones(sums.max() + 1, bool)
    while missing.any():
        columns.append(missing[sums].sum(0).argmax())
        missing[sums[:, columns[-1]]] = False
    return np.array(columns), np.unique(sums[:, columns], return_index=True)[1][sums]


@kernel
def _fill_basis(y: Array, recipe: Indices, degree: int, basis: Array) -> None:
    samples = y.shape[1]
    shrink = np.zeros(samples)
    for axis in range(len(y)):
        for t in range(samples):
            shrink[t] += y[axis, t] * y[axis, t]
    for t in range(samples):
        shrink[t] = _RADIUS / np.sqrt(_RADIUS**2 + shrink[t])
        basis[0, t] = 1.0
    for _ in range(degree):
        for t in range(samples):
            basis[0, t] *= shrink[t]
    for k in range(1, len(recipe)):
        term, earlier, values = basis[k], basis[recipe[k, 0]], y[recipe[k, 1]]
        for t in range(samples):
            term[t] = earlier[t] * values[t]


@kernel
def _evaluate(y: Array, recipe: Indices, degree: int, weights: Array, scores: Array) -> None:
    """`scores = weights @ basis(y)`, a chunk and four terms at a time: BLAS is slow on so thin a product."""
    size, samples = y.shape
    count = (len(recipe) + 3) // 4 * 4
    basis, padded, part = np.zeros((count, _CHUNK)), np.zeros((size, count)), np.zeros((size, _CHUNK))
    for axis in range(size):
        for k in range(len(recipe)):
            padded[axis, k] = weights[axis, k]
    for start in range(0, samples, _CHUNK):
        length = min(_CHUNK, samples - start)
        for axis in range(size):
            values, out = y[axis, start:], scores[axis, start:]
            for t in range(length):
                part[axis, t], out[t] = values[t], 0.0
        _fill_basis(part, recipe, degree, basis)
        for k in range(0, count, 4):
            first, second, third, fourth = basis[k], basis[k + 1], basis[k + 2], basis[k + 3]
            for axis in range(size):
                out = scores[axis, start:]
                a, b, c, d = padded[axis, k], padded[axis, k + 1], padded[axis, k + 2], padded[axis, k + 3]
                for t in range(length):
                    out[t] += a * first[t] + b * second[t] + c * third[t] + d * fourth[t]
