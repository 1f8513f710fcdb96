"""The input trust region: how far the inputs may go beyond those whose effect has been measured.

A model says nothing of what was not tried: a dead band, a steeper gain, a slow mode. So each input's amplitude, in each
direction, and its low-passed value v are bounded by the largest that are old enough to have shown their effect:

    amplitude <= min(growth * tested, tested + step),      |v| <= growth * tested v

While no output has answered, or the model is poor, the step is a small increment, and the growth is what would make the
outputs' swing fill a share of their room. A good model earns longer steps.
"""

import numpy as np

from infoloop.arrays import Array, kernel
from infoloop.online.estimation.history import History
from infoloop.online.safety.actuators import Actuators
from infoloop.online.safety.evidence import Evidence
from infoloop.online.settings import Settings
from infoloop.online.snapshot import Stateful

_SIDES = np.array([[-1.0], [1.0]])


class TrustRegion(Stateful):
    """`box`, (2, inputs), bounds the inputs, and `radius` their low-passed values.

    `exhausted` is the row at which the box reached the most that a silent output allows, or 0.
    """

    def __init__(self, settings: Settings, actuators: Actuators, max_delay: int) -> None:
        self.settings, self.actuators, self.longest_wait = settings, actuators, max_delay + settings.rise
        inputs, grid = len(actuators.rest), actuators.grid
        self.least_amplitude = np.maximum(settings.first_amplitude, grid)
        self.least_radius = np.maximum(settings.first_low_pass, 2 * grid / settings.slow_lag)
        self.box, self.radius = self.least_amplitude * _SIDES, self.least_radius
        self.ceiling, self.radius_ceiling = np.abs(actuators.bounds), np.ones(inputs)
        # The amplitudes, below rest and above it, that had been tested when each input's effect first showed.
        self.silent = np.full((2, inputs), np.inf)
        self.tested, self.tested_slow = np.zeros((2, inputs)), np.zeros(inputs)
        self.low_pass, self.exhausted = np.zeros(inputs), 0

    def follow(self, previous: Array) -> Array:
        """Add the last input. Returns the next ones, (2, inputs), that keep v inside on their way to rest."""
        return _next_inputs(self.low_pass, previous, self.radius, self.actuators.change, self.settings.slow_lag)

    def renew(self, history: History, limits: Array, evidence: Evidence, gains: Array | None) -> None:
        """`gains` are the peaks of each input's impulse response, in rooms, and are None unless the model is good."""
        s, grid, dead_times = self.settings, self.actuators.grid, evidence.dead_times
        answered = np.isfinite(dead_times).any(axis=0)
        waits = np.minimum(dead_times.min(axis=0) + s.rise, self.longest_wait)
        x, u, step = history.x(history.keep), history.u(history.keep), np.maximum(s.increment, grid)
        # The plant may have started away from its equilibrium, so until it answers only the recent rows count.
        recent = history.keep if answered.any() else 2 * self.longest_wait
        tested, swings = _tested(u[-recent - s.slow_lag :], waits, s.repeats), _swings(x, limits)
        slow, held = (
            _tested_low_pass(u, int(waits.max()) + s.slow_lag, s.slow_lag, steps)
            for steps in (s.repeats, s.slow_lag // 2)
        )
        if answered.any():
            tested = self.tested = np.maximum(self.tested, tested)
            slow = self.tested_slow = np.maximum(self.tested_slow, slow)
        self.silent = np.where(answered, np.minimum(self.silent, tested), np.inf)
        if not answered.any():
            amplitude = tested * s.starting_fill / _swings(history.x(recent), limits).max()
        elif gains is None:
            # The peak is the work of the inputs before it, and on a curve it may go with their square.
            fills = _fills(x, limits) if (limits * _SIDES > 0).all() else swings
            growth = s.nonlinear_fill / fills.max()
            cause = np.abs(u[: len(u) - len(x) + fills.argmax() + 1]).max(axis=0, initial=0)
            amplitude = np.minimum(growth * tested, np.maximum(np.sqrt(growth) * cause, tested))
        else:
            # Just beyond a dead band the model's gain is too low, so the way beyond it at most doubles.
            step = np.maximum(step, np.minimum(tested - self.silent, s.exposure / (gains * waits + 1e-100)))
            amplitude = tested + step
        amplitude = np.minimum(amplitude, np.minimum(s.most_growth * tested, tested + step))
        # Only a value that was held has shown what a slow mode does, and so earns more than the least growth.
        radius = np.maximum(
            min(s.starting_fill / swings.max(), s.most_growth) * held, (s.least_growth if answered.any() else 1) * slow
        )
        share = 1.0 if evidence.alive.all() else s.unanswered
        self._set(amplitude, radius, share, history.length)

    def back_off(self, history: History) -> None:
        """From now on, keep below the inputs that can have led to the present outputs."""
        s = self.settings
        u, kept = history.u(self.longest_wait + 2 * s.slow_lag), 1 - s.back_off
        self.ceiling = np.minimum(self.ceiling, np.maximum(kept * np.abs(u).max(axis=0), self.least_amplitude))
        self.box = np.clip(self.box, -self.ceiling[0], self.ceiling[1])
        self.radius_ceiling = np.maximum(kept * _tested_low_pass(u, 0, s.slow_lag, 1), self.least_radius)

    def _set(self, amplitude: Array, radius: Array, share: float, row: int) -> None:
        """Keep to the floors, the ceilings and a `share` of the range."""
        grid, radius = self.actuators.grid, np.maximum(radius, self.least_radius)
        most = np.minimum(self.ceiling, np.maximum(share * np.abs(self.actuators.bounds), grid))
        self.box = np.minimum(np.maximum(amplitude, self.least_amplitude), most) * _SIDES
        self.radius = np.minimum(radius, np.minimum(self.radius_ceiling, share))
        if share == 1 or not self.exhausted:
            reached = share < 1 and (amplitude + grid >= most).all() and (radius >= share).all()
            self.exhausted = row if reached else 0


def _fills(x: Array, limits: Array) -> Array:
    """Each row's farthest output from its first reading, in rooms. A side with no limit has the other's room."""
    rooms = np.where(np.isfinite(limits), limits, -limits[::-1])
    return np.maximum((x[:, None] / rooms).max(axis=(1, 2)), 1e-9)


@kernel
def _swings(x: Array, limits: Array) -> Array:
    """Each row's farthest output from its mean, as a share of the way from there to its nearer limit."""
    swings = np.full(len(x), 1e-9)
    for j in range(x.shape[1]):
        mean = x[:, j].mean()
        scale = 1 / max(min(limits[1, j] - mean, mean - limits[0, j]), 1e-200)
        for t in range(len(x)):
            swings[t] = max(swings[t], scale * abs(x[t, j] - mean))
    return swings


@kernel
def _tested(u: Array, waits: Array, repeats: int) -> Array:
    """The amplitudes, below rest and above it, that each input reached `repeats` times before its wait began."""
    largest, tested = np.zeros((2, repeats)), np.empty((2, u.shape[1]))
    for j in range(u.shape[1]):
        largest[:] = 0
        for t in range(len(u) - int(waits[j])):
            side, size = int(u[t, j] > 0), abs(u[t, j])
            if size > largest[side, -1]:
                for rank in range(repeats):
                    largest[side, rank], size = max(largest[side, rank], size), min(largest[side, rank], size)
        tested[0, j], tested[1, j] = largest[0, -1], largest[1, -1]
    return tested


@kernel
def _tested_low_pass(u: Array, wait: int, lag: int, steps: int) -> Array:
    """The largest low-passed value that each input held for about so many `steps` before the wait began."""
    tested, slow, quick = np.zeros(u.shape[1]), 1 / lag, 1 / steps
    for j in range(u.shape[1]):
        low_pass = held = 0.0
        for t in range(len(u) - wait):
            low_pass += slow * (u[t, j] - low_pass)
            held += quick * (low_pass - held)
            tested[j] = max(tested[j], abs(held))
    return tested


@kernel
def _next_inputs(low_pass: Array, previous: Array, radius: Array, change: Array, lag: int) -> Array:
    bounds = np.empty((2, len(low_pass)))
    for j in range(len(low_pass)):
        low_pass[j] += (previous[j] - low_pass[j]) / lag
        for side, sign in enumerate((-1, 1)):
            # On its way to rest, an input u adds u^2 / (2 change) to its own sum.
            room = max(lag * radius[j] - sign * (lag - 1) * low_pass[j], 0.0)
            bounds[side, j] = sign * 2 * room / (1 + np.sqrt(1 + 2 * room / change[j]))
    return bounds
