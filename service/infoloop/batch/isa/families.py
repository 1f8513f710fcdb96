"""Families of models for the score `psi = -grad log p` of one white block y (d, T).

A family is a function that fits a model to samples. A model maps samples (d, T) to scores (d, T).
"""

from collections.abc import Callable
from functools import cache
from itertools import combinations_with_replacement
from math import comb

import numpy as np

from infoloop.arrays import Array, Indices, kernel
from infoloop.batch.regression import chunks

Score = Callable[[Array], Array]
Family = Callable[[Array], Score]

_TRAINING_SAMPLES = 4096  # enough for a model of a hundred terms
_RADIUS = 3.0
_EXTENT = 4.0


def match(gram: Array, slopes: Array) -> Array:
    """Score matching (Hyvarinen, JMLR 2005): the weights (d, K) that bring `weights @ b(y)` closest to the score.

    They are `E[grad b]' E[b b']^-1`, from `gram` = E[b b'] (K, K) and `slopes` = E[grad b] (K, d). On a shape with no
    thickness they would be infinite; the ridge stands for noise of about 1e-6.
    """
    ridge = 1e-12 * (gram.diagonal() + (slopes**2).sum(1)) + 1e-30
    return np.linalg.solve(gram + np.diag(ridge), slopes).T


def polynomial(y: Array, degree: int) -> Score:
    """Polynomials divided by `(1 + |y|^2 / c^2)^(degree / 2)`: they trace thin shapes, yet stay bounded in the tails."""
    y = np.ascontiguousarray(y[:, :_TRAINING_SAMPLES])
    size, samples = y.shape
    recipe, powers, lowered = _monomials(size, degree)
    basis = np.empty((len(recipe), samples))
    _fill_basis(y, recipe, degree, basis)
    decay = y * (degree / (_RADIUS**2 + (y**2).sum(0)))
    slopes = powers * basis.mean(1)[lowered] - basis @ decay.T / samples
    weights = match(basis @ basis.T / samples, slopes)

    def score(y: Array) -> Array:
        scores = np.empty(y.shape)
        _evaluate(np.ascontiguousarray(y), recipe, degree, np.ascontiguousarray(weights), scores)
        return scores

    return score


def polynomial_terms(size: int, degree: int) -> int:
    return comb(size + degree, degree)


@cache
def _monomials(size: int, degree: int) -> tuple[Indices, Indices, Indices]:
    """For each monomial: (an earlier one, the axis that multiplies it); its powers; and its derivative along each axis."""
    terms = [term for n in range(degree + 1) for term in combinations_with_replacement(range(size), n)]
    place = {term: index for index, term in enumerate(terms)}
    recipe = [(0, 0)] + [(place[term[:-1]], term[-1]) for term in terms[1:]]
    powers, lowered = np.zeros((2, len(terms), size), np.int64)
    for index, term in enumerate(terms):
        for position, axis in enumerate(term):
            powers[index, axis] += 1
            lowered[index, axis] = place[term[:position] + term[position + 1 :]]
    return np.array(recipe), powers, lowered


@kernel
def _fill_basis(y: Array, recipe: Indices, degree: int, basis: Array) -> None:
    samples = y.shape[1]
    shrink, first = np.ones(samples), basis[0]
    for axis in range(len(y)):
        values = y[axis]
        for t in range(samples):
            shrink[t] += values[t] * values[t] * (1 / _RADIUS**2)
    for t in range(samples):
        shrink[t] = 1 / np.sqrt(shrink[t])
        first[t] = 1.0
    for _ in range(degree):
        for t in range(samples):
            first[t] *= shrink[t]
    for k in range(1, len(recipe)):
        term, earlier, values = basis[k], basis[recipe[k, 0]], y[recipe[k, 1]]
        for t in range(samples):
            term[t] = earlier[t] * values[t]


def _evaluate(y: Array, recipe: Indices, degree: int, weights: Array, scores: Array) -> None:
    for part in chunks(y.shape[1], 1024):
        basis = np.empty((len(recipe), part.stop - part.start))
        _fill_basis(np.ascontiguousarray(y[:, part]), recipe, degree, basis)
        scores[:, part] = weights @ basis


def radial(y: Array) -> Score:
    """`y g(|y|)`, for elliptical sources: g is a sum of `(|y|^2 + c)^-1/2` over several scales c, and a constant."""
    scales = len(y) * np.array([0.003, 0.03, 0.3, 3.0, 300.0])[:, None]
    squares = (y[:, : 4 * _TRAINING_SAMPLES] ** 2).sum(0)
    basis = 1 / np.sqrt(squares + scales)
    divergence = (basis * (len(y) - squares * basis**2)).mean(1, keepdims=True)
    weights = match(basis * squares @ basis.T / len(squares), divergence)
    return lambda y: y * (weights @ (1 / np.sqrt((y**2).sum(0) + scales)))


def kernel_density(y: Array, bandwidth: float) -> Score:
    """The score of a binned Gaussian kernel density, in one or two dimensions: it finds edges and fine detail.

    A gradient is kept in so far as it stands out of the counting noise, so flat regions get none.
    """
    size = len(y)
    low, high = np.maximum(y.min(1), -_EXTENT) - 2 * bandwidth, np.minimum(y.max(1), _EXTENT) + 2 * bandwidth
    cells = np.ones(2, np.int64)
    cells[:size] = np.clip((high - low) * 1.2 / bandwidth, 8, 384)
    step = (high - low) / cells[:size]
    counts = np.zeros(cells + 1, np.float32)
    _scatter(np.ascontiguousarray(y), low, 1 / step, counts)
    smooth, slope = [np.eye(2, dtype=np.float32)] * 2, []
    for axis in range(size):
        nodes = np.arange(cells[axis] + 1)
        distance = np.subtract.outer(nodes, nodes).astype(np.float32) * np.float32(step[axis] / bandwidth)
        smooth[axis] = np.exp(-0.5 * np.minimum(distance**2, 30))
        slope.append(distance * smooth[axis])
    rows = smooth[0] @ counts
    density = rows @ smooth[1] + 1
    gradient = np.array([slope[0] @ counts @ smooth[1], *(rows @ matrix.T for matrix in slope[1:])])
    power = (gradient**2).sum(0)
    noise = size * 2 ** (-size / 2 - 1) * density
    field = gradient * (power / (power + SHRINK * noise) / (density * bandwidth))

    def score(y: Array) -> Array:
        scores = np.empty(y.shape)
        _interpolate(np.ascontiguousarray(y), low, 1 / step, field, scores)
        return scores

    return score


SHRINK = 4


@kernel
def _scatter(y: Array, low: Array, scale: Array, counts: Array) -> None:
    for t in range(y.shape[1]):
        a = (y[0, t] - low[0]) * scale[0]
        b = (y[1, t] - low[1]) * scale[1] if len(y) == 2 else 0.0
        if 0 <= a < counts.shape[0] - 1 and 0 <= b < counts.shape[1] - 1:
            i, j = np.uint32(a), np.uint32(b)
            a, b = a - i, b - j
            counts[i, j] += (1 - a) * (1 - b)
            counts[i, j + 1] += (1 - a) * b
            counts[i + 1, j] += a * (1 - b)
            counts[i + 1, j + 1] += a * b


@kernel
def _interpolate(y: Array, low: Array, scale: Array, field: Array, scores: Array) -> None:
    for t in range(y.shape[1]):
        a = min(max((y[0, t] - low[0]) * scale[0], 0.0), field.shape[1] - 1.000001)
        b = min(max((y[1, t] - low[1]) * scale[1], 0.0), field.shape[2] - 1.000001) if len(y) == 2 else 0.0
        i, j = np.uint32(a), np.uint32(b)
        a, b = a - i, b - j
        for axis in range(len(y)):
            near = field[axis, i, j] * (1 - b) + field[axis, i, j + 1] * b
            far = field[axis, i + 1, j] * (1 - b) + field[axis, i + 1, j + 1] * b
            scores[axis, t] = near + a * (far - near)


def by_axis(y: Array, family: Family) -> Score:
    """A model for each coordinate on its own, as in ICA."""
    models = [family(y[axis : axis + 1]) for axis in range(len(y))]
    return lambda y: np.vstack([model(y[axis : axis + 1]) for axis, model in enumerate(models)])
