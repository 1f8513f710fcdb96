"""Choosing the next input: the one that serves the objective best, among those that the limits allow."""

from functools import partial

import numpy as np

from infoloop.arrays import Array
from infoloop.notices import Notice
from infoloop.online.design.environments import Programme
from infoloop.online.design.horizon import Horizon
from infoloop.online.design.plans import Plans
from infoloop.online.design.rules import Rules
from infoloop.online.learner import Learner
from infoloop.online.safety.actuators import Actuators
from infoloop.online.safety.filter import SafetyFilter
from infoloop.online.safety.margins import Prospect
from infoloop.online.snapshot import Stateful
from infoloop.online.spec import SessionSpec


class Supervisor(Stateful):
    """Works in scaled inputs. Its choices depend on the data and the seed alone."""

    def __init__(self, spec: SessionSpec, actuators: Actuators, rules: Rules) -> None:
        self.spec, self.actuators, self.rules = spec, actuators, rules
        self.looks_ahead = spec.design.objective == "parameters" and spec.design.horizon != 1
        self.horizon = Horizon(spec, actuators)
        self.guard = SafetyFilter(spec, actuators, rules.signals, self.looks_ahead) if spec.limited else None
        self.programme = Programme(spec, actuators, rules.signals) if spec.design.objective == "environments" else None
        self.restarts = 0

    def choose(self, learner: Learner, x: Array, t: int, previous: Array, ending: bool) -> tuple[Array, Notice | None]:
        """The input to follow `previous` after the measurement x_t, and why it does not explore, if it does not."""
        if self.programme:
            self.programme.advance(self.guard, t)
        if guard := self.guard:
            guard.watch(learner, x)
            guard.stopping += ending
            crossing = guard.crossing(x)
            explore = None if ending or crossing else partial(self._explore, learner, t, previous)
            u, notice = guard.choose(learner, self.horizon, t, previous, explore)
            guard.troubled = guard.troubled + 1 if crossing or notice else 0
            return u, crossing or notice
        if ending:
            return np.zeros(len(previous)), None
        if quadratic := self.horizon.quadratic(learner.history):
            return self.horizon.advance(*quadratic, previous), None
        return self._wish(learner, t, self.actuators.low, self.actuators.high, previous), None

    def renew(self, learner: Learner) -> None:
        """Freeze the posteriors anew when they are due."""
        guard = self.guard
        if self.restarts != learner.restarts:
            # The models and their origin are gone.
            self.restarts, self.horizon = learner.restarts, Horizon(self.spec, self.actuators)
            if guard:
                guard.fence = None
        if self.looks_ahead and (not guard or guard.fence):
            self.horizon.renew(learner)
        if guard:
            guard.renew(learner, self.horizon.knots)

    def _explore(self, learner: Learner, t: int, previous: Array, region: Plans, prospect: Prospect) -> Array:
        if quadratic := self.horizon.quadratic(learner.history):
            return region.best(*quadratic, prospect.corridor(prospect.paths(region.retreat)))
        low, high = self.actuators.within(region.amplitude)
        return region.halting(region.nearest(self._wish(learner, t, low, high, previous)))

    def _wish(self, learner: Learner, t: int, low: Array, high: Array, previous: Array) -> Array:
        if self.programme and self.programme.start is not None:
            return self.programme.input(t)
        return self.rules.wish(learner, t, low, high, previous)
