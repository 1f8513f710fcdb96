"""Systems that only their outputs reveal, and recordings of them in several environments."""

from collections.abc import Sequence
from dataclasses import dataclass

import numba
import numpy as np
from numpy.typing import ArrayLike

from infoloop_sim import rigs
from infoloop_sim.arrays import Array

ROWS = 12_000


@dataclass(frozen=True)
class System:
    """`s' = A s + B u + w` and `x = C s + v`, where each entry of v and of w has the variance given."""

    A: Array
    B: Array
    C: Array
    sensor_variance: float = 0.0
    process_variance: float = 0.0

    @property
    def n_inputs(self) -> int:
        return self.B.shape[1]

    def markov(self, count: int) -> Array:
        """CB, CAB, ..., as (count, outputs, inputs)."""
        return np.array([self.C @ np.linalg.matrix_power(self.A, lag) @ self.B for lag in range(count)])

    def record(
        self,
        rng: np.random.Generator,
        variances: ArrayLike | None = None,
        means: ArrayLike | None = None,
        rows: int | Sequence[int] = ROWS,
    ) -> "Recording":
        """Run each environment from rest. By default they are the slides' random ones: d + 1, and at least 3."""
        shape = (max(self.n_inputs + 1, 3), self.n_inputs)
        variances = np.abs(rng.standard_normal(shape)) / 2 if variances is None else np.asarray(variances, float)
        means = rng.standard_normal(variances.shape) if means is None else np.zeros_like(variances) + np.array(means)
        controls, outputs = [], []
        for mean, variance, length in zip(means, variances, np.broadcast_to(rows, len(means)), strict=True):
            u = rng.normal(mean, np.sqrt(variance), (length - 1, self.n_inputs))
            disturbances = rng.normal(0, np.sqrt(self.process_variance), (length - 1, len(self.A)))
            x = _states(self.A, u @ self.B.T + disturbances) @ self.C.T
            controls.append(u)
            outputs.append(rng.normal(x, np.sqrt(self.sensor_variance)))
        return Recording(self, means, variances, controls, outputs)


@dataclass(frozen=True)
class Recording:
    """For each environment, the outputs and the controls, whose row t acts between rows t and t + 1."""

    system: System
    means: Array
    variances: Array
    controls: list[Array]
    outputs: list[Array]

    def best_controls(self) -> list[Array]:
        """What Wiener's smoother recovers, told the system, the means and the variances. No estimate does better.

        It treats each record as periodic, which costs a little at the two ends.
        """
        system = self.system
        if not (system.sensor_variance or system.process_variance):
            return self.controls
        smoothed = []
        for mean, variance, x in zip(self.means, self.variances, self.outputs, strict=True):
            left = x - _states(system.A, np.tile(system.B @ mean, (len(x) - 1, 1))) @ system.C.T
            points = np.exp(2j * np.pi * np.fft.rfftfreq(len(x)))[:, None, None]
            response = system.C @ np.linalg.inv(points * np.eye(len(system.A)) - system.A)
            forcing = system.B * variance @ system.B.T + system.process_variance * np.eye(len(system.A))
            spectrum = response @ forcing @ response.conj().mT + system.sensor_variance * np.eye(len(system.C))
            pull = (response @ system.B).conj().mT @ np.linalg.solve(spectrum, np.fft.rfft(left, axis=0)[:, :, None])
            smoothed.append(mean + variance * np.fft.irfft(pull[:, :, 0], len(x), axis=0)[:-1])
        return smoothed


def random_system(
    rng: np.random.Generator,
    n_inputs: int,
    *,
    order: int | None = None,
    n_outputs: int | None = None,
    sensor_variance: float = 0.0,
    process_variance: float = 0.0,
) -> System:
    """The slides' recipe: Gaussian A, B and C, with A scaled to a spectral radius of 0.9. It is square by default."""
    n_outputs = n_outputs or n_inputs
    order = order or n_outputs
    A, B, C = (rng.standard_normal(shape) for shape in ((order, order), (order, n_inputs), (n_outputs, order)))
    return System(0.9 * A / np.abs(np.linalg.eigvals(A)).max(), B, C, sensor_variance, process_variance)


def dc_motor(sensor_variance: float = 0.0, process_variance: float = 0.0) -> System:
    """The slides' motor: a hidden voltage, and the current and the speed measured every 0.01 s."""
    motor = rigs.dc_motor()
    return System(motor.F[0], motor.B[0], motor.C, sensor_variance, process_variance)


@numba.njit(cache=True)  # type: ignore[untyped-decorator]
def _states(A: Array, forcing: Array) -> Array:
    states = np.zeros((len(forcing) + 1, len(A)))
    for t in range(len(forcing)):
        for i in range(len(A)):
            states[t + 1, i] = forcing[t, i]
            for j in range(len(A)):
                states[t + 1, i] += A[i, j] * states[t, j]
    return states
