"""Choosing the next input: the one that serves the objective best, among those that the limits allow."""

from functools import partial

import numpy as np

from infoloop.arrays import Array
from infoloop.notices import Notice
from infoloop.online.actuators import Actuators
from infoloop.online.belief import Belief
from infoloop.online.environments import Programme
from infoloop.online.fence import Fence
from infoloop.online.guard import Guard
from infoloop.online.horizon import Horizon
from infoloop.online.learner import Learner
from infoloop.online.outlook import Outlook
from infoloop.online.region import Region, Rows
from infoloop.online.rules import Rules, warmed_up
from infoloop.online.snapshot import Stateful
from infoloop.online.spec import SessionSpec

# The models that plans are judged by are renewed when the data have grown by this share, within these steps.
_STALE_SHARE, _STALE_STEPS = 1 / 20, (3, 5000)
_GUARD_FREEDOM = 25
# The weight of information at the end of a plan. Under limits far plans are seldom played, so it is less.
_DISCOUNT, _GUARDED_DISCOUNT = 0.6, 1e-3
# Recent squared errors this many times larger than expected mean that the plant has changed.
_UNREST = 4.0


class Planner(Stateful):
    """Works in scaled inputs. Its choices depend on the data and the seed alone."""

    def __init__(self, spec: SessionSpec, actuators: Actuators, rules: Rules) -> None:
        self.spec, self.actuators, self.rules = spec, actuators, rules
        self.looks_ahead = spec.design.objective == "parameters" and spec.design.horizon != 1
        self.horizon = Horizon(spec, actuators, rules.signals)
        self.guard = Guard(spec, actuators, rules, self.looks_ahead) if spec.limited else None
        self.programme = Programme(spec, actuators, rules.signals) if spec.design.objective == "environments" else None
        self.renewed = self.next_renewal = self.restarts = 0

    def choose(self, learner: Learner, x: Array, t: int, previous: Array, ending: bool) -> tuple[Array, Notice | None]:
        """The input to follow `previous` after the measurement x_t, and why it does not explore, if it does not."""
        if self.looks_ahead or self.guard:
            self._renew(learner)
        if self.programme:
            self.programme.advance(self.guard, t)
        if guard := self.guard:
            guard.watch(learner)
            guard.stopping += ending
            crossing = guard.crossing(x)
            explore = None if ending or crossing else partial(self._explore, learner, t, previous)
            u, notice = guard.choose(learner, self.horizon, t, previous, explore)
            return u, crossing or notice
        if ending:
            return np.zeros(len(previous)), None
        if quadratic := self._quadratic(learner):
            return self.horizon.advance(*quadratic, previous, t), None
        return self._wish(learner, t, self.actuators.low, self.actuators.high, previous), None

    def _explore(self, learner: Learner, t: int, previous: Array, plan: Array, region: Region, outputs: Rows) -> Array:
        if quadratic := self._quadratic(learner):
            return self.horizon.improved(plan, *quadratic, region, t, outputs)
        # The first knot's bounds include the rate; those of the last are the inputs' own.
        first, last = slice(len(previous)), slice(-len(previous), None)
        plan[first] = self._wish(learner, t, region.low[last], region.high[last], previous)
        plan[len(previous) :] *= 0.9
        return region.nearest(plan, outputs)

    def _wish(self, learner: Learner, t: int, low: Array, high: Array, previous: Array) -> Array:
        if self.programme and self.programme.start is not None:
            return self.programme.input(t)
        return self.rules.wish(learner, t, low, high, previous)

    def _quadratic(self, learner: Learner) -> tuple[Array, Array] | None:
        outlook, history = self.horizon.outlook, learner.history
        if not outlook or history.known < max(outlook.belief.ar_order, outlook.belief.input_order):
            return None
        return outlook.quadratic(history)

    def _renew(self, learner: Learner) -> None:
        """Freeze the posteriors anew when they are due: the fence at one step, and the outlook at the next."""
        history, model, guard, horizon = learner.history, learner.model, self.guard, self.horizon
        if self.restarts != learner.restarts:
            # The models and their origin are gone.
            self.restarts, self.next_renewal, horizon.outlook = learner.restarts, 0, None
            if guard:
                guard.fence = None
        age = history.length - self.renewed
        due = history.length >= self.next_renewal or (guard is not None and age > 8 and max(guard.unrest) > _UNREST)
        if not (due or age == 1) or not model or not warmed_up(model, history.known):
            return
        if due:
            posterior = learner.guard if guard else model
            if not posterior or (guard and not (posterior.freedom >= _GUARD_FREEDOM and posterior.excited)):
                return
            belief = Belief(posterior)
            horizon.fit_to(belief, model.weight)
            if guard:
                guard.fence = Fence(self.spec, belief, horizon.knots, guard.limits - learner.origin, history)
            self.renewed = history.length
            self.next_renewal = history.length + int(np.clip(_STALE_SHARE * model.weight, *_STALE_STEPS))
        if self.looks_ahead and self.renewed and (not due or not horizon.outlook):
            weights = None if learner.stated else learner.output_weights()
            horizon.outlook = Outlook(Belief(model), horizon.knots, _GUARDED_DISCOUNT if guard else _DISCOUNT, weights)
