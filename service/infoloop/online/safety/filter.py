"""Keeping the outputs inside their limits."""

import math
from collections.abc import Callable

import numpy as np

from infoloop.arrays import Array, kernel
from infoloop.notices import Notice
from infoloop.online.design.blocking import MoveBlocking
from infoloop.online.design.horizon import Horizon
from infoloop.online.design.plans import Plans
from infoloop.online.design.signals import Signals
from infoloop.online.estimation.arx import ArxSnapshot
from infoloop.online.learner import Learner
from infoloop.online.monitoring.sensors import StuckSensors
from infoloop.online.safety.actuators import Actuators
from infoloop.online.safety.backup import steered
from infoloop.online.safety.constraints import ChanceConstraints
from infoloop.online.safety.margins import Prospect
from infoloop.online.safety.trust_region import TrustRegion
from infoloop.online.snapshot import Stateful
from infoloop.online.spec import SessionSpec

# An excess, in rooms, above which a plan is not safe.
_TOLERANCE = 0.05
# A model with fewer degrees of freedom is a worse guide than the measurements alone.
_LEAST_FREEDOM = 60
# Squared errors, over so many steps, this many times larger than expected mean that the plant has changed.
_UNREST_STEPS, _UNREST = 16, 4.0
# The longest that an ending or a recovery may steer, in memories of the plant, and the range of a memory in steps.
_TAPER, _TAPER_MEMORY = 4, (12, 256)
# The most steps that a plan is followed for, and that an envelope serves.
_PLAN_LIFE, _ENVELOPE_LIFE = 3, 4

NO_SAFE_PLAN = Notice("no_safe_plan", "no input is sure to keep the outputs inside their limits; this is the safest")
BLIND = Notice("missing_values", "readings are missing or wild, so the limits cannot be watched; exploring has paused")
AFTER_GAP = Notice("gap", "the outputs cannot be predicted so soon after a gap; exploring has paused")

Explore = Callable[[Plans, Prospect], Array]
"""Proposes a plan."""


class SafetyFilter(Stateful):
    """Lets through as much of an exploring input as leaves it safe to go to rest right afterwards.

    So safety never hangs on a clever plan being played out, and an experiment may end at any step. Where noise or a new
    model has made rest unsafe all the same, it steers. Until a `fence` sees the inputs' effect, and whenever it is too
    vague to vouch even for rest, it probes with a random input. Every input stays within the `envelope` of evidence.
    """

    def __init__(self, spec: SessionSpec, actuators: Actuators, signals: Signals, looks_ahead: bool) -> None:
        self.spec, self.actuators = spec, actuators
        self.envelope = TrustRegion(actuators, signals, spec.model.max_delay)
        self.plan_life, self.longest_life = 0, _PLAN_LIFE if looks_ahead else 1
        self.fence: ChanceConstraints | None = None
        self.limits = np.array(
            [
                [-math.inf if output.min is None else output.min for output in spec.outputs],
                [math.inf if output.max is None else output.max for output in spec.outputs],
            ]
        )
        self.unrest = np.ones(len(spec.outputs))
        self.freezing, self.frozen = StuckSensors(len(spec.outputs)), -1
        self.blind = self.stopping = self.troubled = self.next_renewal = 0

    def crossing(self, x: Array) -> Notice | None:
        """Names the first output that is outside its limits."""
        if (index := _first_outside(x, self.limits)) < 0:
            return None
        message = f"output {self.spec.outputs[index].name!r} read {x[index]:.6g}, outside its limits"
        return Notice("limit_crossed", f"{message}; exploring has paused until it is back")

    def watch(self, learner: Learner, x: Array) -> None:
        """Follow the sensors, and how well the model has predicted lately."""
        history, screen = learner.history, learner.screen
        self.frozen = self.freezing.first(x, screen.resolution, self.limits)
        self.blind = 0 if history.measured else self.blind + 1
        self.plan_life = max(self.plan_life - 1, 0)
        if math.isnan(screen.surprise):
            return
        if _follow_errors(self.unrest, history.rows[history.now], screen.expected) > _UNREST and self.fence:
            self.next_renewal = min(self.next_renewal, self.fence.made + _UNREST_STEPS // 2)

    def renew(self, learner: Learner, knots: MoveBlocking) -> None:
        """Build a new fence if one is due, or if plans have other knots now; and keep the envelope up to date."""
        posterior, history = learner.guard, learner.history
        if self.fence and self.fence.knots.reach != knots.reach:
            self.fence, self.plan_life = None, 0
        due = not self.fence or history.length >= self.next_renewal
        if due and posterior and posterior.freedom >= _LEAST_FREEDOM and posterior.excited:
            self.fence = ChanceConstraints(
                self.spec, ArxSnapshot(posterior), knots, self.limits - learner.origin, history
            )
            self.next_renewal = history.length + posterior.shelf_life(least=4)
        if due or history.length % _ENVELOPE_LIFE == 0:
            self.envelope.renew(history, self.limits - learner.origin, self.fence is not None and self.fence.prompt)

    def choose(
        self, learner: Learner, horizon: Horizon, t: int, previous: Array, explore: Explore | None
    ) -> tuple[Array, Notice | None]:
        """The next input, and what is wrong. Without `explore` the input only keeps the outputs safe."""
        history, inputs, fence = learner.history, len(previous), self.fence
        notice, explore = BLIND if self.blind > 1 else None, None if self.blind else explore
        pushes = self.envelope.follow(previous)
        if fence and (pause := self._pause(learner, fence)):
            # A probe is no substitute: the evidence is now of inputs that were safe only as a model chose them.
            self.plan_life = 0
            return np.zeros(inputs), notice or pause
        prospect = fence and fence.ahead(history, self.unrest)
        if not (fence and prospect):
            return self._probe(learner, t, pushes) if explore else np.zeros(inputs), notice
        region = Plans(self.actuators, fence.knots, previous, self._amplitude(fence), pushes)
        steerable, excess = prospect.terms.steerable, math.inf
        if explore and steerable:
            # The last plan goes on if it is young and still safe; otherwise a new one is searched.
            for fresh in (False, True) if self.plan_life else (True,):
                horizon.plan = explore(region, prospect) if fresh else horizon.knots.shifted(horizon.plan)
                horizon.plan[:inputs] = u = region.nearest(horizon.plan[:inputs])
                planned, halted = prospect.paths(horizon.plan), prospect.paths(region.halting(u))
                excess = min(prospect.excess(planned), prospect.excess(halted))
                if excess <= 0 and prospect.excess(halted, halted=True) <= 0:
                    self.plan_life = self.longest_life if fresh else self.plan_life
                    return u, notice
        self.plan_life = 0
        first, safe = self._safest(prospect, region)
        vague = min(excess, prospect.excess(safe)) > _TOLERANCE
        if vague and not self.stopping and prospect.excess(safe[:1]) > _TOLERANCE:
            return first, NO_SAFE_PLAN
        if not explore:
            return first, notice
        if vague or not steerable:
            # Only new data can sharpen a vague model, so probing goes on.
            u = region.nearest(first + self._probe(learner, t, pushes, unseen=not steerable))
            horizon.plan = region.halting(u)
            planned = halted = prospect.paths(horizon.plan)
        return first + _share(prospect, safe, planned, halted) * (u - first), notice

    def _pause(self, learner: Learner, fence: ChanceConstraints) -> Notice | None:
        """Why the plant's state is not known, if it is not."""
        if self.frozen >= 0:
            message = f"output {self.spec.outputs[self.frozen].name!r} has stopped changing, so exploring has paused"
            return Notice("stuck_sensor", f"{message}; check its sensor")
        return AFTER_GAP if learner.history.known < fence.belief.depth else None

    def _amplitude(self, fence: ChanceConstraints) -> Array:
        amplitude = self.envelope.amplitude
        if not (steps := max(self.stopping, self.troubled)):
            return amplitude
        # Steering can put off the return to rest for ever, and a flawed model's can keep the trouble going that it is
        # meant to end. So its share of the input tapers away.
        return amplitude * max(1 - steps / (_TAPER * np.clip(fence.belief.memory, *_TAPER_MEMORY)), 0) ** 2

    def _safest(self, prospect: Prospect, region: Plans) -> tuple[Array, Array]:
        """The input after which rest is safest, and the paths that they give.

        An experiment that is ending steers only where the mean model says that it must.
        """
        plan, paths = region.retreat, prospect.paths(region.retreat)
        if prospect.excess(paths[:1] if self.stopping else paths) > 0:
            plan, paths = steered(prospect, region, paths)
        return plan[: len(self.spec.inputs)], paths

    def _probe(self, learner: Learner, t: int, pushes: Array, unseen: bool = False) -> Array:
        return self.envelope.probe(learner.history, self.limits - learner.origin, t, pushes, unseen)


def _share(prospect: Prospect, safe: Array, planned: Array, halted: Array) -> float:
    """How much of the way from the safest input to the exploring one may be gone, given the paths of each.

    As much as keeps the margins, if rest follows at once or if the whole plan does; but no more than keeps the lesser
    margins of a plan that is cut short.
    """
    if (share := prospect.boldest_share(safe, halted)) < 1:
        share = max(share, prospect.boldest_share(safe, planned))
    return min(share, prospect.boldest_share(safe, halted, halted=True))


@kernel
def _first_outside(x: Array, limits: Array) -> int:
    for i in range(len(x)):
        if x[i] < limits[0, i] or x[i] > limits[1, i]:
            return i
    return -1


@kernel
def _follow_errors(unrest: Array, row: Array, expected: Array) -> float:
    """Update each output's recent squared error over what was expected. Returns the largest."""
    worst = 0.0
    for i in range(len(unrest)):
        unrest[i] += (min(((row[i] - expected[0, i]) / expected[1, i]) ** 2, 400) - unrest[i]) / _UNREST_STEPS
        worst = max(worst, unrest[i])
    return worst
