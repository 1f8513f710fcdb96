"""Plants with one known element each, written without the product's blocks. Each maps inputs (T,) to outputs (T,)."""

import numpy as np
from scipy.integrate import solve_ivp
from scipy.signal import lfilter


def levels(seed, rows=800, low=-1.0, high=1.0, longest=20):
    rng = np.random.default_rng(seed)
    return np.repeat(rng.uniform(low, high, rows), rng.integers(2, longest, rows))[:rows]


def noisy(x, seed=0, share=0.01):
    return x + share * x.std(axis=0) * np.random.default_rng([seed, 1]).standard_normal(x.shape)


def lag(u, constant=8.0, delay=0):
    pole = np.exp(-1 / constant)
    return lfilter([0] * (delay + 1) + [1 - pole], [1, -pole], u)


def dead_band(u):
    return 3 * lag(u - u.clip(-0.1, 0.3), delay=3)


def saturation(u):
    return lag(u.clip(None, 0.5))


def input_curve(u):
    return 20 + lag(lag((u + 1.5) ** 2), 2)


def sensor_curve(u):
    return np.exp(lag(u))


def backlash(u):
    stem = np.zeros(len(u))
    for t, command in enumerate(u):
        stem[t] = np.clip(stem[t - 1], command - 0.1, command + 0.1)
    return lag(stem)


def state_limit(u):
    level = np.zeros(len(u))
    for t in range(1, len(u)):
        level[t] = min(0.95 * level[t - 1] + 0.05 * u[t - 1], 0.1)
    return level


def friction(u, parts=20):
    """A Coulomb level of 0.2, which takes 0.26 to break."""
    speeds, speed = np.zeros(len(u)), 0.0
    for t, drive in enumerate(u[:-1], 1):
        for _ in range(parts):
            if speed or abs(drive) > 0.26:
                way = np.sign(speed or drive)
                speed = way * max(way * (speed + (5 * (drive - 0.2 * way) - speed) / (10 * parts)), 0)
        speeds[t] = speed
    return speeds


def stage(u):
    speeds = friction(u)
    return np.cumsum(speeds + np.append(0, speeds[:-1])) / 2


def feedback_curve(u):
    """A spring whose force is `x + x^3 / 2`."""

    def rates(t, state):
        x, speed = state
        return [0.3 * speed, 0.3 * (u[min(int(t), len(u) - 1)] - x - x**3 / 2 - 0.3 * speed)]

    return solve_ivp(rates, (0, len(u)), [0, 0], "RK23", np.arange(len(u)), max_step=0.25, rtol=1e-4).y[0]


def inner_curve(u):
    return lfilter([0, 0.1], [1, -1.4, 0.5], np.tanh(2 * lag(u, 5)))
