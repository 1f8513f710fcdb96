"""Mixtures and driven plants whose hidden truth is known."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import ortho_group

from infoloop_sim.scores import amari_index


@dataclass
class Case:
    x: np.ndarray
    u: np.ndarray | None
    mixing: np.ndarray
    groups: list
    innovations: np.ndarray
    coefficients: np.ndarray | None = None  # [F_0 ... B_0 ...] of the observed channels

    def amari(self, result, sensors=None):
        """The Amari index in percent, for outputs `sensors @ x`."""
        mixing = self.mixing if sensors is None else sensors @ self.mixing
        return 100 * amari_index(result.demixing @ mixing, result.groups, self.groups)


def mixture(sources, samples, seed=0):
    rng = np.random.default_rng(seed)
    mixing = ortho_group.rvs(sum(sources.dims), random_state=rng)
    x = sources(rng, samples) @ mixing.T
    return Case(x, None, mixing, sources.groups, x)


def driven(sources, samples, seed, ar_order, input_order, radius=0.95, inputs=None):
    """The mixture drives a plant with the AR polynomial `prod_i (1 - radius O_i z)`, under white binary inputs."""
    case, rng = mixture(sources, samples, seed), np.random.default_rng([seed, 1])
    size = case.x.shape[1]
    B = rng.standard_normal((input_order, size, inputs or size))
    u = rng.choice([-0.2, 0.2], (samples, B.shape[2]))
    x, polynomial = case.x.copy(), np.eye(size)[None]
    for lag, matrix in enumerate(B, 1):
        x[lag:] += u[:-lag] @ matrix.T
    for factor in radius * ortho_group.rvs(size, ar_order, random_state=rng).reshape(-1, size, size):
        for t in range(1, samples):
            x[t] += factor @ x[t - 1]
        zero = np.zeros((1, size, size))
        polynomial = np.vstack([polynomial, zero]) - np.vstack([zero, polynomial @ factor])
    return Case(x, u, case.mixing, case.groups, case.x, np.hstack([*-polynomial[1:], *B]))


def helix(rng, count):
    angle = 2 * np.pi * rng.random(count)
    return np.c_[np.cos(2 * angle), np.sin(2 * angle), angle]


def triangle(rng, count):
    return rng.dirichlet(np.ones(3), count)[:, :2]


def laplace(rng, count):
    return rng.laplace(size=(count, 1))


def uniform(rng, count):
    return rng.random((count, 1))


def gaussian(size):
    return lambda rng, count: rng.standard_normal((count, size))


def bursts(size):
    return lambda rng, count: rng.standard_normal((count, size)) * np.sqrt(rng.exponential(size=(count, 1)))


def checksum(digits):
    """Digits and their sum, in base `digits`: any `digits` of these are independent."""

    def draw(rng, count):
        values = rng.integers(digits, size=(count, digits))
        return np.c_[values, values.sum(1) % digits].astype(float)

    return draw


def codes(result):
    return [notice.code for notice in result.warnings]


def sizes(result):
    return sorted(map(len, result.groups))
