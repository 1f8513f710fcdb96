"""How well the impulse response is known."""

import numpy as np

from infoloop.online.estimation.arx import ArxSnapshot
from infoloop.online.estimation.residuals import misfit
from infoloop.online.learner import Learner
from infoloop.online.snapshot import Stateful

# Multiplications that one step may spend on draws.
_WORK = 400_000
_MOST_DRAWS, _FEWEST_DRAWS = 32, 6


class ErrorBound(Stateful):
    """Bounds |h - true h| / |h| for the impulse response h, nine times in ten, by drawing models from the posterior.

    Inputs count in their range and outputs in their standard deviation, so units do not matter. There is no bound
    while an input is unexcited, or while the residuals show that the model's form is wrong. The work comes in stages,
    so that no step waits for all of it.
    """

    def __init__(self) -> None:
        self.value: float | None = None
        self.belief: ArxSnapshot | None = None
        self.weights = self.thetas = self.response = self.squares = np.zeros(0)
        self.steps = self.stages = self.output = self.model = 0

    def measure(self, learner: Learner) -> float | None:
        """Run all the stages."""
        while not self.advance(learner):
            pass
        return self.value

    def advance(self, learner: Learner) -> bool:
        """Run one stage. Returns whether it was the last, which sets `value`."""
        self.stages += 1
        with np.errstate(all="ignore"):
            if self.belief is None:
                return self._begin(learner)
            if self.stages == 2:
                self._draw(self.belief, learner)
                return False
            return self._compare(self.belief)

    def _begin(self, learner: Learner) -> bool:
        model, self.stages = learner.model, 1
        if (
            not model
            or model.freedom < 10
            or not model.excited
            or misfit(learner, belief := ArxSnapshot(model)) is not None
        ):
            self.value = None
            return True
        self.belief, self.weights = belief, learner.output_weights()
        return False

    def _draw(self, belief: ArxSnapshot, learner: Learner) -> None:
        # The errors of many channels average out, so that each draw tells more.
        count = max(int(_MOST_DRAWS / np.sqrt(belief.outputs * belief.inputs)), _FEWEST_DRAWS)
        self.thetas = np.concatenate([belief.mean[None], belief.draws(np.random.default_rng(learner.spec.seed), count)])
        self.steps = min(3 * belief.memory + belief.input_order, max(learner.history.length, 50))
        self.squares, self.output, self.model = np.zeros(count + 1), 0, 0

    def _compare(self, belief: ArxSnapshot) -> bool:
        """Add to `squares`, an output at a time: the mean model's response first, then each draw's distance from it."""
        for _ in range(1 + _WORK // (self.steps * (belief.mean.size + 200) + 20_000)):
            theta = self.thetas[self.model]
            response = belief.follow(theta, self.weights[self.output] * theta[self.output, None], self.steps)[1]
            self.response = self.response if self.model else response
            self.squares[self.model] += np.sum((response - self.response if self.model else response) ** 2)
            self.output, self.model = divmod(self.output * len(self.thetas) + self.model + 1, len(self.thetas))
            if self.output == belief.outputs:
                errors = np.sqrt(self.squares[1:] / self.squares[0])
                bound = float(errors.mean() + 1.5 * errors.std(ddof=1))
                self.value, self.belief, self.thetas = bound if np.isfinite(bound) else None, None, np.zeros(0)
                return True
        return False
