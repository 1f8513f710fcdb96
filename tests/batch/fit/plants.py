"""Plants with known answers, simulated by SciPy."""

import numpy as np
from scipy import signal


def binary(rng, rows, inputs=1, switch=0.3):
    return np.cumprod(np.where(rng.random((rows, inputs)) < switch, -1.0, 1.0), axis=0)


def respond(u, poles=(0.9,), gain=5.0, delay=0):
    """The noise-free response of a plant with these poles and this static gain, one sample behind its input."""
    denominator = np.poly(poles).real
    return signal.lfilter([0] * (delay + 1) + [gain * denominator.sum()], denominator, u, axis=0)


def lag_log(seed=0, rows=600, noise=0.02, **plant):
    rng = np.random.default_rng(seed)
    u = binary(rng, rows)
    return respond(u, **plant) + noise * rng.standard_normal(u.shape), u


def closed_loop(seed, pole, feedback, rows=1500, dither=1.0, noise=0.3, delay=0):
    """`x' = pole x + 0.5 u + noise`, with `u = dither - feedback x`."""
    rng = np.random.default_rng(seed)
    extra = dither * rng.standard_normal((rows, 1))
    drive = signal.lfilter([0] * delay + [0.5], 1, extra, axis=0) + noise * rng.standard_normal((rows, 1))
    x = signal.lfilter([0, 1], np.polyadd([1, -pole] + [0] * delay, [0.5 * feedback]), drive, axis=0)
    return x, extra - feedback * x


def motor_log(seed, constants, polarity=1, rows=1500, noise=(0.01, 0.001)):
    R, L, K, J, D = constants
    A = np.array([[-R / L, -polarity * K / L], [polarity * K / J, -D / J]])
    sampled = signal.cont2discrete((A, np.array([[1 / L], [0]]), np.eye(2), np.zeros((2, 1))), 0.01)
    rng = np.random.default_rng(seed)
    u = 12 * binary(rng, rows, switch=0.03)
    return signal.dlsim(sampled, u)[1] + noise * rng.standard_normal((rows, 2)), u


def codes(result):
    return {warning.code for warning in result.warnings}
