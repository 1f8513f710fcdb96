"""The maximum likelihood in closed form, for a system whose every state is measured without noise."""

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtri

from infoloop.arrays import Array
from infoloop.batch.lti_ica.diagonalise import dependence, diagonalise
from infoloop.batch.lti_ica.model import Fit, Model
from infoloop.batch.lti_ica.records import Records
from infoloop.batch.lti_ica.windows import Windows, regress

# In steps of the outputs, the deviation below which a direction counts as rounding.
ROUNDING = 1e-7
# Noise this much smaller than the weakest control's effect is left unmodelled, like that of a file's last digit.
_NEGLIGIBLE = 1e-3


def direct_fits(records: Records) -> Iterator[Fit]:
    """Fit `x' = A x + B u` for each number of inputs that leaves negligible residuals, the largest first.

    Fits whose controls are not independent are left out. The caller must still check that they are white.
    """
    windows = Windows.of(records.outputs, lags=1)
    root = windows.pooled(ROUNDING**4)
    if np.linalg.svd(root @ windows.at(1), compute_uv=False)[-1] < ROUNDING:
        return
    A, residuals = regress(root, windows.at(1), windows.at(0))
    _, deviations, directions = np.linalg.svd(root @ residuals, full_matrices=False)
    for n_inputs in [records.n_inputs] if records.n_inputs else range(records.n_outputs, 0, -1):
        weakest, noise = deviations[n_inputs - 1], deviations[n_inputs:].max(initial=0.0)
        if weakest > max(ROUNDING, noise / _NEGLIGIBLE):
            reduction = directions[:n_inputs] / deviations[:n_inputs, None]
            if fit := _separated(windows, A, reduction, floor=max(1e-4 * weakest, 10 * noise) ** 2):
                yield fit


def _separated(windows: Windows, A: Array, reduction: Array, floor: float) -> Fit | None:
    """Alternate joint diagonalisation of the reduced residuals with weighted least squares for A."""
    before, after = windows.at(1), windows.at(0)
    for _ in range(2):
        signals = (after - before @ A.T) @ reduction.T
        demixing, covariances = diagonalise(windows.covariances(signals), windows.rows)
        variances = np.einsum("eii->ei", covariances)
        B = np.linalg.pinv(reduction, rtol=0) @ np.linalg.inv(demixing)
        # Each control's own regression weights the environments by its precision in them.
        for column, control, variance in zip(B.T, demixing @ signals.T, variances.T, strict=True):
            change, _ = regress(windows.pooled(ROUNDING**4, 1 / variance), before, control[:, None])
            A = A + np.outer(column, change)

    (n_environments, n_inputs), order = variances.shape, len(A)
    freedom = (n_environments - 2) * n_inputs * (n_inputs - 1) / 2
    if freedom > 0 and dependence(covariances, windows.rows) > chdtri(freedom, 1e-4):
        return None
    model = Model(A, B, np.eye(order), variances, np.zeros(order), np.zeros((order, 0)), floor)
    return Fit(model, np.diag(np.repeat(2 / windows.rows, n_inputs)).reshape(2 * variances.shape))
