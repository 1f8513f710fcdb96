"""How well the impulse response is known."""

import numpy as np

from infoloop.online.estimation.arx import ArxSnapshot
from infoloop.online.estimation.history import History
from infoloop.online.estimation.posterior import Posterior
from infoloop.online.estimation.residuals import misfit
from infoloop.online.snapshot import Stateful
from infoloop.online.spec import SessionSpec

# Multiplications that one step may spend on draws.
_WORK = 400_000
_MOST_DRAWS, _FEWEST_DRAWS = 32, 6


class ErrorBound(Stateful):
    """Bounds |h - true h| / |h| for the impulse response h, nine times in ten, by drawing models from the posterior.

    Inputs count in their range and outputs in their standard deviation, so units do not matter. There is no bound
    while an input is unexcited, or while the residuals show that the model's form is wrong. The work comes in stages,
    so that no step waits for all of it.
    """

    def __init__(self, spec: SessionSpec) -> None:
        self.spec = spec
        self.value: float | None = None
        self.snapshot: ArxSnapshot | None = None
        self.weights = self.thetas = self.response = self.squares = np.zeros(0)
        self.steps = self.stages = self.output = self.model = 0

    def measure(self, posterior: Posterior | None, history: History) -> float | None:
        """Run all the stages."""
        while not self.advance(posterior, history):
            pass
        return self.value

    def advance(self, posterior: Posterior | None, history: History) -> bool:
        """Run one stage. Returns whether it was the last, which sets `value`."""
        self.stages += 1
        with np.errstate(all="ignore"):
            if self.snapshot is None:
                return self._begin(posterior, history)
            if self.stages == 2:
                self._draw(self.snapshot, history)
                return False
            return self._compare(self.snapshot)

    def _begin(self, posterior: Posterior | None, history: History) -> bool:
        self.stages = 1
        if posterior and posterior.freedom >= 10 and posterior.excited:
            snapshot = posterior.freeze()
            if misfit(posterior, snapshot, history, self.spec.model.max_delay) is None:
                self.snapshot, self.weights = snapshot, history.output_weights()
                return False
        self.value = None
        return True

    def _draw(self, snapshot: ArxSnapshot, history: History) -> None:
        # The errors of many channels average out, so that each draw tells more.
        count = max(int(_MOST_DRAWS / np.sqrt(snapshot.outputs * snapshot.inputs)), _FEWEST_DRAWS)
        self.thetas = np.concatenate(
            [snapshot.mean[None], snapshot.draws(np.random.default_rng(self.spec.seed), count)]
        )
        self.steps = min(3 * snapshot.memory + snapshot.input_order, max(history.length, 50))
        self.squares, self.output, self.model = np.zeros(count + 1), 0, 0

    def _compare(self, snapshot: ArxSnapshot) -> bool:
        """Add to `squares`, an output at a time: the mean model's response first, then each draw's distance from it."""
        for _ in range(1 + _WORK // (self.steps * (snapshot.mean.size + 200) + 20_000)):
            theta = self.thetas[self.model]
            response = snapshot.follow(theta, self.weights[self.output] * theta[self.output, None], self.steps)[1]
            self.response = self.response if self.model else response
            self.squares[self.model] += np.sum((response - self.response if self.model else response) ** 2)
            self.output, self.model = divmod(self.output * len(self.thetas) + self.model + 1, len(self.thetas))
            if self.output == snapshot.outputs:
                errors = np.sqrt(self.squares[1:] / self.squares[0])
                bound = float(errors.mean() + 1.5 * errors.std(ddof=1))
                self.value, self.snapshot, self.thetas = bound if np.isfinite(bound) else None, None, np.zeros(0)
                return True
        return False
