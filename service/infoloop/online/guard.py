"""Keeping the outputs inside their limits."""

import math
from collections.abc import Callable

import numpy as np

from infoloop.arrays import Array, Indices, kernel
from infoloop.notices import Notice
from infoloop.online import envelope
from infoloop.online.actuators import Actuators
from infoloop.online.fence import Fence
from infoloop.online.horizon import Horizon
from infoloop.online.knots import Knots
from infoloop.online.learner import Learner
from infoloop.online.prospect import Prospect
from infoloop.online.region import Region, Rows
from infoloop.online.rules import Rules
from infoloop.online.snapshot import Stateful
from infoloop.online.spec import SessionSpec

# An excess, in rooms, above which a plan is not safe.
_TOLERANCE = 0.05
_UNREST_STEPS = 16
# The most that an ending may steer, in reaches of a plan.
_TAPER = 4
# A model with fewer degrees of freedom steers only by a plan that keeps every margin.
_STEERING_FREEDOM = 70
# Planning for a halt at any step is dear, so it is done only for this long after the need has held an input back.
_HALTING_STEPS = 100
# A plan is checked at every step, but searched anew only after this many, or once less of it than this was let through.
_PLAN_LIFE, _FOLLOWED = 3, 0.5
# While the model still changes fast, every step searches.
_YOUNG_STEPS = 300

NO_SAFE_PLAN = Notice("no_safe_plan", "no input is sure to keep the outputs inside their limits; this is the safest")
BLIND = Notice("missing_values", "readings are missing or wild, so the limits cannot be watched; exploring has paused")

Explore = Callable[[Array, Region, Rows], Array]
"""Proposes a plan in a region and under constraints on the outputs, given the last plan."""


class Guard(Stateful):
    """Lets through as much of an exploring input as leaves it safe to go to rest right afterwards.

    So safety never hangs on a clever plan being played out, and an experiment may end at any step. Where noise or a new
    model has made rest unsafe all the same, it steers. Until a `fence` sees the inputs' effect, and whenever it is too
    vague to vouch even for rest, it probes with a small random input.
    """

    def __init__(self, spec: SessionSpec, actuators: Actuators, rules: Rules, looks_ahead: bool) -> None:
        self.spec, self.actuators, self.rules = spec, actuators, rules
        self.plan_life, self.longest_life = 0, _PLAN_LIFE if looks_ahead else 1
        self.fence: Fence | None = None
        self.limits = np.array(
            [
                [-math.inf if output.min is None else output.min for output in spec.outputs],
                [math.inf if output.max is None else output.max for output in spec.outputs],
            ]
        )
        self.unrest = np.ones(len(spec.outputs))
        self.blind = self.stopping = self.halting = 0

    def crossing(self, x: Array) -> Notice | None:
        """Names the first output that is outside its limits."""
        if (index := _first_outside(x, self.limits)) < 0:
            return None
        message = f"output {self.spec.outputs[index].name!r} read {x[index]:.6g}, outside its limits"
        return Notice("limit_crossed", f"{message}; exploring has paused until it is back")

    def watch(self, learner: Learner) -> None:
        """Follow how well the model has predicted lately."""
        history = learner.history
        self.blind = 0 if history.measured else self.blind + 1
        self.halting, self.plan_life = max(self.halting - 1, 0), max(self.plan_life - 1, 0)
        if not math.isnan(learner.screen.surprise):
            _follow_errors(self.unrest, history.rows[history.now], learner.screen.expected)

    def choose(
        self, learner: Learner, horizon: Horizon, t: int, previous: Array, explore: Explore | None
    ) -> tuple[Array, Notice | None]:
        """The next input, and what is wrong. Without `explore` the input only keeps the outputs safe."""
        history, inputs, fence = learner.history, len(previous), self.fence
        notice = BLIND if self.blind > 1 else None
        explore = None if self.blind else explore
        informed = fence and history.known >= max(fence.belief.ar_order, fence.belief.input_order)
        prospect = fence.ahead(history, self.unrest) if fence and informed else None
        if not prospect:
            return self._probe(learner, t) if explore else np.zeros(inputs), notice
        amplitude = envelope.planning(history, self.spec.model.max_delay)
        if self.stopping:
            # Steering can put off the return to rest for ever, so its share of the input tapers away.
            amplitude *= max(1 - self.stopping / (_TAPER * horizon.knots.reach), 1e-3) ** 2
        region = Region(self.actuators, horizon.knots, previous, amplitude)
        horizon.plan = horizon.knots.shifted(horizon.plan)
        safe, paths, excess = self._safest(prospect, region, horizon.knots, previous)
        if excess > _TOLERANCE and prospect.excess(paths[:1]) > _TOLERANCE:
            return safe[:inputs], NO_SAFE_PLAN
        if not explore:
            return safe[:inputs], notice
        if excess > _TOLERANCE or not prospect.steerable:
            # Only new data can sharpen a vague model, so probing goes on.
            horizon.plan = safe + self._retreat(self._probe(learner, t, not prospect.steerable), horizon.knots, 0)
        elif not self.plan_life:
            self.plan_life = 1 if self.halting or history.length < _YOUNG_STEPS else self.longest_life
            rows = prospect.rows(prospect.paths(horizon.plan), exploring=True)
            horizon.plan = explore(horizon.plan, region, prospect.with_halts(rows) if self.halting else rows)
        first, way = safe[:inputs], horizon.plan[:inputs] - safe[:inputs]
        share = self._share(prospect, horizon, safe, paths)
        self.plan_life = self.plan_life if share > _FOLLOWED else 0
        return first + share * way, notice

    def _share(self, prospect: Prospect, horizon: Horizon, safe: Array, paths: Array) -> float:
        """How much of the way from the `safe` plan's first input to the exploring plan's may be gone.

        As much as keeps the margins if rest follows at once. Or more, if the whole plan keeps them and rest, followed
        at once, would still keep the expected outputs inside their limits.
        """
        first = slice(len(self.spec.inputs))
        start, end = (prospect.paths(self._retreat(plan[first], horizon.knots, 0)) for plan in (safe, horizon.plan))
        halted = prospect.boldest_share(start[:1], end[:1], margins=False)
        if (share := min(prospect.boldest_share(start, end), halted)) == 1:
            return share
        planned = prospect.boldest_share(paths, prospect.paths(horizon.plan))
        self.halting = _HALTING_STEPS if halted < planned else self.halting
        return max(share, min(planned, halted))

    def _safest(self, prospect: Prospect, region: Region, knots: Knots, previous: Array) -> tuple[Array, Array, float]:
        """The way to rest, bent as far as steering makes it safer. Returns it with its paths and their excess.

        An experiment that is ending steers only where the mean model says that it must, and only for so long. So
        does a young model: steering a wrong-way plant by a model that lacks a mode does more harm than rest.
        """
        plan = self._retreat(previous, knots, 1)
        paths = prospect.paths(plan)
        if self.stopping and (self.stopping > _TAPER * knots.reach or prospect.excess(paths[:1]) <= 0):
            return plan, paths, 0.0
        if (excess := prospect.excess(paths)) <= 0 or (prospect.young and prospect.excess(paths[:1]) <= 0):
            return plan, paths, excess
        steered = region.nearest(plan, prospect.rows(paths, exploring=False))
        steered_paths = prospect.paths(steered)
        if (excess := prospect.excess(steered_paths)) <= 0:
            return steered, steered_paths, excess
        trusted = self.fence is not None and self.fence.belief.freedom >= _STEERING_FREEDOM
        share = prospect.safest_share(paths, steered_paths) if trusted else 0
        paths += share * (steered_paths - paths)
        return plan + share * (steered - plan), paths, prospect.excess(paths)

    def _retreat(self, u: Array, knots: Knots, age: int) -> Array:
        """The plan that goes to rest as fast as it may, from an input `u` of `age` steps before its first."""
        return _ramp(u, self.actuators.change, knots.times, age)

    def _probe(self, learner: Learner, t: int, unseen: bool = False) -> Array:
        amplitude = envelope.probing(learner.history, self.limits - learner.origin, self.spec.model.max_delay, unseen)
        return self.rules.random(t, *np.clip([self.actuators.low, self.actuators.high], -amplitude, amplitude))


@kernel
def _ramp(u: Array, change: Array, times: Indices, age: int) -> Array:
    plan = np.empty((len(times) - 1) * len(u))
    for j in range(len(times) - 1):
        for i in range(len(u)):
            way = change[i] * (times[j] + age) if times[j] + age else 0.0
            plan[j * len(u) + i] = u[i] - min(max(u[i], -way), way)
    return plan


@kernel
def _first_outside(x: Array, limits: Array) -> int:
    for i in range(len(x)):
        if x[i] < limits[0, i] or x[i] > limits[1, i]:
            return i
    return -1


@kernel
def _follow_errors(unrest: Array, row: Array, expected: Array) -> None:
    for i in range(len(unrest)):
        unrest[i] += (min(((row[i] - expected[0, i]) / expected[1, i]) ** 2, 400) - unrest[i]) / _UNREST_STEPS
