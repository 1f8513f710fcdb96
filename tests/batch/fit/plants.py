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


def lag(u, constant, delay=0):
    """A lag of gain 1 under a zero-order hold."""
    return respond(u, (np.exp(-1 / constant),), 1.0, delay)


def step_test(rng):
    """One step of a plant of gain 0.6, logged for 3 to 6 time constants. Returns x, u and the mean residence time."""
    slow, fast, delay = rng.uniform(20, 70), rng.uniform(1, 8), int(rng.integers(12))
    u = np.where(np.arange(int(slow * rng.uniform(3, 6)) + 40) < rng.integers(5, 20), 40.0, 55.0)
    noise = 0.3 * lag(rng.standard_normal(len(u)), 8) + 0.05 * rng.standard_normal(len(u))
    return np.round(25 + 0.6 * lag(lag(u - 40, slow, delay), fast) + noise, 1), u, slow + fast + delay + 0.5


def pi_loop(rng, rows, set_point, delay=0, load=0.0):
    """A lag of gain 1.5 under PI control, whose set point steps at row 50, with a load that wanders."""
    x, u, state, integral = np.zeros(rows), np.zeros(rows + delay), 0.0, 0.0
    for t, disturbance in enumerate(np.cumsum(load * rng.standard_normal(rows)) + 0.05 * rng.standard_normal(rows)):
        x[t] = state + disturbance
        error = set_point * (t >= 50) - x[t]
        integral += error / 25
        u[t + delay] = 0.6 * (error + integral)
        state += (1.5 * u[t] - state) / 12
    return x, u[delay:]
