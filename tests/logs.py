"""Small logs with known answers, for the tests of jobs and commands."""

import numpy as np
from scipy.signal import lfilter

GAIN = 5.0
MIXING = np.array([[1.0, 0.5, 0.2], [-0.3, 1.0, 0.4], [0.6, -0.2, 1.0]])


def heater(rows=400, seed=0):
    """Outputs and inputs (rows, 1) of a first-order plant with the gain GAIN, about an offset of 20."""
    rng = np.random.default_rng(seed)
    u = np.repeat(rng.choice([-1.0, 1.0], rows), 3)[:rows, None]
    return 20 + lfilter([0, 0.1 * GAIN], [1, -0.9], u, axis=0) + 0.01 * rng.standard_normal(u.shape), u


def mixture(rows=2000, seed=0):
    """Three sensors that see a ring and a uniform source through MIXING, and those sources."""
    rng = np.random.default_rng(seed)
    angle = rng.uniform(0, 2 * np.pi, rows)
    ring = np.c_[np.cos(angle), np.sin(angle)] + 0.05 * rng.standard_normal((rows, 2))
    sources = np.c_[ring, rng.uniform(-1, 1, rows)]
    return sources @ MIXING.T, sources


def environments(rows=1500, seed=0):
    """Outputs and hidden controls of a plant with two of each, in three environments."""
    rng = np.random.default_rng(seed)
    controls = [np.sqrt(variance) * rng.standard_normal((rows, 2)) for variance in ([1, 1], [9, 1], [1, 9])]
    return [lfilter([0, 1], [1, -0.6], u, axis=0) @ MIXING[:2, :2].T for u in controls], controls


def write_csv(path, **columns):
    np.savetxt(path, np.column_stack(list(columns.values())), delimiter=",", header=",".join(columns), comments="")
    return path


def gain(model):
    A, B, C, D = (np.array(model[key] if isinstance(model, dict) else getattr(model, key)) for key in "ABCD")
    return (C @ np.linalg.solve(np.eye(len(A)) - A, B) + D).item()


def best_correlation(truth, estimate):
    """The worst, over the true columns, of the best correlation with an estimated one."""
    return np.abs(np.corrcoef(truth.T, estimate.T)[: truth.shape[1], truth.shape[1] :]).max(axis=1).min()
