"""The input that each objective proposes."""

import numpy as np

from infoloop.arrays import Array, Mask
from infoloop.online.design import one_step
from infoloop.online.design.beam import Corridor
from infoloop.online.design.environments import Programme
from infoloop.online.design.horizon import Horizon
from infoloop.online.design.plans import Plans
from infoloop.online.design.signals import Signals
from infoloop.online.estimation.history import History
from infoloop.online.estimation.model import Estimator, Model
from infoloop.online.snapshot import Stateful
from infoloop.online.spec import SessionSpec


class Designer(Stateful):
    """Proposes scaled inputs inside `bounds`, (2, inputs). An objective that needs a model starts with a random one."""

    def __init__(self, spec: SessionSpec, signals: Signals, bounds: Array, change: Array) -> None:
        self.spec, self.signals, self.bounds, self.change = spec, signals, bounds, change
        self.rate_limited = bool((change < bounds[1] - bounds[0]).any())
        objective = spec.design.objective
        self.looks_ahead = objective == "parameters" and spec.design.horizon != 1
        self.uses_model = objective in ("parameters", "noise", "paper")
        self.programme = Programme(spec, signals, bounds, change) if objective == "environments" else None
        self.forget()

    def forget(self) -> None:
        self.horizon, self.planned = Horizon(self.spec, self.change, self.rate_limited), False

    def renew(self, estimator: Estimator | None, history: History, orders_stated: bool) -> None:
        if self.looks_ahead:
            self.horizon.renew(estimator, history, orders_stated)

    def advance(self, t: int, model: Model | None, limits: Array | None) -> None:
        if self.programme:
            self.programme.advance(t, model, limits)

    def one_step(self, history: History) -> bool:
        """Whether the next proposal is that of a one-step rule, which needs the newest measurement learnt."""
        return self.uses_model and not self.horizon.ready(history)

    def propose(self, estimator: Estimator | None, history: History, t: int, previous: Array) -> Array:
        """The next input where only the inputs are limited."""
        horizon = self.horizon
        if not (quadratic := horizon.quadratic(history)):
            return self._without_plan(estimator, history, t, self.bounds, previous)
        if self.rate_limited:
            return horizon.search(*quadratic, Plans(horizon.blocking, self.bounds, self.change, previous))
        return horizon.improve(*quadratic, self.bounds)

    def propose_within(
        self, estimator: Estimator | None, history: History, t: int, previous: Array, plans: Plans, corridor: Corridor
    ) -> Array:
        """The next input under output limits. `planned` then says whether the horizon holds the inputs to follow."""
        quadratic = self.horizon.quadratic(history)
        self.planned = quadratic is not None
        if quadratic:
            return self.horizon.search(*quadratic, plans, corridor)
        return self._without_plan(estimator, history, t, plans.bounds, previous)

    def _without_plan(
        self, estimator: Estimator | None, history: History, t: int, box: Array, previous: Array
    ) -> Array:
        design, (low, high) = self.spec.design, box
        match objective := design.objective:
            case "prbs" | "multisine" | "chirp":
                return _across(low, high, self.signals.at(objective, t))
            case "binary_noise":
                return np.where(self._heading_up(history, t, (low + high) / 2), high, low)
            case "environments" if self.programme and self.programme.start is not None:
                return self.programme.input(t)
            case "paper":
                objective = "parameters" if 2 * t < (self.spec.stop.max_steps or 0) else "noise"
        if not (self.uses_model and estimator and estimator.warmed_up(history)):
            return np.where(self.signals.at("binary", t) > 0, high, low)
        if self.rate_limited:
            previous = np.clip(previous, *self.bounds)
            low, high = np.clip(box, previous - self.change, previous + self.change)
        if objective == "noise":
            return one_step.most_predictable(*estimator.leverage(history), low, high)
        return one_step.most_informative(*estimator.leverage(history), low, high, self.signals.at("binary", t))

    def _heading_up(self, history: History, t: int, middle: Array) -> Mask:
        """Which inputs head up next, if each turns with the probability `switch_rate` a step."""
        recent = history.u(2)
        heading = recent[-1] - recent[0] if self.rate_limited else np.zeros(len(middle))
        up = np.where(heading == 0, recent[-1] > middle, heading > 0)
        return up != (self.signals.at("uniform", t) < 2 * self.spec.design.switch_rate - 1)


def _across(low: Array, high: Array, signal: Array) -> Array:
    return np.where(signal > 0, high - (high - low) * (1 - signal) / 2, low + (high - low) * (1 + signal) / 2)
