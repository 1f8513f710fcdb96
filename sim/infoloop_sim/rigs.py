"""Plants with physical meaning, and random ones for trials in bulk. Each has the limits that its owner would state."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag, solve_discrete_lyapunov

from infoloop_sim.arrays import Array
from infoloop_sim.hardware import HARDWARE, reactor
from infoloop_sim.plant import Channel, Plant, arx_impulse_response, delayed, gaussian, sampled, within


def dc_motor(
    seed: int = 0,
    *,
    resistance: float = 1.0,
    inductance: float = 0.5,
    torque_constant: float = 0.01,
    inertia: float = 0.01,
    damping: float = 0.1,
    process_noise: float = 1e-3,
    sensor_noise: float = 1e-3,
) -> Plant:
    """L i' = v - R i - K w and J w' = K i - D w, in SI units. The default constants are those of the slides."""
    electrical = np.array([-resistance, -torque_constant]) / inductance
    mechanical = np.array([torque_constant, -damping]) / inertia
    return sampled(
        [electrical, mechanical],
        [[1 / inductance], [0]],
        np.eye(2),
        sample_time=0.01,
        name="motor",
        inputs=[within("voltage", 12)],
        outputs=[within("current", 3), {"name": "speed"}],
        process_noise=gaussian([process_noise] * 2),
        sensor_noise=sensor_noise,
        memory=300,
        seed=seed,
    )


def lab_motor(seed: int = 0) -> Plant:
    """A DC motor whose current and speed show all five of its constants."""
    return dc_motor(seed, torque_constant=0.2, damping=0.02)


def resonant(seed: int = 0) -> Plant:
    """A shaker table with lightly damped modes at 4 and 15 Hz."""
    modes = [2 * np.pi * hertz * np.array([[0, 1], [-1, -2 * ratio]]) for hertz, ratio in [(4, 0.05), (15, 0.03)]]
    return sampled(
        block_diag(*modes),
        [[0], [5], [0], [8]],
        [[1, 0, 1, 0]],
        sample_time=0.01,
        name="resonant",
        inputs=[within("drive", 5)],
        outputs=[within("displacement", 4)],
        process_noise=gaussian([0, 2e-3, 0, 2e-3]),
        sensor_noise=0.01,
        memory=300,
        seed=seed,
    )


def thermal(seed: int = 0) -> Plant:
    """A heated block (300 s) behind a slow probe (40 s) in a room at 21 C. Full power would take it to 101 C."""
    return sampled(
        [[-1 / 300, 0], [1 / 40, -1 / 40]],
        [[0.8 / 300], [0]],
        [[0, 1]],
        sample_time=5.0,
        name="thermal",
        inputs=[{"name": "power", "min": 0.0, "max": 100.0}],
        outputs=[{"name": "temperature", "max": 60.0}],
        process_noise=gaussian([0.01, 0]),
        sensor_noise=0.05,
        offset=21.0,
        memory=300,
        seed=seed,
    )


def cart(seed: int = 0) -> Plant:
    """A 2 kg cart with viscous friction on a 1 m track. Its position integrates, so it does not come back by itself."""
    return sampled(
        [[0, 1], [0, -2]],
        [[0], [0.5]],
        [[1, 0]],
        sample_time=0.05,
        name="cart",
        inputs=[within("force", 5) | {"max_change": 2.5}],
        outputs=[within("position", 0.5)],
        process_noise=gaussian([0, 2e-4]),
        sensor_noise=2e-4,
        memory=60,
        seed=seed,
    )


def dead_time(seed: int = 0) -> Plant:
    """A mixing tank (10 s) whose valve acts through 12 s of pipe."""
    return sampled(
        [[-0.1]],
        [[0.02]],
        [[1]],
        sample_time=1.0,
        delay=12,
        name="dead-time",
        inputs=[{"name": "valve", "min": 0.0, "max": 100.0, "rest": 50.0}],
        outputs=[{"name": "concentration", "min": 16.0, "max": 24.0}],
        process_noise=gaussian([5e-3]),
        sensor_noise=0.02,
        offset=20.0,
        seed=seed,
    )


def nonlinear(seed: int = 0) -> Plant:
    """A damped flap whose sensor saturates softly: it reads 5% low at the limit."""
    return sampled(
        [[0.0, 6.0], [-6.0, -4.8]],
        [[0], [18]],
        [[1, 0]],
        sample_time=0.05,
        name="nonlinear",
        inputs=[within("torque", 10)],
        outputs=[within("angle", 15)],
        process_noise=gaussian([0, 0.02]),
        sensor_noise=0.05,
        sensor=lambda angle: 40 * np.tanh(angle / 40),
        memory=60,
        seed=seed,
    )


def random_plant(seed: int = 0, *, inputs: int = 1, outputs: int = 1, max_delay: int = 15) -> Plant:
    """A stable plant of one to three modes, each a lag or a resonance with a time constant of 2 to 60 samples.

    Its zeros are random, so many respond the wrong way at first. Half have dead time, of up to `max_delay` samples.
    Each output has its own unit and offset, and a limit at 15 to 60% of the most that the inputs could cause. Sensor
    and process noise are each 0.3 to 3% of that limit.
    """
    rng = np.random.default_rng(seed)

    def log_uniform(low: float, high: float, size: int = 1) -> Array:
        return np.exp(rng.uniform(np.log(low), np.log(high), size))

    def mode(radius: float) -> Array:
        if rng.random() < 0.5:
            return np.array([[radius]])
        (angle,) = log_uniform(0.05, 2)
        return radius * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])

    time_constants = log_uniform(2, 60, int(rng.integers(1, 4)))
    A = block_diag(*map(mode, np.exp(-1 / time_constants)))
    delay = int(rng.integers(max_delay + 1)) if rng.random() < 0.5 else 0
    B = delayed(rng.standard_normal((len(A), inputs)), delay)
    C = log_uniform(1e-2, 1e2, outputs)[:, None] * rng.standard_normal((outputs, len(A)))
    memory = delay + int(5 * time_constants.max())

    reach = np.abs(C @ arx_impulse_response([A], B, memory)).sum(axis=(0, 2))
    limit = rng.uniform(0.15, 0.6, outputs) * reach
    offset = 3 * limit * rng.standard_normal(outputs)
    spread_of_unit_noise = np.sqrt(np.diag(C @ solve_discrete_lyapunov(A, np.eye(len(A))) @ C.T))
    return Plant(
        name=f"random {seed}",
        inputs=[within(f"u{i + 1}", 1) for i in range(inputs)],
        outputs=[within(f"x{i + 1}", limit[i], offset[i]) for i in range(outputs)],
        F=A[None],
        B=B,
        C=C,
        process_noise=gaussian(np.full(len(A), log_uniform(3e-3, 3e-2) * np.min(limit / spread_of_unit_noise))),
        sensor_noise=log_uniform(3e-3, 3e-2, outputs) * limit,
        offset=offset,
        memory=memory,
        seed=seed,
    )


def random_plant_for(spec: Mapping[str, Any], seed: int = 0) -> Plant:
    """A random plant in the units of a session: it rests inside that session's output limits, and can reach them."""
    inputs, outputs = (
        [{key: value for key, value in channel.items() if value is not None} for channel in spec[side]]
        for side in ("inputs", "outputs")
    )

    def rest_and_room(channel: Channel) -> tuple[float, float]:
        if "min" in channel and "max" in channel:
            return (channel["min"] + channel["max"]) / 2, (channel["max"] - channel["min"]) / 2
        limit: float = channel["min"] if "min" in channel else channel.get("max", 1.0)
        room = abs(limit) or 1.0
        return limit + (room if "min" in channel else -room), room

    plant = random_plant(seed, inputs=len(inputs), outputs=len(outputs), max_delay=min(15, spec["model"]["max_delay"]))
    offset, room = np.transpose([rest_and_room(channel) for channel in outputs])
    unit = room / [rest_and_room(channel)[1] for channel in plant.outputs]
    return replace(
        plant,
        inputs=inputs,
        outputs=outputs,
        B=plant.B / [(channel["max"] - channel["min"]) / 2 for channel in inputs],
        C=unit[:, None] * plant.C,
        sensor_noise=unit * np.asarray(plant.sensor_noise),
        offset=offset,
        sample_time=spec["sample_time"],
    )


RIGS: dict[str, Callable[[int], Plant]] = {
    "motor": lab_motor,
    "resonant": resonant,
    "thermal": thermal,
    "cart": cart,
    "dead-time": dead_time,
    "nonlinear": nonlinear,
    "random": random_plant,
    "reactor": reactor,
    **HARDWARE,
}
"""Each takes a seed."""
