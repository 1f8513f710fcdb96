"""Independent component analysis with a score function estimated for each component.

A fixed contrast is blind to some marginals, and leaves those directions mixed across subspaces. Here each iteration
fits every component's score `psi = -(log p)'` to its histogram by score matching, so the sum of the marginal entropies
falls, and at its minimum the components lie within the independent subspaces (Cardoso, ICASSP 1998).
"""

import numpy as np

from infoloop.arrays import Array, Mask
from infoloop.batch.isa.dependence import Correlations
from infoloop.batch.isa.grouping import clusters
from infoloop.batch.isa.marginals import BLUR, CENTRES, WIDTHS, Singles, binned, bulk, look_up, shuffled_runs, spiky
from infoloop.batch.isa.splitting import MAX_SIZE, splitting_rotation

_ANGLE = np.arctan(CENTRES / 2)
_WAVES = [(frequency, phase) for frequency in (2, 4, 6, 8, 10) for phase in (0, np.pi / 2)]
_BASIS = np.array([_ANGLE**0, CENTRES, *(np.sin(k * _ANGLE + phase) for k, phase in _WAVES)])
_SLOPES = np.gradient(_BASIS, CENTRES, axis=1)
_COARSE, _FINE = 5, len(_BASIS)
_RIDGE = 3.0  # in samples


def ica(z: Singles, rng: np.random.Generator) -> Array:
    """The demixing (d, d), with rows of unit length, that makes white data z (d, T) most nearly independent.

    On a few of the samples, a coarse score finds a basin and a fine one its floor. All the samples then polish it.
    """
    rotation = _nearest_rotation(rng.standard_normal((len(z), len(z))))
    few = z.take(shuffled_runs(z.shape[1], rng)[: max(4096, 8 * len(z) ** 2)], axis=1)
    rotation = _descend(few, rotation, _COARSE, iterations=25)
    rotation = _descend(few, rotation, _FINE, iterations=10)
    for _ in range(4):
        escaped = _escape(few[:, :4096], rotation, rng)
        if escaped is None:
            break
        rotation = _descend(few, escaped, _FINE, iterations=10)
    if z.shape != few.shape:
        rotation = _descend(z, rotation, _FINE, iterations=2)
    narrow = spiky(rotation.astype(np.float32) @ few)
    return _sharpen(z, rotation, narrow) if narrow.any() else rotation


def _descend(z: Singles, rotation: Array, n_functions: int, iterations: int) -> Array:
    """Newton's method in the fixed-point form of FastICA: turn by the polar factor of `diag(E psi') - E[psi y']`.

    That Hessian is wrong for dependent components, so a pair whose gradient changes sign takes shorter steps.
    It stops when a step would gain less likelihood than chance does.
    """
    size, samples = z.shape
    damping, last = np.ones((size, size)), np.zeros((size, size))
    for _ in range(iterations):
        y = rotation.astype(np.float32) @ z
        bins, shares = binned(y)
        scores, curvature = _fit_scores(shares, samples, n_functions)
        gradient = (look_up(scores[:, None], bins) @ y.T).astype(float) / samples
        torque = gradient - gradient.T
        damping = np.where(torque * last < -0.5 * last**2, damping / 2, np.minimum(1.2 * damping, 1))
        last = torque
        np.fill_diagonal(gradient, 0)
        curvature = curvature + 1 / samples
        rotation = _nearest_rotation(np.diag(curvature) - damping * gradient) @ rotation
        if samples * (damping * torque**2 / np.add.outer(curvature, curvature)).sum() < 0.2 * size**2:
            break
    return rotation


def _escape(z: Singles, rotation: Array, rng: np.random.Generator) -> Array | None:
    """A rotation outside this local optimum, if there is reason to look for one.

    A poor optimum mixes subspaces, which then show as one cluster of dependent components. Each cluster that seems to
    split starts again from the basis that splits it, and keeps the outcome if it comes apart, or, being large enough
    to be only partly mended, if its entropy falls.
    """
    y = rotation.astype(np.float32) @ z
    escaped, moved = rotation.copy(), False
    for cluster in clusters(Correlations(y).dependence()):
        turn = splitting_rotation(y[cluster, : 700 * len(cluster)], rng) if 1 < len(cluster) <= MAX_SIZE else None
        if turn is None:
            continue
        turn = _descend(y[cluster], turn, _FINE, iterations=min(len(cluster), 5))
        turned = turn.astype(np.float32) @ y[cluster]
        gains = len(cluster) > 3 and _entropy(turned) < _entropy(y[cluster]) - 0.02
        if gains or len(clusters(Correlations(turned[:, :2048]).dependence())) > 1:
            escaped[cluster], moved = turn @ rotation[cluster], True
    return escaped if moved else None


def _entropy(y: Singles) -> float:
    """The sum of the marginal entropies."""
    shares = binned(y)[1] @ BLUR
    return -(shares * np.log(shares / WIDTHS + 1e-12)).sum()


def _sharpen(z: Singles, demixing: Array, narrow: Mask) -> Array:
    """Clear the other components out of the `narrow`, spiky ones by least absolute deviations, giving up orthogonality.

    The bulk of such a component is narrower than the trace of the others that a rotation must leave in it, and that
    trace would pass for dependence.
    """
    z, demixing = z[:, :: z.shape[1] // 65536 + 1], demixing.copy()
    for _ in range(30):
        y = demixing.astype(np.float32) @ z
        middle, width = bulk(y)
        y -= middle
        weights = 1 / (np.abs(y[narrow]) + 0.05 * width[narrow] + 1e-6)
        traces = (weights * y[narrow]) @ y.T / (weights @ (y**2).T) * (1 - np.eye(len(y))[narrow])
        demixing[narrow] -= 0.7 * traces @ demixing
        demixing /= np.linalg.norm(demixing, axis=1, keepdims=True)
        if np.abs(traces / width[narrow]).max() < 2e-3:
            break
    return demixing


def _fit_scores(shares: Array, samples: int, n_functions: int) -> tuple[Array, Array]:
    """Each score less its linear part, as a table (d, BINS), and the information (d,) that is left in it."""
    basis, slopes = _BASIS[:n_functions], shares @ _SLOPES[:n_functions].T
    gram = (shares[:, None] * basis) @ basis.T + _RIDGE / samples * np.diag(np.arange(n_functions) > 1)
    root = np.linalg.inv(np.linalg.cholesky(gram + 1e-9 * np.eye(n_functions)))[:, 2:]
    weights = root @ slopes[..., None]
    return (weights.mT @ root)[:, 0] @ basis, (weights**2).sum((1, 2))


def _nearest_rotation(matrix: Array) -> Array:
    left, _, right = np.linalg.svd(matrix)
    return left @ right
