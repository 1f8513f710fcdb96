"""How strongly components depend on one another, measured on polynomials of their ranks."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from infoloop.arrays import Array, Indices
from infoloop.batch.isa.marginals import BLUR, CENTRES, Singles, binned, bulk, legendre_of_ranks, look_up
from infoloop.batch.regression import chunks

SEGMENTS = 8
_JOINT_CHANCE = 80.0  # far in the tail of chi-squared with 16 degrees of freedom
_JOINT_FLOOR = 0.1
_SLOW = 1.4  # white components have an inflation of 1
_LOOSE = 0.02
_WEIGHTS = np.array([1.0, 1.0, 0.7, 0.7, 0.4, 0.4])  # by degree: most dependence shows in the low ones


@dataclass(frozen=True)
class Dependence:
    """For each pair of components, a weighted sum of the squared correlations between their rank polynomials.

    `matrix` (d, d) is zero on average for independent components, and `noise` (d, d) is then its standard deviation.
    """

    matrix: Array
    noise: Array
    refined: bool = False
    """Whether the components are free of the error of ICA."""
    slow: bool = False
    """Whether they are waveforms rather than white noise."""

    def arranged(self, order: Indices) -> "Dependence":
        return replace(self, matrix=self.matrix[np.ix_(order, order)], noise=self.noise[np.ix_(order, order)])


class Correlations:
    """The correlations of the rank polynomials of y (d, T) in each of a few stretches of time.

    Multiplying correlations of different stretches squares them without bias, and their scatter gives the noise, so a
    slow signal, whose samples are worth less, is not taken for a dependent one.
    """

    def __init__(self, y: Singles, *, refined: bool = False) -> None:
        self.samples, self._refined = y.shape[1], refined
        middle, width = bulk(y)
        self._bins, shares = binned((y - middle) * (0.8 / width.clip(0.02)))
        self._tables = _rank_polynomials(shares, len(_WEIGHTS))
        weighted = self._tables * np.sqrt(_WEIGHTS)[:, None]
        self._parts = np.zeros((SEGMENTS, *(len(y) * len(_WEIGHTS),) * 2), np.float32)
        for total, segment in zip(self._parts, np.array_split(self._bins, SEGMENTS, axis=1), strict=True):
            for part in chunks(segment.shape[1], 2048):
                features = look_up(weighted, segment[:, part])
                total += features @ features.T / segment.shape[1]
        self._squares = self._summed_squares(self._parts)
        scatter = (self._squares.mean(0) - self._summed_squares(self._parts.mean(0))) / (SEGMENTS - 1)
        # Whitening leaves a trace of 1 / sqrt(T) of each source in the others, which a sharp marginal picks up
        # until the sources are refined.
        sharpness = ((np.gradient(weighted, CENTRES, axis=2) @ shares[..., None]) ** 2).sum((1, 2))
        self._leak = 0 if refined else np.add.outer(sharpness, sharpness) / (2 * self.samples)
        self.inflation = np.maximum(scatter * self.samples / _WEIGHTS.sum() ** 2, 1)
        self._slow = bool((self.inflation - np.diag(self.inflation.diagonal())).sum() > _SLOW * len(y) * (len(y) - 1))

    def dependence(self, segments: slice | Indices = slice(None)) -> Dependence:
        """The dependence in all the data, or in two or more of its SEGMENTS."""
        parts = self._parts[segments]
        count = len(parts)
        matrix = (self._summed_squares(parts.sum(0)) - self._squares[segments].sum(0)) / (count * (count - 1))
        np.fill_diagonal(matrix, 0)
        noise = np.sqrt(2 / (count * (count - 1))) * (_WEIGHTS**2).sum() * SEGMENTS / self.samples
        noise = np.hypot(noise * self.inflation, self._leak)
        return Dependence(matrix.astype(float), noise, self._refined, self._slow)

    def joint(self) -> Array:
        """What threes and fours show of the dependence within each pair (d, d), beyond what the pair shows alone.

        In `c = (a + b) mod 1` every pair is independent, but the mean of some product f(a) g(b) h(c) is not zero.
        Fours are searched among the components with no firm partner, if there are at most 24.
        """
        joint = np.zeros(self.inflation.shape)
        size = len(joint)
        pairwise = self.dependence().matrix
        features = look_up(self._tables[:, :2], self._bins[:, :: self.samples // 2048 + 1]).reshape(size, 2, -1)
        loose = np.flatnonzero(pairwise.max(1) < _LOOSE + 20 / self.samples).tolist()
        searches = [(_subsets(range(size), 2), _subsets(range(size), 1))] if size > 2 else []
        if 4 <= len(loose) <= 24:
            searches.append((_subsets(loose, 2),) * 2)
        samples = features.shape[2]
        for left, right in searches:
            means = _products(features, left) @ _products(features, right).T / samples
            strength = (means**2).reshape(len(left), 4, len(right), -1).sum(1).sum(2)
            chance = _JOINT_CHANCE / samples * self.inflation[left[:, :1], right[:, 0]]
            for i, j in np.argwhere(strength > np.maximum(chance, _JOINT_FLOOR)).tolist():
                members = [*left[i], *right[j]]
                if len(set(members)) == len(members):
                    block = np.ix_(members, members)
                    joint[block] = np.maximum(joint[block], strength[i, j])
        np.fill_diagonal(joint, 0)
        return np.maximum(joint - pairwise, 0) * (joint > 0)

    def _summed_squares(self, correlations: Singles) -> Singles:
        blocks = np.repeat(np.eye(len(self._bins), dtype=np.float32), len(_WEIGHTS), axis=1)
        return blocks @ correlations**2 @ blocks.T


def _subsets(members: Iterable[int], size: int) -> Indices:
    return np.array(list(combinations(members, size)))


def _products(features: Singles, subsets: Indices) -> Singles:
    """For each subset of one or two components, every product of one feature (d, 2, T) of each."""
    products = features[subsets[:, 0]]
    if subsets.shape[1] == 2:
        products = products[:, None] * features[subsets[:, 1], :, None]
    return products.reshape(-1, features.shape[2])


def _rank_polynomials(shares: Array, degree: int) -> Array:
    """Tables (d, degree, BINS): Legendre polynomials of each component's rank, averaged over a little added noise.

    They have mean zero on the data, and are nearly orthonormal where the marginal is smooth.
    """
    tables = legendre_of_ranks(shares @ BLUR, degree) @ BLUR.T
    return tables - tables @ shares[..., None]
