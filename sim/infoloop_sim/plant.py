"""The simulated plant: hidden dynamics between an actuator and noisy sensors."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import expm

from infoloop_sim.arrays import Array

Sampler = Callable[[np.random.Generator, int], Array]
"""Draws that many independent rows."""
Channel = dict[str, Any]
"""An input or an output, as in the body of `POST /v1/sessions`."""
Actuator = Callable[[Array, Array], Array]
"""Takes the input's distance from rest, and its own last result. Returns what reaches the plant."""


def gaussian(deviations: ArrayLike) -> Sampler:
    """Independent Gaussian columns with these standard deviations."""
    scale = np.atleast_1d(np.asarray(deviations, dtype=float))
    return lambda rng, count: scale * rng.standard_normal((count, len(scale)))


def arx_impulse_response(F: ArrayLike, B: ArrayLike, steps: int) -> Array:
    """h_k = B_k + sum_i F_i h_{k-1-i}, of shape (steps, Dx, Du), for F (I, Dx, Dx) and B (J, Dx, Du)."""
    direct = np.asarray(B, dtype=float)[:steps]
    _, outputs, inputs = direct.shape
    feedback = np.reshape(F, (-1, outputs, outputs))
    order = len(feedback)
    response = np.zeros((order + steps, outputs, inputs))
    response[order : order + len(direct)] = direct
    if order:
        oldest_first = np.hstack(list(feedback[::-1]))
        for k in range(steps):
            response[order + k] += oldest_first @ response[k : order + k].reshape(-1, inputs)
    return response[order:]


@dataclass(eq=False, kw_only=True)
class Plant:
    """A plant that starts at rest and advances one sample for each `apply`.

        s_{t+1} = sum_i F_i s_{t-i} + sum_j B_j actuator(u_{t+1-j} - rest) + e_{t+1}
        x_t     = sensor(C s_t) + offset + v_t

    One F is a state-space model, and leading zeros in B are dead time. `dataclasses.replace` gives a changed copy,
    again at rest.
    """

    name: str
    inputs: Sequence[Channel]
    outputs: Sequence[Channel]
    F: Array
    """(I, Ds, Ds)"""
    B: Array
    """(J, Ds, Du)"""
    C: Array
    """(Dx, Ds)"""
    process_noise: Sampler
    """Draws e."""
    sensor_noise: ArrayLike = 0.0
    """The standard deviation of v, for all outputs or for each."""
    offset: ArrayLike = 0.0
    sensor: Callable[[Array], Array] | None = None
    """A static distortion with slope 1 at 0."""
    resolution: float = 0.0
    """The sensors' step, to which x is rounded."""
    actuator: Actuator | None = None
    dynamics: Callable[[Array, Array], Array] | None = None
    """The next state, from the state and the input. It takes the place of F and B, which then only serve the scores."""
    sample_time: float | None = None
    memory: int = 100
    """The steps of the impulse response that a score compares."""
    seed: int = 0
    """Of the noise alone."""
    rest: Array = field(init=False)

    def __post_init__(self) -> None:
        self.rest = np.array([channel.get("rest", 0.0) for channel in self.inputs], dtype=float)
        self._feedback, self._gain = np.hstack(list(self.F)), np.hstack(list(self.B))
        self._states, self._past_inputs = np.zeros(self._feedback.shape[1]), np.zeros(self._gain.shape[1])
        self._noise = self._draw_noise()
        self._measure(np.zeros(self.C.shape[1]), next(self._noise)[1])

    def read(self) -> list[float]:
        """The present measurement; the same until the next `apply`."""
        return self._x.tolist()

    def apply(self, u: ArrayLike) -> None:
        """Hold `u` for one sample."""
        drive, error = next(self._noise)
        moved = np.asarray(u) - self.rest
        _push(self._past_inputs, self.actuator(moved, self._past_inputs[: len(moved)]) if self.actuator else moved)
        if self.dynamics:
            state = self.dynamics(self._states, self._past_inputs[-len(moved) :]) + drive
        else:
            state = self._feedback @ self._states + self._gain @ self._past_inputs + drive
        _push(self._states, state)
        self._measure(state, error)

    def play(self, u: ArrayLike) -> Array:
        """Apply each row of `u` in turn. Row t of the result is the measurement just before row t acts."""
        rows = np.asarray(u, dtype=float)
        x = np.empty((len(rows), len(self.outputs)))
        for t, row in enumerate(rows):
            x[t] = self._x
            self.apply(row)
        return x

    def impulse_response(self, steps: int | None = None) -> Array:
        """The true small-signal response, (steps, Dx, Du). Row k is the effect of u_{t+1} on x_{t+1+k}."""
        return self.C @ arx_impulse_response(self.F, self.B, steps or self.memory)

    def arx(self) -> tuple[Array, Array] | None:
        """The true F and B in measured coordinates (C F C^-1, C B); None where the outputs hide part of the state."""
        if self.C.shape[0] != self.C.shape[1]:
            return None
        return self.C @ self.F @ np.linalg.inv(self.C), self.C @ self.B

    @property
    def limited(self) -> bool:
        """Whether any output has a limit."""
        return any("min" in channel or "max" in channel for channel in self.outputs)

    def violations(self, x: ArrayLike) -> int:
        """How many rows of `x` lie outside an output limit."""
        low = [channel.get("min", -np.inf) for channel in self.outputs]
        high = [channel.get("max", np.inf) for channel in self.outputs]
        return int(np.count_nonzero((np.less(x, low) | np.greater(x, high)).any(axis=-1)))

    def room_used(self, x: ArrayLike) -> float:
        """The farthest excursion in `x`, as a share of the way from rest to a limit. Above 1 is a crossing."""
        limits = [[channel.get("min", -np.inf), channel.get("max", np.inf)] for channel in self.outputs]
        return float((np.subtract(x, self.offset)[:, None] / (np.transpose(limits) - np.asarray(self.offset))).max())

    def spec(self, *, limits: bool = True, **fields: Any) -> dict[str, Any]:
        """The body of `POST /v1/sessions`, with any further `fields`. `limits=False` drops the output limits."""
        outputs = [dict(channel) if limits else {"name": channel["name"]} for channel in self.outputs]
        inputs = [dict(channel) for channel in self.inputs]
        return {"name": self.name, "sample_time": self.sample_time, "inputs": inputs, "outputs": outputs} | fields

    def _measure(self, state: Array, error: Array) -> None:
        clean = self.C @ state
        self._x = (self.sensor(clean) if self.sensor else clean) + error
        if self.resolution:
            self._x = self.resolution * np.round(self._x / self.resolution)

    def _draw_noise(self, block: int = 1024) -> Iterator[tuple[Array, Array]]:
        """Pairs of e and offset + v, for ever. Drawing in blocks keeps a step to a few microseconds."""
        rng = np.random.default_rng([self.seed, 1])
        while True:
            errors = np.asarray(self.sensor_noise) * rng.standard_normal((block, len(self.outputs)))
            yield from zip(self.process_noise(rng, block), errors + np.asarray(self.offset), strict=True)


def within(name: str, reach: float, centre: float = 0.0) -> Channel:
    """A channel that is bounded `reach` either side of `centre`."""
    return {"name": name, "min": float(centre - reach), "max": float(centre + reach)}


def delayed(B: Array, delay: int) -> Array:
    """A plant's B for a matrix that acts `delay` samples late."""
    return np.concatenate([np.zeros((delay, *B.shape)), B[None]])


def sampled(
    A: ArrayLike, B: Sequence[Sequence[float]], C: ArrayLike, *, sample_time: float, delay: int = 0, **fields: Any
) -> Plant:
    """The plant s' = A s + B u under a zero-order hold."""
    top = np.hstack([np.asarray(A), B])
    states, size = top.shape
    held = expm(sample_time * np.vstack([top, np.zeros((size - states, size))]))[:states]
    F, gain = held[None, :, :states], delayed(held[:, states:], delay)
    return Plant(F=F, B=gain, C=np.asarray(C, dtype=float), sample_time=sample_time, **fields)


def _push(history: Array, newest: Array) -> None:
    history[len(newest) :] = history[: -len(newest)]
    history[: len(newest)] = newest
