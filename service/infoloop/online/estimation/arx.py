"""An ARX posterior frozen at one moment and solved. It is the `Model` that design and safety see."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from infoloop.arrays import Array, Indices, kernel
from infoloop.online.estimation import factor
from infoloop.online.estimation.history import FADINGS, RECENT_ROWS, History, lag_columns
from infoloop.online.estimation.model import Nonlinearity
from infoloop.online.estimation.nonlinearity import omitted_terms
from infoloop.online.snapshot import Stateful

_LONGEST_RESPONSE = 2048
_NOWHERE = np.zeros(0, np.int64)


class ArxSnapshot(Stateful):
    """Theta = mean + noise_root' Z root', with Z standard normal (Student t, strictly).

    The regressor is the state of a linear system: r_{t+1} = Phi r_t + (the next input, in its last places). Phi shifts
    the lags and puts Theta r_t in the place of the newest measurement.
    """

    def __init__(self, structure: tuple[int, int, int, int, bool], U: Array, energy: Array, freedom: float) -> None:
        """`structure` holds the arguments of `lag_columns`, and the rest is as in `factor`."""
        self.outputs, self.inputs, self.ar_order, self.input_order, self.filtered = structure
        size, self.depth = len(U) - self.outputs, max(self.ar_order, self.input_order)
        self.freedom, self.output_sizes = freedom, np.sqrt(energy[size:] + factor.TINY)
        self.root = factor.invert(U, energy, 0, size)
        self.mean = np.ascontiguousarray((self.root @ U[:size, size:]).T)
        self.noise_root = U[size:, size:] / np.sqrt(freedom)

    def state(self, history: History) -> Array:
        return history.regressor(self._columns_with_target[: len(self.root)])

    @cached_property
    def _columns_with_target(self) -> Indices:
        return lag_columns(self.outputs, self.inputs, self.ar_order, self.input_order, self.filtered)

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

    def propagate(self, reading: Array, steps: int, times: Indices) -> tuple[Array, Array]:
        return self.follow(self.mean, reading, steps, times)

    def predictors(
        self, outputs: Indices, times: Indices, draws: int, rng: np.random.Generator
    ) -> Iterator[tuple[Array, Array]]:
        """A draw's change is a difference over a tenth of its way, or an unstable one would swamp the rest."""
        free, response = self.propagate(self.mean[outputs], times[-1] + 1, times)
        yield free, response
        for theta in self.mean + (self.draws(rng, draws) - self.mean) / 10:
            drawn = self.follow(theta, theta[outputs], times[-1] + 1, times)
            yield 10 * (drawn[0] - free), 10 * (drawn[1] - response)

    def impulse_response(self, steps: int) -> Array:
        return self.follow(self.mean, self.mean, steps)[1]

    def noise_response(self, outputs: Indices, steps: int) -> Array:
        later = follow(self.mean, self.mean[outputs], self.layout, steps - 1, _NOWHERE)[2]
        return np.concatenate([np.eye(self.outputs)[None, outputs], later])

    def response_sensitivity(self, output_weights: Array, frequencies: Array) -> Array:
        """The regressor's frequency response to the inputs, times the size of the outputs' response to the noise."""
        outputs, inputs, count = self.outputs, self.inputs, len(frequencies)
        first_input = 1 + self.ar_order * outputs
        delays = np.vander(np.exp(-1j * frequencies), self.depth + 1, increasing=True)
        x_delays, u_delays = delays[:, 1 : self.ar_order + 1], delays[:, self.input_order - 1 :: -1]
        F = x_delays @ self.mean[:, 1:first_input].reshape(outputs, self.ar_order, outputs)
        B = u_delays @ self.mean[:, first_input:].reshape(outputs, self.input_order, inputs)
        closed = np.eye(outputs) - F.swapaxes(0, 1)
        loop = np.linalg.inv(closed) if outputs > 1 else 1 / closed
        noise = np.linalg.norm(output_weights[:, None] * loop @ self.noise_root.T, axis=(1, 2), keepdims=True)
        response = noise * (loop @ B.swapaxes(0, 1)).swapaxes(1, 2)
        x_rows = x_delays[:, None, :, None] * response[:, :, None]
        u_rows = u_delays[:, None, :, None] * (noise * np.eye(inputs))[:, :, None]
        rows = np.hstack(
            [np.zeros((count * inputs, 1)), *(part.reshape(count * inputs, -1) for part in (x_rows, u_rows))]
        )
        return np.concatenate([rows.real, rows.imag])

    def nonlinearity(self, history: History) -> Nonlinearity:
        rows, size, outputs = history.complete(RECENT_ROWS, self.depth), len(self.root), self.outputs
        if len(rows) < 1.5 * size + 4 * self.inputs or not self.ar_order:
            return Nonlinearity(np.zeros(outputs), np.zeros(outputs), np.full(outputs, np.inf))
        regressors, targets = np.hsplit(history.table(rows, self._columns_with_target), [size])
        _, x_size, u_size = self.layout
        first_x, lags = size - u_size - x_size, (-1, self.input_order, self.inputs)
        u, B = regressors[:, -u_size:].reshape(lags), self.mean[:, -u_size:].reshape(lags)
        scores, c, theta = omitted_terms(regressors, targets, u, B, regressors[:, first_x : first_x + outputs])
        feedback = theta[:, first_x:-u_size].reshape(outputs, -1, outputs).sum(axis=1)
        feedback += theta[:, 1:first_x].reshape(outputs, -1, outputs + self.inputs)[:, :, :outputs].sum(axis=1)
        gain = np.linalg.pinv(np.eye(outputs) - feedback).diagonal()
        # Where the model is unstable already, the plant would run away at once.
        runaway = np.sign(c) * np.maximum(1 / (2 * np.abs(c) * gain + factor.TINY), 0)
        return Nonlinearity(np.abs(scores[:, :-1]).max(axis=1), scores[:, -1], runaway)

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
            # Each filtered regressor fades, and takes in the second lag of its channel.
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
