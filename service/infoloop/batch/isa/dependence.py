"""How strongly components depend on one another, measured on polynomials of their ranks."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from infoloop.arrays import Array, Indices
from infoloop.batch.isa.marginals import BLUR, CENTRES, Singles, binned, look_up
from infoloop.batch.regression import chunks

SEGMENTS = 8
_WEIGHTS = np.array([1.0, 1.0, 0.7, 0.7, 0.4, 0.4])  # by degree: most dependence shows in the low ones


@dataclass(frozen=True)
class Dependence:
    """For each pair of components, a weighted sum of the squared correlations between their rank polynomials.

    `matrix` (d, d) is zero on average for independent components, and `noise` (d, d) is then its standard deviation.
    """

    matrix: Array
    noise: Array

    def arranged(self, order: Indices) -> "Dependence":
        return Dependence(self.matrix[np.ix_(order, order)], self.noise[np.ix_(order, order)])


class Correlations:
    """The correlations of the rank polynomials of y (d, T) in each of a few stretches of time.

    Multiplying correlations of different stretches squares them without bias, and their scatter gives the noise, so a
    slow signal, whose samples are worth less, is not taken for a dependent one.
    """

    def __init__(self, y: Singles) -> None:
        self.samples = y.shape[1]
        self._bins, shares = binned(y * (0.8 / np.abs(y[:, :: self.samples // 4096 + 1]).mean(1).clip(0.02))[:, None])
        self._tables = _rank_polynomials(shares, len(_WEIGHTS))
        weighted = self._tables * np.sqrt(_WEIGHTS)[:, None]
        self._parts = np.zeros((SEGMENTS, *(len(y) * len(_WEIGHTS),) * 2), np.float32)
        for total, segment in zip(self._parts, np.array_split(self._bins, SEGMENTS, axis=1), strict=True):
            for part in chunks(segment.shape[1], 2048):
                features = look_up(weighted, segment[:, part])
                total += features @ features.T / segment.shape[1]
        self._squares = self._summed_squares(self._parts)
        scatter = (self._squares.mean(0) - self._summed_squares(self._parts.mean(0))) / (SEGMENTS - 1)
        # Whitening leaves a trace of 1 / sqrt(T) of each source in the others, which a sharp marginal picks up.
        sharpness = ((np.gradient(weighted, CENTRES, axis=2) @ shares[..., None]) ** 2).sum((1, 2))
        self._leak = np.add.outer(sharpness, sharpness) / (2 * self.samples)
        self.inflation = np.maximum(scatter * self.samples / _WEIGHTS.sum() ** 2, 1)

    def dependence(self, segments: slice | Indices = slice(None)) -> Dependence:
        """The dependence in all the data, or in two or more of its SEGMENTS."""
        parts = self._parts[segments]
        count = len(parts)
        matrix = (self._summed_squares(parts.sum(0)) - self._squares[segments].sum(0)) / (count * (count - 1))
        np.fill_diagonal(matrix, 0)
        noise = np.sqrt(2 / (count * (count - 1))) * (_WEIGHTS**2).sum() * SEGMENTS / self.samples
        return Dependence(matrix.astype(float), np.hypot(noise * self.inflation, self._leak))

    def joint(self, components: Indices) -> Array:
        """What these components show only in threes and fours, as a matrix (d, d) to add to the pairwise one.

        In `c = (a + b) mod 1` every pair is independent, but the mean of some product f(a) g(b) h(c) is not zero.
        Fours are searched among at most 24 components.
        """
        joint = np.zeros(self.inflation.shape)
        size = len(components)
        if size < 3:
            return joint
        bins = self._bins[components, :: self.samples // 2048 + 1]
        singles = look_up(self._tables[components, :2], bins)
        pairs = np.array(list(combinations(range(size), 2)))
        first, second = singles.reshape(size, 2, -1)[pairs.T]
        products = (first[:, None] * second[:, :, None]).reshape(-1, bins.shape[1])
        others = [(singles, np.arange(size)[:, None]), (products, pairs)]
        for features, members in others[: 1 + (size <= 24)]:
            means = (products @ features.T / bins.shape[1]).reshape(len(pairs), 4, len(members), -1)
            strength = (means**2).sum((1, 3))
            chance = 120 / bins.shape[1]
            for pair, other in np.argwhere(strength > max(chance, 0.1)):
                involved = components[np.r_[pairs[pair], members[other]]]
                block = np.ix_(involved, involved)
                if (
                    len(set(involved)) == len(involved)
                    and strength[pair, other] > chance * self.inflation[block][0, 1:].max()
                ):
                    joint[block] = np.maximum(joint[block], strength[pair, other])
        np.fill_diagonal(joint, 0)
        return joint

    def _summed_squares(self, correlations: Singles) -> Singles:
        blocks = np.repeat(np.eye(len(self._bins), dtype=np.float32), len(_WEIGHTS), axis=1)
        return blocks @ correlations**2 @ blocks.T


def _rank_polynomials(shares: Array, degree: int) -> Array:
    """Tables (d, degree, BINS): the expected Legendre polynomials of each component's rank once a little noise is added.

    They have mean zero on the data, and are nearly orthonormal where the marginal is smooth.
    """
    smooth = shares @ BLUR
    legendre = np.polynomial.legendre.legvander(2 * np.cumsum(smooth, axis=1) - smooth - 1, degree).mT[:, 1:]
    tables = np.sqrt(2 * np.arange(1, degree + 1) + 1)[:, None] * legendre @ BLUR.T
    return tables - tables @ shares[..., None]
