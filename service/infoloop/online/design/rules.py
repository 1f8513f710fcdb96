"""The input that each objective asks for when it does not look ahead."""

import numpy as np

from infoloop.arrays import Array, Mask
from infoloop.online.design import one_step
from infoloop.online.design.signals import Signals
from infoloop.online.estimation.history import History
from infoloop.online.estimation.posterior import Posterior
from infoloop.online.learner import Learner
from infoloop.online.safety.actuators import Actuators
from infoloop.online.spec import SessionSpec


class Rules:
    """Gives scaled inputs inside a box."""

    def __init__(self, spec: SessionSpec, actuators: Actuators) -> None:
        self._spec, self._actuators, self.signals = spec, actuators, Signals(spec)

    def wish(self, learner: Learner, t: int, low: Array, high: Array, previous: Array) -> Array:
        """The objective's input at step t. Those that need a model start with a random one."""
        design, model = self._spec.design, learner.model
        match objective := design.objective:
            case "prbs" | "multisine" | "chirp":
                return across(low, high, self.signals.at(objective, t))
            case "binary_noise":
                return np.where(self._heading_up(learner.history, t, design.switch_rate, (low + high) / 2), high, low)
            case "paper":
                objective = "parameters" if 2 * t < (self._spec.stop.max_steps or 0) else "noise"
        if objective in ("random", "environments") or not model or not warmed_up(model, learner.history.known):
            return self.random(t, low, high)
        learner.absorb()
        if self._actuators.rate_limited:
            low, high = np.clip([low, high], *self._actuators.within_reach(previous))
        if objective == "noise":
            return one_step.most_predictable(model, learner.history, low, high)
        return one_step.most_informative(model, learner.history, low, high, self.signals.at("binary", t))

    def random(self, t: int, low: Array, high: Array) -> Array:
        return np.where(self.signals.at("binary", t) > 0, high, low)

    def _heading_up(self, history: History, t: int, switch_rate: float, middle: Array) -> Mask:
        """Which inputs head up next, if each turns with this probability a step."""
        recent = history.u(2)
        heading = recent[-1] - recent[0] if self._actuators.rate_limited else np.zeros(len(middle))
        up = np.where(heading == 0, recent[-1] > middle, heading > 0)
        return up != (self.signals.at("uniform", t) < 2 * switch_rate - 1)


def warmed_up(posterior: Posterior, known: int) -> bool:
    """Whether the data have made K well conditioned, and the history holds a whole regressor."""
    if known < posterior.depth or posterior.freedom < min(8 + posterior.size / 4, posterior.weight / 2):
        return False
    return posterior.samples >= 10 + posterior.size and posterior.excited


def across(low: Array, high: Array, signal: Array) -> Array:
    return np.where(signal > 0, high - (high - low) * (1 - signal) / 2, low + (high - low) * (1 + signal) / 2)
