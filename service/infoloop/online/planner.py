"""Choosing the next input: the most informative one that the limits allow."""

from functools import cached_property

import numpy as np

from infoloop.arrays import Array
from infoloop.online import envelope
from infoloop.online.actuators import Actuators
from infoloop.online.belief import Belief
from infoloop.online.fence import Fence, Prospect
from infoloop.online.knots import Knots
from infoloop.online.learner import Learner
from infoloop.online.outlook import Outlook
from infoloop.online.quadratic import maximise
from infoloop.online.region import Region
from infoloop.online.rules import Rules, warmed_up
from infoloop.online.snapshot import Stateful
from infoloop.online.spec import SessionSpec

KNOTS_FREE, KNOTS_HELD = 48, 24
PLAN_FREE, PLAN_HELD = 320, 72
REACH = 1.5
REFRESH = 24
STRIDE = 4.0
ALT = 4
GUARD_FREEDOM = 25


class Planner(Stateful):
    def __init__(self, spec: SessionSpec) -> None:
        self.spec = spec
        self.knots = Knots(1, 1)
        self.plan = np.zeros(len(spec.inputs))
        self.outlook: Outlook | None = None
        self.fence: Fence | None = None
        self.next_refresh = 0
        self.looks_ahead = spec.design.objective == "parameters" and spec.design.horizon != 1
        self.limited = spec.limited
        self.unrest = np.ones(len(spec.outputs))
        self.trouble = None

    @cached_property
    def _actuators(self) -> Actuators:
        return Actuators(self.spec.inputs)

    @cached_property
    def _rules(self) -> Rules:
        return Rules(self.spec, self._actuators)

    @cached_property
    def _region(self) -> Region:
        return Region(self._actuators, self.knots)

    @cached_property
    def _limits(self) -> Array:
        return np.array(
            [[-np.inf if o.min is None else o.min, np.inf if o.max is None else o.max] for o in self.spec.outputs]
        ).T.copy()

    def choose(self, learner: Learner, t: int, previous: Array, ending: bool) -> Array:
        self.trouble = None
        if (self.looks_ahead or self.limited) and learner.history.length >= self.next_refresh:
            self._refresh(learner)
        if self.limited:
            return self._guarded(learner, t, previous, ending)
        if ending:
            return 0 * previous
        actuators = self._actuators
        quadratic = (
            self.outlook and learner.history.known >= learner.model.depth and self.outlook.quadratic(learner.history)
        )
        if not quadratic:
            return self._rules.wish(learner, t, actuators.low, actuators.high, previous)
        amplitude = np.ones(len(previous))
        self.plan = self._climb(
            quadratic, self.knots.shifted(self.plan), t, self._region.box(previous, amplitude), amplitude, None
        )
        return self.plan[: len(previous)]

    def _climb(self, quadratic, plan, t, box, amplitude, outputs):
        G, g = quadratic
        low, high = box
        if outputs is None and not self._actuators.rate_limited:
            return maximise(
                G, g, low, high, np.array([plan, low + high - plan, np.where(g + G @ (low + high) / 2 > 0, high, low)])
            )
        scale = high - low
        starts = [plan]
        if t % ALT == 0:
            starts.append(maximise(G, g, low, high, np.array([low + high - plan])) if t % (2 * ALT) else -plan)
        best, most = plan, -np.inf
        scale = np.tile(amplitude, self.knots.count)
        for k, start in enumerate(starts):
            for _ in range(1 + k):
                slope = (G @ start + g) * scale
                start = self._region.nearest(
                    start + STRIDE * scale * slope / (np.sqrt(slope @ slope / len(slope)) + 1e-300),
                    box,
                    amplitude,
                    outputs,
                )
            value = start @ (G @ start + 2 * g)
            if value > most:
                best, most = start, value
        return best

    def _guarded(self, learner, t, previous, ending):
        history, max_delay, actuators = learner.history, self.spec.model.max_delay, self._actuators
        limits = self._limits - learner.origin
        inputs = len(previous)
        if learner.surprise == learner.surprise:
            error = (history.x(1)[0] - learner.expected[0]) / learner.expected[1]
            self.unrest += (np.minimum(error * error, 100) - self.unrest) / 16

        def probe():
            if ending or history.measured == 0:
                return 0 * previous
            amplitude = envelope.probing(history, limits, max_delay)
            return self._rules.random(t, np.maximum(actuators.low, -amplitude), np.minimum(actuators.high, amplitude))

        if not self.fence or history.known < self.fence.belief.ar_order:
            self.trouble = "probe"
            return probe()
        amplitude = envelope.planning(history, max_delay)
        box = self._region.box(previous, amplitude)
        prospect = self.fence.ahead(history, np.sqrt(np.maximum(self.unrest, 1)))
        rest = np.zeros(len(self.plan))
        plan = self.knots.shifted(self.plan)
        safe = self._region.nearest(rest, box, amplitude, prospect.bounds(prospect.paths(rest), False))
        safe_paths = prospect.paths(safe)
        if ending or history.measured == 0 or prospect.excess(safe_paths) > 0.05:
            self.plan = safe
            self.trouble = "steer"
            return safe[:inputs] + probe()
        bounds = prospect.bounds(prospect.paths(plan), True)
        quadratic = self.outlook and self.outlook.quadratic(history)
        if quadratic:
            bold = self._climb(quadratic, plan, t, box, amplitude, bounds)
        else:
            low, high = np.maximum(actuators.low, -amplitude), np.minimum(actuators.high, amplitude)
            plan[:inputs] = self._rules.wish(learner, t, low, high, previous)
            bold = self._region.nearest(plan, box, amplitude, bounds)
        self.share = prospect.safe_share(safe_paths, prospect.paths(bold))
        self.plan = safe + self.share * (bold - safe)
        return self.plan[:inputs]

    def _refresh(self, learner: Learner) -> None:
        history, model, guard = learner.history, learner.model, learner.guard
        self.next_refresh = history.length + 1
        if not model or not warmed_up(model, history.known):
            return
        if self.limited and not (guard and guard.freedom >= GUARD_FREEDOM and guard.excited):
            return
        self.next_refresh += int(model.weight / REFRESH)
        belief = Belief(model)
        guarded = Belief(guard) if guard else None
        held = self.limited or self._actuators.rate_limited
        count = (
            min(KNOTS_HELD, max(PLAN_HELD // model.inputs, 4)) if held else min(KNOTS_FREE, PLAN_FREE // model.inputs)
        )
        reach = self.spec.design.horizon
        if not reach or not self.looks_ahead:
            reach = int(
                np.clip(
                    REACH * (guarded or belief).memory,
                    count,
                    max(count, min(model.weight / 2, 1024, 4 * count if model.inputs > 4 else 1024)),
                )
            )
            if 0.8 < reach / self.knots.reach < 1.25:
                reach = self.knots.reach
        if reach != self.knots.reach:
            knots = Knots(count, reach)
            self.plan = (self.knots.weights(knots.times[:-1]) @ self.plan.reshape(self.knots.count, -1)).ravel()
            self.knots = knots
            vars(self).pop("_region", None)
        if self.looks_ahead:
            self.outlook = Outlook(belief, self.knots)
        if guarded:
            self.fence = Fence(self.spec, guarded, self.knots, self._limits - learner.origin, history)
            if not self.fence.prepare():
                self.fence = None
