"""Sources that their own past predicts exactly, such as mains hum in sensors with no noise but rounding."""

import numpy as np
from scipy.linalg import null_space

from infoloop.arrays import Array
from infoloop.batch.isa.innovations import Innovations, fit_innovations
from infoloop.notices import DataError

_DITHER = 0.1  # of the waveform's own deviation


def dither(innovations: Innovations, rng: np.random.Generator) -> Array | None:
    """White noise (T, Dx) that gives each exact waveform an innovation, or None if the outputs hold none.

    Such a waveform is missing from the innovations, so it would belong to no group. The noise reaches the sensors just
    as the waveform does, and so leaves the other sources as they are.
    """
    x = innovations.lags.x
    if innovations.faint or innovations.rank == x.shape[1]:
        return None
    no_inputs = x[:, :0]
    outputs = fit_innovations(x, no_inputs, 0, 0)
    if outputs.rank <= innovations.rank:
        return None
    missing = null_space((outputs.whitener @ innovations.colourer).T)
    try:
        # Otherwise these are states of the plant that no noise enters directly.
        exact = fit_innovations(x @ outputs.whitener.T @ missing, no_inputs, None, 0).faint
    except DataError:  # predicted to the last digit
        exact = True
    return _DITHER * rng.standard_normal((len(x), missing.shape[1])) @ (outputs.colourer @ missing).T if exact else None
