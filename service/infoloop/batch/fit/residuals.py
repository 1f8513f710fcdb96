"""Whether a model's one-step errors are white, and free of the earlier inputs."""

import numpy as np
from scipy.special import chdtrc

from infoloop.arrays import Array, Mask
from infoloop.batch.fit.record import Record
from infoloop.batch.fit.result import Residuals
from infoloop.batch.fit.running import mean_square
from infoloop.batch.numerics.whiteness import portmanteau
from infoloop.batch.regression import lagged_products

_LAGS = 25
_SIGNIFICANT = 1e-3
# Errors below a millionth of the signal are rounding, whose pattern says nothing of the model.
_ROUNDING = 1e-12


def examine(errors: Array, record: Record) -> Residuals:
    """Correlate the errors (T, Dx) with their own past and with the past inputs, within segments.

    Each input is first whitened by its own autocovariance, since the correlations with a smooth input at
    neighbouring lags say the same thing many times.
    """
    lags, rows = int(np.clip(len(errors) // 5, 1, _LAGS)), np.maximum(record.counts, 1)
    errors = np.nan_to_num(errors) / np.sqrt(mean_square(errors) + _ROUNDING)
    signals = np.hstack([errors, (record.u - record.u.mean(axis=0)) / (record.u.std(axis=0) + 1e-100)])
    # Zeros between the segments keep every lag from crossing.
    padded = np.insert(signals, np.repeat(record.bounds[1:-1], lags), 0.0, axis=0)
    products = lagged_products(padded, range(lags + 1))
    outputs, own = errors.shape[1], products.diagonal(axis1=1, axis2=2)
    auto, cross = own[1:, :outputs] / rows, products[1:, :outputs, outputs:] / rows[:, None]
    white = np.array([portmanteau(column, count)[-1] for column, count in zip(auto.T, rows, strict=True)])
    gaps = np.abs(np.subtract.outer(np.arange(lags), np.arange(lags)))
    toeplitz = own[:, outputs:].T[:, gaps] / len(errors) + 1e-6 * np.eye(lags)
    dependence = rows[:, None] * np.einsum("loi,ilo->oi", cross, np.linalg.solve(toeplitz, cross.transpose(2, 0, 1)))
    return Residuals(auto, cross, 2.576 / np.sqrt(rows.min()), white, chdtrc(lags, dependence))


def failures(residuals: Residuals) -> tuple[Mask, Mask]:
    """Mark the outputs (Dx,) whose errors are not white, and the pairs (Dx, Du) that an input still explains."""
    white, free = residuals.whiteness_p_value, residuals.input_p_value
    return white < _SIGNIFICANT / white.size, free < _SIGNIFICANT / free.size
