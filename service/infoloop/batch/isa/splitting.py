"""Find independent subspaces inside a cluster of components by an eigenproblem, which has no local optima.

The Hessian of the log characteristic function is block diagonal at every frequency, in the basis of the independent
subspaces. A matrix that commutes with all those Hessians is a multiple of the identity on each subspace, so its
eigenvectors are such a basis (Maehara and Murota, SIAM J. Matrix Anal. Appl. 2011).
"""

import numpy as np
from scipy.linalg import helmert

from infoloop.arrays import Array
from infoloop.batch.isa.marginals import Singles

MAX_SIZE = 24
_COMMUTES = 0.15  # a commutator this much smaller than the typical one is worth following


def splitting_rotation(y: Singles, rng: np.random.Generator) -> Array | None:
    """A rotation (d, d) of white y (d, T) whose axes lie within independent subspaces, or None if y seems to be one."""
    size = len(y)
    hessians = _hessians(y, rng)
    square = np.einsum("fij,fjk->ik", hessians, hessians)
    flat = hessians.reshape(len(hessians), -1)
    cross = (flat.T @ flat).reshape((size,) * 4).transpose(0, 2, 1, 3).reshape(size**2, size**2)
    basis = _traceless_symmetric(size)
    # The quadratic form of half the summed squares of the commutators H X - X H.
    form = basis.T @ (np.kron(square, np.eye(size)) - cross) @ basis
    misfits, solutions = np.linalg.eigh(form)
    commuting = misfits < _COMMUTES * np.quantile(misfits, 0.75)
    if not commuting.any():
        return None
    weights = rng.standard_normal(commuting.sum()) / (misfits[commuting] + 0.01 * misfits[-1])
    return np.linalg.eigh((basis @ (solutions[:, commuting] @ weights)).reshape(size, size))[1].T


def _hessians(y: Singles, rng: np.random.Generator) -> Array:
    """Real and imaginary parts (F, d, d) of the Hessians at random frequencies, scaled to about equal noise."""
    size, samples = y.shape
    frequencies = rng.standard_normal((8 * size, size))
    frequencies *= rng.uniform(0.5, 1.8, (8 * size, 1)) / np.linalg.norm(frequencies, axis=1, keepdims=True)
    phases = frequencies.astype(np.float32) @ y
    padded = np.vstack([np.ones_like(y[:1]), y])
    products = (padded[:, None] * padded).reshape(-1, samples).T / samples
    moments = (np.cos(phases) @ products + 1j * (np.sin(phases) @ products)).reshape(-1, size + 1, size + 1)
    value, slope, curvature = moments[:, :1, :1], moments[:, 1:, :1], moments[:, 1:, 1:]
    hessians = value * (curvature - value * np.eye(size)) - slope * slope.mT
    return np.vstack([hessians.real, hessians.imag]).astype(float)


def _traceless_symmetric(size: int) -> Array:
    """An orthonormal basis (d * d, d (d + 1) / 2 - 1) of the symmetric matrices without trace."""
    rows, columns = np.triu_indices(size, 1)
    basis = np.zeros((len(rows) + size - 1, size, size))
    basis[range(len(rows)), rows, columns] = basis[range(len(rows)), columns, rows] = np.sqrt(0.5)
    basis[len(rows) :, range(size), range(size)] = helmert(size)
    return basis.reshape(len(basis), -1).T
