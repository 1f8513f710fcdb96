"""Score matching, and the simplest models of the score `psi = -grad log p` of one white block."""

from collections.abc import Callable

import numpy as np

from infoloop.arrays import Array

Score = Callable[[Array], Array]
"""A model: it maps samples (d, T) to their scores (d, T)."""

Family = Callable[[Array], Score]
"""It fits a model to samples (d, T) in random order, of which it takes as many as it needs."""

_RADIAL_SCALES = np.array([0.003, 0.03, 0.3, 3.0, 300.0])[:, None]
_RADIAL_SAMPLES = 16384


def match(gram: Array, slopes: Array) -> Array:
    """The weights (d, K) that bring `weights @ b(y)` closest to the score (Hyvarinen, JMLR 2005).

    They are `E[grad b]' E[b b']^-1`, from `gram` = E[b b'] (K, K) and `slopes` = E[grad b] (K, d). On a shape with no
    thickness they would be infinite; the ridge stands for noise of about 1e-6.
    """
    ridge = 1e-12 * (gram.diagonal() + (slopes**2).sum(1)) + 1e-30
    return np.linalg.solve(gram + np.diag(ridge), slopes).T


def radial(y: Array) -> Score:
    """Fit `y g(|y|)`, the score of an elliptical source, where g is a sum of `(|y|^2 + c)^-1/2` over a few scales c."""
    scales = len(y) * _RADIAL_SCALES
    squares = (y[:, :_RADIAL_SAMPLES] ** 2).sum(0)
    basis = 1 / np.sqrt(squares + scales)
    divergence = (basis * (len(y) - squares * basis**2)).mean(1, keepdims=True)
    weights = match(basis * squares @ basis.T / len(squares), divergence)
    return lambda y: y * (weights @ (1 / np.sqrt(np.einsum("it,it->t", y, y) + scales)))


def by_axis(y: Array, family: Family) -> Score:
    """Fit a model to each coordinate on its own, as ICA does."""
    models = [family(y[axis : axis + 1]) for axis in range(len(y))]
    return lambda y: np.vstack([model(y[axis : axis + 1]) for axis, model in enumerate(models)])
