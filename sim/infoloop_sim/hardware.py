"""Rigs with the imperfections of real hardware. The seed draws each one's constants, and its noise.

Apart from the reactor they are in normalised units: inputs reach 1, and the limits lie 1 from the resting output.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.integrate import solve_ivp

from infoloop_sim import elements
from infoloop_sim.arrays import Array
from infoloop_sim.plant import Actuator, Plant, gaussian, sampled, within

_SUBSTEPS = 8


def dead_band(seed: int = 0) -> Plant:
    """A drive that ignores up to 30% of its command, and not the same share in each direction."""
    rng = np.random.default_rng(seed)
    return _process("dead-band", seed, rng, actuator=elements.dead_band(*rng.uniform(0.02, 0.3, 2)))


def backlash(seed: int = 0) -> Plant:
    """A valve with a loose linkage, and a curved characteristic behind it."""
    rng = np.random.default_rng(seed)
    play, rate = elements.backlash(rng.uniform(0.02, 0.15)), rng.uniform(0.3, 1.5)
    curve = elements.equal_percentage(rate)
    return _process("backlash", seed, rng, actuator=lambda u, last: curve(play(u, np.log1p(rate * last) / rate), last))


def stiction(seed: int = 0) -> Plant:
    """A valve that sticks and slips. It can stay stuck a little open, but not so far that rest is unsafe."""
    rng = np.random.default_rng(seed)
    return _process("stiction", seed, rng, actuator=elements.stiction(rng.uniform(0.01, 0.07)))


def curved(seed: int = 0) -> Plant:
    """A heater whose power goes with the 1.5th to 3rd power of its input."""
    rng = np.random.default_rng(seed)
    plant = _process("curved", seed, rng, actuator=elements.power_law(rng.uniform(1.5, 3)))
    return replace(plant, inputs=[{"name": "u", "min": 0.0, "max": 1.0}], outputs=[{"name": "x", "max": 1.0}])


def heat_cool(seed: int = 0) -> Plant:
    """A gain that is up to four times as large in one direction."""
    rng = np.random.default_rng(seed)
    return _process("heat-cool", seed, rng, actuator=elements.two_gains(*rng.permutation([1, rng.uniform(0.25, 0.7)])))


def saturating(seed: int = 0) -> Plant:
    """A sensor that flattens out, 20 to 100% beyond the limits."""
    rng = np.random.default_rng(seed)
    end = rng.uniform(1.2, 2)
    return _process("saturating", seed, rng, sensor=lambda x: end * np.tanh(x / end))


def encoder(seed: int = 0) -> Plant:
    """A sensor with no noise, and only 15 to 60 counts from rest to a limit."""
    rng = np.random.default_rng(seed)
    return replace(_process("encoder", seed, rng, resolution=1 / rng.uniform(15, 60)), sensor_noise=0.0)


def friction(seed: int = 0) -> Plant:
    """The speed of a drive with Coulomb friction, and a higher level at which it breaks away."""
    rng = np.random.default_rng(seed)
    plant = _drive("friction", seed, rng, gain=rng.uniform(2, 6), readout=[[1, 0]])
    return replace(plant, sensor_noise=_log_uniform(rng, 1e-3, 1e-2))


def stage(seed: int = 0) -> Plant:
    """The position of such a drive, from an encoder that shows nothing while it stands."""
    rng = np.random.default_rng(seed)
    return replace(_drive("stage", seed, rng, gain=rng.uniform(0.04, 0.15), readout=[[0, 1]]), resolution=1e-3)


def spring(seed: int = 0) -> Plant:
    """A lightly damped mass on a spring that is up to 15% softer, or 60% stiffer, at the limits."""
    rng = np.random.default_rng(seed)
    pace, damping, cubic = rng.uniform(0.1, 0.5), rng.uniform(0.02, 0.15), rng.uniform(-0.15, 0.6)

    def dynamics(state: Array, u: Array) -> Array:
        (travel, speed), step = state.tolist(), pace / _SUBSTEPS
        for _ in range(_SUBSTEPS):
            speed += step * (u[0] - travel * max(1 + cubic * travel**2, 0.5) - 2 * damping * speed)
            travel += step * speed
        return np.array([travel, speed])

    A, noise = [[0, pace], [-pace, -2 * damping * pace]], _log_uniform(rng, 1e-3, 1e-2)
    return _normalised("spring", seed, A, [[0], [pace]], [[1, 0]], dynamics=dynamics, sensor_noise=noise)


def tank(seed: int = 0) -> Plant:
    """A level that drains by its square root, behind a pipe. Empty is 1.3 below rest."""
    rng = np.random.default_rng(seed)
    lag, delay = rng.uniform(10, 50), int(rng.integers(8))

    def dynamics(level: Array, u: Array) -> Array:
        return np.maximum(level + 2.6 / lag * (1 + u - np.sqrt(1 + level / 1.3)), -1.3)

    fields = {"dynamics": dynamics, "delay": delay, "sensor_noise": _log_uniform(rng, 1e-3, 1e-2)}
    return _normalised("tank", seed, [[-1 / lag]], [[2.6 / lag]], [[1]], **fields)


def coupled(seed: int = 0) -> Plant:
    """Two coupled lags. One input has a dead band, and the other a curved gain."""
    rng = np.random.default_rng(seed)
    rates, gains = 1 / rng.uniform(5, 30, 2), np.diag(rng.uniform(2, 5, 2)) + rng.uniform(-1, 1, (2, 2))
    band, curve = elements.dead_band(*rng.uniform(0.05, 0.25, 2)), elements.equal_percentage(rng.uniform(0.3, 1.2))

    def actuator(u: Array, last: Array) -> Array:
        return np.where([True, False], band(u, last), curve(u, last))

    fields = {"actuator": actuator, "delay": int(rng.integers(10)), "sensor_noise": _log_uniform(rng, 1e-3, 1e-2)}
    return _normalised("coupled", seed, -np.diag(rates), (rates[:, None] * gains).tolist(), np.eye(2), **fields)


def reactor(seed: int = 0) -> Plant:
    """An exothermic stirred tank at its cool steady state, with the constants of Seborg's textbook example.

    A jacket that stays about 3 K above rest ignites it, and no cooling then holds it under its limit. The states are
    the concentration in mol/l and the temperature in K, less their resting values, and the time is in minutes.
    """
    resting = np.array([0.877253, 324.4754])

    def rates(_: float, state: Array, jacket: float) -> list[float]:
        concentration, temperature = state
        burnt = 7.2e10 * np.exp(-8750 / temperature) * concentration
        return [1 - concentration - burnt, 350 - temperature + (5e4 * burnt + 500 * (jacket - temperature)) / 239]

    def dynamics(state: Array, u: Array) -> Array:
        return solve_ivp(rates, (0, 0.25), resting + state, "LSODA", args=(300 + u[0],), rtol=1e-6).y[:, -1] - resting

    plant = sampled(
        [[-1.14, -0.0102], [29.27, -0.958]],
        [[0], [500 / 239]],
        [[0, 1]],
        sample_time=0.25,
        name="reactor",
        inputs=[within("jacket", 10, 300) | {"rest": 300.0}],
        outputs=[{"name": "temperature", "max": 350.0}],
        process_noise=gaussian([0, 0]),
        sensor_noise=0.05,
        offset=resting[1],
        dynamics=dynamics,
        memory=40,
        seed=seed,
    )
    return replace(plant, sample_time=15.0)


HARDWARE: dict[str, Callable[[int], Plant]] = {
    make.__name__.replace("_", "-"): make
    for make in (
        *(dead_band, backlash, stiction, curved, heat_cool, saturating, encoder),
        *(friction, stage, spring, tank, coupled),
    )
}
"""The rigs on which the limits can hold."""


def _process(name: str, seed: int, rng: np.random.Generator, actuator: Actuator | None = None, **fields: Any) -> Plant:
    """Two lags and a dead time of up to 15 samples. Full input would give 2 to 7 times the limit."""
    slow, fast, gain = _log_uniform(rng, 4, 40), rng.uniform(0.5, 4), rng.uniform(2, 7)
    fields |= {"delay": int(rng.integers(16)), "sensor_noise": _log_uniform(rng, 1e-3, 1e-2), "actuator": actuator}
    return _normalised(name, seed, [[-1 / slow, 0], [1 / fast, -1 / fast]], [[gain / slow], [0]], [[0, 1]], **fields)


def _drive(name: str, seed: int, rng: np.random.Generator, gain: float, readout: list[list[int]]) -> Plant:
    """The states are speed and position. Friction takes up to 20% of the input, and up to half more from standstill."""
    lag, coulomb, breakaway = rng.uniform(4, 25), rng.uniform(0.03, 0.2), rng.uniform(1, 1.5)

    def dynamics(state: Array, u: Array) -> Array:
        (speed, position), (force,) = state.tolist(), u.tolist()
        for _ in range(_SUBSTEPS if speed or abs(force) > breakaway * coulomb else 0):
            way = 1 if (speed or force) > 0 else -1
            speed += (gain * (force - way * coulomb) - speed) / lag / _SUBSTEPS
            speed = speed if speed * way > 0 else 0.0
            position += speed / _SUBSTEPS
        return np.array([speed, position])

    return _normalised(name, seed, [[-1 / lag, 0], [1, 0]], [[gain / lag], [0]], readout, dynamics=dynamics)


def _normalised(name: str, seed: int, A: Any, B: Any, C: Any, **fields: Any) -> Plant:
    def channels(letter: str, count: int) -> list[dict[str, Any]]:
        return [within(letter + (f"{i + 1}" if count > 1 else ""), 1) for i in range(count)]

    fields |= {"inputs": channels("u", len(B[0])), "outputs": channels("x", len(C))}
    return sampled(A, B, C, sample_time=1.0, name=name, process_noise=gaussian(np.zeros(len(A))), seed=seed, **fields)


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))
