"""Joint diagonalisation: the likelihood of independent Gaussian signals whose variances differ by environment."""

import numpy as np

from infoloop.arrays import Array

_RIDGE = 1e-10  # keeps an input that is switched off from being singular


def dependence(covariances: Array, weights: Array) -> float:
    """Pham's criterion, `sum_e weights[e] (log det diag C_e - log det C_e)`: zero only if every C_e is diagonal.

    With the numbers of samples as weights, it is the likelihood-ratio statistic of independence.
    """
    diagonal = np.log(np.einsum("eii->ei", covariances)).sum(axis=1)
    return float(weights @ (diagonal - np.linalg.slogdet(covariances)[1]))


def diagonalise(covariances: Array, weights: Array) -> tuple[Array, Array]:
    """Return the W, (d, d), that minimises the dependence of the `W C_e W'`, and those matrices, (E, d, d).

    It takes quasi-Newton steps (Ablin, Cardoso and Gramfort, 2019). The weighted mean of the covariances must be
    positive definite. Signals with proportional variances come out in an arbitrary rotation.
    """
    share, identity = weights / weights.sum(), np.eye(covariances.shape[1])
    whitening = np.linalg.inv(np.linalg.cholesky(np.tensordot(share, covariances, 1)))
    white = whitening @ covariances @ whitening.T + _RIDGE * identity
    rotation = np.linalg.eigh(np.tensordot(share, white @ white, 1))[1].T
    demixing, current = rotation @ whitening, rotation @ white @ rotation.T
    cost = dependence(current, share)
    for _ in range(300):
        variances = np.einsum("eii->ei", current)
        gradient = np.tensordot(share, current / variances[:, :, None], 1) - identity
        ratios = (1 / variances).T * share @ variances
        step = (gradient.T - ratios.T * gradient) / np.maximum(ratios * ratios.T - 1, 1e-9)
        step /= max(1.0, 2 * np.abs(step).max())
        for length in 0.5 ** np.arange(20):
            change = identity + length * step
            trial = change @ current @ change.T
            if (gain := cost - dependence(trial, share)) > 0:
                demixing, current, cost = change @ demixing, trial, cost - gain
                break
        if not gain * weights.sum() > 1e-6:
            break
    return demixing, current
