"""The maximum likelihood in closed form, for a system whose every state is measured without noise."""

import numpy as np
from scipy.special import chdtri

from infoloop.batch.lti_ica.diagonalise import dependence, diagonalise
from infoloop.batch.lti_ica.model import Fit, Model
from infoloop.batch.lti_ica.records import Records
from infoloop.batch.lti_ica.windows import Windows, regress

# In steps of the outputs, the deviation below which a direction counts as rounding.
ROUNDING = 1e-7


def fit_directly(records: Records) -> Fit | None:
    """Fit `x' = A x + B u` by least squares and joint diagonalisation, or return None if the data refute it.

    The caller must still check that the residuals are white.
    """
    windows = Windows.of(records.outputs, lags=1)
    before, after = windows.at(1), windows.at(0)
    root = windows.pooled(ROUNDING**4)
    if np.linalg.svd(root @ before, compute_uv=False)[-1] < ROUNDING:
        return None
    A, residuals = regress(root, before, after)
    _, deviations, directions = np.linalg.svd(root @ residuals, full_matrices=False)
    n_inputs = int(np.sum(deviations > ROUNDING))
    if not n_inputs or records.n_inputs not in (None, n_inputs):
        return None

    reduction = directions[:n_inputs] / deviations[:n_inputs, None]
    for _ in range(2):
        signals = (after - before @ A.T) @ reduction.T
        demixing, covariances = diagonalise(windows.covariances(signals), windows.rows)
        variances = np.einsum("eii->ei", covariances)
        B = np.linalg.pinv(reduction, rtol=0) @ np.linalg.inv(demixing)
        # Each control's own regression weights the environments by its precision in them.
        for column, control, variance in zip(B.T, demixing @ signals.T, variances.T, strict=True):
            change, _ = regress(windows.pooled(ROUNDING**4, 1 / variance), before, control[:, None])
            A = A + np.outer(column, change)

    n_environments, n_outputs = len(variances), records.n_outputs
    freedom = (n_environments - 2) * n_inputs * (n_inputs - 1) / 2
    if freedom > 0 and dependence(covariances, windows.rows) > chdtri(freedom, 1e-4):
        return None
    floor = 1e-8 * deviations[n_inputs - 1] ** 2
    model = Model(A, B, np.eye(n_outputs), variances, np.zeros(n_outputs), np.zeros((n_outputs, 0)), floor)
    covariance = np.diag(np.repeat(2 / windows.rows, n_inputs))
    return Fit(model, covariance.reshape(2 * variances.shape))
