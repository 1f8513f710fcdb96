"""A posterior frozen at one moment and solved, with the dynamics that it implies."""

from functools import cached_property

import numpy as np

from infoloop.arrays import Array, Indices, kernel
from infoloop.online.estimation import factor
from infoloop.online.estimation.history import FADINGS, lag_columns
from infoloop.online.estimation.posterior import Posterior
from infoloop.online.snapshot import Stateful

_LONGEST_RESPONSE = 2048
_NOWHERE = np.zeros(0, np.int64)


class ArxSnapshot(Stateful):
    """Theta = mean + noise_root' Z root', with Z standard normal (Student t, strictly).

    The regressor is the state of a linear system: r_{t+1} = Phi r_t + (the next input, in its last places). Phi shifts
    the lags and puts Theta r_t in the place of the newest measurement.
    """

    def __init__(self, posterior: Posterior) -> None:
        size = posterior.size
        self.outputs, self.inputs = posterior.outputs, posterior.inputs
        self.ar_order, self.input_order, self.depth = posterior.ar_order, posterior.input_order, posterior.depth
        self.traced = posterior.traced
        self.freedom, self.output_sizes = posterior.freedom, np.sqrt(posterior.energy[size:] + factor.TINY)
        self.root = factor.invert(posterior.factor, posterior.energy, 0, size)
        self.mean = np.ascontiguousarray((self.root @ posterior.factor[:size, size:]).T)
        self.noise_root = posterior.factor[size:, size:] / np.sqrt(self.freedom)

    @property
    def columns(self) -> Indices:
        """Where the regressor lies in a history."""
        return lag_columns(self.outputs, self.inputs, self.ar_order, self.input_order, self.traced)[: len(self.root)]

    @property
    def layout(self) -> tuple[int, int, int]:
        """The inputs, and how many of the regressor's places hold lags of x, and of u."""
        return self.inputs, self.ar_order * self.outputs, self.input_order * self.inputs

    def draws(self, rng: np.random.Generator, count: int) -> Array:
        """Models from the posterior, (count, outputs, size)."""
        spread = np.sqrt(self.freedom / rng.chisquare(self.freedom, (count, 1, 1)))
        return self.mean + spread * self.noise_root.T @ rng.standard_normal((count, *self.mean.shape)) @ self.root.T

    def follow(self, theta: Array, reading: Array, steps: int, times: Indices = _NOWHERE) -> tuple[Array, Array]:
        """The first two results of the kernel `follow`."""
        return follow(theta, reading, self.layout, steps, times)[:2]

    @property
    def memory(self) -> int:
        """The steps in which all but a tenth of the response to an impulse, on any output, has passed.

        For an unstable model, half the steps in which the response grows a thousandfold.
        """
        return self._memory

    @cached_property
    def _memory(self) -> int:
        # Many outputs are summed into three, which keep their slowest modes.
        sums = np.arange(self.outputs) % 3 == np.arange(min(self.outputs, 3))[:, None]
        reading, steps = sums / self.output_sizes @ self.mean, 32 + 2 * self.input_order
        while True:
            memory, stable = _passing(self.follow(self.mean, reading, steps)[1], 2 * self.input_order + 7)
            if not stable or 2 * memory <= steps or steps == _LONGEST_RESPONSE:
                return memory
            steps = min(3 * steps, _LONGEST_RESPONSE)


@kernel
def _passing(response: Array, early: int) -> tuple[int, bool]:
    """`memory` as far as this response shows it, and whether that stayed within 1,000 times its `early` part."""
    steps, readings, inputs = response.shape
    passed, memory = np.zeros((steps + 1, readings)), 1
    for t in range(steps):
        for i in range(readings):
            passed[t + 1, i] = passed[t, i]
            for j in range(inputs):
                passed[t + 1, i] += abs(response[t, i, j])
            if t > early and not passed[t + 1, i] <= 1e3 * passed[early + 1, i]:
                return 1 + t // 2, False
    for i in range(readings):
        while passed[memory, i] < 0.9 * passed[steps, i]:
            memory += 1
    return memory, True


@kernel
def follow(
    theta: Array, reading: Array, layout: tuple[int, int, int], steps: int, times: Indices
) -> tuple[Array, Array, Array]:
    """How `reading` r evolves under the model `theta`, with no further input.

    Returns reading Phi^t at `times`, (times, readings, size); and at every t below `steps` its response to an input,
    (steps, readings, inputs), and to a change of the newest measurement, (steps, readings, outputs).

    Phi shifts the lags, so they are windows that slide along two tapes, and leave those responses behind them.
    """
    (outputs, size), (inputs, x_size, u_size) = theta.shape, layout
    first_x = size - x_size - u_size
    sampled = np.empty((len(times), len(reading), size))
    response, echo = np.empty((steps, len(reading), inputs)), np.empty((steps, len(reading), outputs))
    for i in range(len(reading)):
        x_tape, u_tape = np.zeros(x_size + (steps + 1) * outputs), np.zeros(u_size + steps * inputs)
        level, taken = reading[i, :first_x].copy(), 0
        for j in range(x_size):
            x_tape[j] = reading[i, first_x + j]
        for j in range(u_size):
            u_tape[steps * inputs + j] = reading[i, first_x + x_size + j]
        for t in range(steps):
            for j in range(inputs):
                response[t, i, j] = u_tape[(steps - t - 1) * inputs + u_size + j]
            if taken < len(times) and times[taken] == t:
                for j in range(first_x):
                    sampled[taken, i, j] = level[j]
                for j in range(x_size):
                    sampled[taken, i, first_x + j] = x_tape[t * outputs + j]
                for j in range(u_size):
                    sampled[taken, i, first_x + x_size + j] = u_tape[(steps - t) * inputs + j]
                taken += 1
            # Each trace fades, and takes in the second lag of its channel.
            for k in range((first_x - 1) // (outputs + inputs)):
                for j in range(outputs + inputs):
                    at = 1 + k * (outputs + inputs) + j
                    if j < outputs:
                        x_tape[(t + 2) * outputs + j] += (1 - FADINGS[k]) * level[at]
                    else:
                        u_tape[(steps - t - 3) * inputs + u_size + j - outputs] += (1 - FADINGS[k]) * level[at]
                    level[at] *= FADINGS[k]
            # Unsigned indices spare the checks for negative ones, so that the loops vectorise.
            x_at, u_at = np.uint64((t + 1) * outputs), np.uint64((steps - t - 1) * inputs)
            x_from, u_from = np.uint64(first_x), np.uint64(first_x + x_size)
            for k in range(outputs):
                newest = echo[t, i, k] = x_tape[t * outputs + k]
                # Denormal numbers are slow, and a decaying response would end in them.
                if abs(newest) < 1e-250:
                    continue
                for j in range(first_x):
                    level[j] += newest * theta[k, j]
                for m in range(np.uint64(x_size)):
                    x_tape[x_at + m] += newest * theta[k, x_from + m]
                for m in range(np.uint64(u_size)):
                    u_tape[u_at + m] += newest * theta[k, u_from + m]
    return sampled, response, echo
