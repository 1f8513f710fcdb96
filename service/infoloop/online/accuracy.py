"""How well the impulse response is known."""

import numpy as np

from infoloop.arrays import Array
from infoloop.online.belief import Belief
from infoloop.online.learner import RECENT_ROWS, Learner
from infoloop.online.residuals import misfit
from infoloop.online.snapshot import Stateful

# Multiplications that one step may spend on draws.
_WORK = 400_000
_MOST_DRAWS, _FEWEST_DRAWS = 32, 6


class Gauge(Stateful):
    """Bounds |h - true h| / |h| for the impulse response h, nine times in ten, by drawing models from the posterior.

    Inputs count in their range and outputs in their standard deviation, so units do not matter. There is no bound
    while an input is unexcited, or while the residuals show that the model's form is wrong. The work comes in stages,
    so that no step waits for all of it.
    """

    def __init__(self) -> None:
        self.value: float | None = None
        self.belief: Belief | None = None
        self.weights = self.response = np.zeros(0)
        self.errors: list[float] = []

    def measure(self, learner: Learner) -> float | None:
        """Run all the stages."""
        while not self.advance(learner):
            pass
        return self.value

    def advance(self, learner: Learner) -> bool:
        """Run one stage. Returns whether it was the last, which sets `value`."""
        with np.errstate(all="ignore"):
            if self.belief is None:
                return self._begin(learner)
            if not self.response.size:
                steps = min(3 * self.belief.memory + self.belief.input_order, max(learner.history.length, 50))
                self.response = self._weighted(self.belief, self.belief.mean, steps)
                return False
            return self._draw(self.belief, learner.spec.seed)

    def _begin(self, learner: Learner) -> bool:
        model = learner.model
        if not model or model.freedom < 10 or not model.excited or misfit(learner, belief := Belief(model)) is not None:
            self.value = None
            return True
        spread = learner.history.x(RECENT_ROWS).std(axis=0)
        self.belief, self.response, self.errors = belief, np.zeros(0), []
        self.weights = np.where(spread > 0, 1 / spread, 0)[:, None]
        return False

    def _draw(self, belief: Belief, seed: int) -> bool:
        steps = len(self.response)
        count = int(np.clip(_WORK / (steps * belief.outputs * (belief.mean.size + 100)), 1, 8))
        for theta in belief.draws(np.random.default_rng([seed, len(self.errors)]), count):
            self.errors.append(float(np.linalg.norm(self._weighted(belief, theta, steps) - self.response)))
        # The errors of many channels average out, so that each draw tells more.
        if len(self.errors) < max(_MOST_DRAWS / self.response[0].size ** 0.5, _FEWEST_DRAWS):
            return False
        bound = (np.mean(self.errors) + 1.5 * np.std(self.errors, ddof=1)) / np.linalg.norm(self.response)
        self.value, self.belief, self.errors = float(bound) if np.isfinite(bound) else None, None, []
        return True

    def _weighted(self, belief: Belief, theta: Array, steps: int) -> Array:
        return self.weights * belief.impulse_response(theta, steps)
