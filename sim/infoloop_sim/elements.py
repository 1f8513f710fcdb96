"""The imperfections of real actuators. Each takes inputs as their distance from rest, a value for each channel."""

import numpy as np
from numpy.typing import ArrayLike

from infoloop_sim.plant import Actuator


def dead_band(below: ArrayLike, above: ArrayLike) -> Actuator:
    """Nothing passes between -`below` and `above`."""
    return lambda u, _: u - np.clip(u, np.negative(below), above)


def backlash(slack: ArrayLike) -> Actuator:
    """The play operator: the result moves only when the input pushes it, from `slack` / 2 away."""
    half = np.divide(slack, 2)
    return lambda u, last: np.clip(last, u - half, u + half)


def stiction(band: ArrayLike) -> Actuator:
    """Stays put until the input is `band` away, and then slips all the way to it."""
    return lambda u, last: np.where(np.abs(u - last) > band, u, last)


def equal_percentage(rate: float) -> Actuator:
    """A gain of 1 at rest, which grows by the factor exp(`rate`) for each unit of input."""
    return lambda u, _: np.expm1(rate * u) / rate


def power_law(exponent: float) -> Actuator:
    """Such as heat from a voltage, or flow from a pump's speed."""
    return lambda u, _: np.sign(u) * np.abs(u) ** exponent


def two_gains(below: float, above: float) -> Actuator:
    """One gain for each direction, as with a heater and a cooler on one signal."""
    return lambda u, _: u * np.where(u < 0, below, above)
