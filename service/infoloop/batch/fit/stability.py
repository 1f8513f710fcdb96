"""Whether a plant settles, integrates or runs away."""

from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from infoloop.batch.fit.result import Stability
from infoloop.systems.state_space import StateSpace

# Dickey and Fuller's 1% point: nearer to 1 than this many standard errors, a pole cannot be told from an integrator.
_UNIT_ROOT = 3.43


def slow_radius(rows: int, time_constants: int = 20) -> float:
    """The modulus beyond which a record holds fewer than so many of a pole's time constants."""
    return 1 - time_constants / rows


def persistence(plant: StateSpace, rows: int) -> float:
    """How much of its response to a pulse a plant keeps after an eighth of the record: 1 for an integrator.

    A drifting disturbance gives a model a pole at 1 as well, but one that the inputs do not reach.
    """
    if plant.spectral_radius() < slow_radius(rows):
        return 0.0
    size = np.linalg.norm(plant.markov(min(max(rows // 8, 8), 20_000)), axis=(1, 2))
    quarter = len(size) // 4
    return float(np.nan_to_num(size[-quarter:].max() / (size[:quarter].max() + 1e-100), nan=np.inf))


def classify(plant: StateSpace, deviation: float, rows: int) -> Stability:
    """Judge the slowest pole, whose modulus has the standard error `deviation`."""
    real, imaginary = plant.poles()[0]
    growth, margin = np.hypot(real, imaginary) - 1, _UNIT_ROOT * max(deviation, 1e-7)
    if growth > max(margin, 1 / rows):
        return "unstable"
    rings = abs(np.arctan2(imaginary, real)) * rows > 40
    return "stable" if rings or growth < -margin else "integrating"


def stabilised(system: StateSpace) -> StateSpace:
    """The model with each pole outside the unit circle reflected into it."""
    if system.spectral_radius() < 1:
        return system
    form, _, real, imaginary, basis, _, _ = lapack.dgees(lambda *pole: 0, system.A)
    moduli, paired = np.hypot(real, imaginary), form.diagonal(-1) != 0
    blocks = np.diag(paired, 1) | np.diag(paired, -1) | np.eye(len(form), dtype=bool)
    shrink = np.where(moduli < 1, 1.0, (1 - 1e-7) / np.maximum(moduli, 1) ** 2)
    return replace(system, A=basis @ np.where(blocks, shrink * form, form) @ basis.T)
