"""A posterior frozen at one moment and solved, with the dynamics that it implies."""

from functools import cached_property

import numpy as np

from infoloop.arrays import Array, Indices, kernel
from infoloop.online import factor
from infoloop.online.history import lag_columns
from infoloop.online.posterior import Posterior
from infoloop.online.snapshot import Stateful

_LONGEST_RESPONSE = 2048
_NOWHERE = np.zeros(0, np.int64)


class Belief(Stateful):
    """Theta = mean + noise_root' Z root', with Z standard normal (Student t, strictly).

    The regressor is the state of a linear system: r_{t+1} = Phi r_t + (the next input, in its last places). Phi shifts
    the lags and puts Theta r_t in the place of the newest measurement.
    """

    def __init__(self, posterior: Posterior) -> None:
        size = posterior.size
        self.outputs, self.inputs = posterior.outputs, posterior.inputs
        self.ar_order, self.input_order = posterior.ar_order, posterior.input_order
        self.freedom, self.output_sizes = posterior.freedom, np.sqrt(posterior.energy[size:] + factor.TINY)
        self.root = factor.invert(posterior.factor, posterior.energy, 0, size)
        self.mean = np.ascontiguousarray((self.root @ posterior.factor[:size, size:]).T)
        self.noise_root = posterior.factor[size:, size:] / np.sqrt(self.freedom)

    @property
    def columns(self) -> Indices:
        """Where the regressor lies in a history."""
        return lag_columns(self.outputs, self.inputs, self.ar_order, self.input_order)[: len(self.root)]

    def draws(self, rng: np.random.Generator, count: int) -> Array:
        """Models from the posterior, (count, outputs, size)."""
        spread = np.sqrt(self.freedom / rng.chisquare(self.freedom, (count, 1, 1)))
        return self.mean + spread * self.noise_root.T @ rng.standard_normal((count, *self.mean.shape)) @ self.root.T

    def follow(self, theta: Array, reading: Array, steps: int, times: Indices = _NOWHERE) -> tuple[Array, Array]:
        """How `reading` r evolves under the model `theta`, with no further input.

        Returns reading Phi^t at `times`, (times, readings, size), and its last columns at every t below `steps`:
        the response to an input, (steps, readings, inputs).
        """
        return _follow(theta, reading, self.ar_order, self.inputs, steps, times)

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
            with np.errstate(all="ignore"):
                passed = np.abs(self.follow(self.mean, reading, steps)[1]).sum(axis=2).cumsum(axis=0)
            if not (tame := (passed <= 1e3 * passed[2 * self.input_order + 7]).all(axis=1)).all():
                return 1 + int(np.argmin(tame)) // 2
            memory = 1 + int(np.argmax(passed >= 0.9 * passed[-1], axis=0).max())
            if 2 * memory <= steps or steps == _LONGEST_RESPONSE:
                return memory
            steps = min(3 * steps, _LONGEST_RESPONSE)


@kernel
def _follow(
    theta: Array, reading: Array, ar_order: int, inputs: int, steps: int, times: Indices
) -> tuple[Array, Array]:
    outputs, size = theta.shape
    sampled, response = np.empty((len(times), len(reading), size)), np.empty((steps, len(reading), inputs))
    first_input, after = 1 + ar_order * outputs, np.empty(size)
    for i in range(len(reading)):
        now, taken = reading[i].copy(), 0
        # Each shift is a copy between two of these views.
        x_from, x_to, u_from, u_to = (
            now[1 + outputs : first_input],
            after[1:],
            now[first_input:-inputs],
            after[first_input + inputs :],
        )
        for t in range(steps):
            for j in range(inputs):
                response[t, i, j] = now[size - inputs + j]
            if taken < len(times) and times[taken] == t:
                for j in range(size):
                    sampled[taken, i, j] = now[j]
                taken += 1
            for j in range(size):
                after[j] = 0
            after[0] = now[0]
            for j in range(len(x_from)):
                x_to[j] = x_from[j]
            for j in range(len(u_from)):
                u_to[j] = u_from[j]
            for k in range(outputs if ar_order else 0):
                newest = now[1 + k]
                for j in range(size):
                    after[j] += newest * theta[k, j]
            # Denormal numbers are slow, and a decaying response would end in them.
            for j in range(size):
                now[j] = 0 if abs(after[j]) < 1e-290 else after[j]
    return sampled, response
