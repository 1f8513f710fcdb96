"""The receding horizon: a plan that is shifted and improved at every step, and the models that it is judged by."""

import numpy as np

from infoloop.arrays import Array, kernel
from infoloop.online.design.blocking import MoveBlocking
from infoloop.online.design.criterion import InformationCriterion
from infoloop.online.design.plans import Plans
from infoloop.online.design.quadratic import maximise
from infoloop.online.design.rules import warmed_up
from infoloop.online.estimation.arx import ArxSnapshot
from infoloop.online.estimation.history import History
from infoloop.online.learner import Learner
from infoloop.online.safety.actuators import Actuators
from infoloop.online.snapshot import Stateful
from infoloop.online.spec import SessionSpec

# The most knots, and the most values, of a plan: constraints make a value dearer to search.
_FREE_PLAN, _RATE_LIMITED_PLAN, _GUARDED_PLAN = (32, 216), (24, 72), (24, 48)
_LONGEST_REACH = 1024
# The weight of information at the end of a plan. Under limits far plans are seldom played, so it is less.
_DISCOUNT, _GUARDED_DISCOUNT = 0.6, 1e-5


class Horizon(Stateful):
    """Holds the last `plan`, on `knots` that follow the plant's dynamics, and the `outlook` that values plans."""

    def __init__(self, spec: SessionSpec, actuators: Actuators) -> None:
        self.spec, self.actuators = spec, actuators
        unguarded = _RATE_LIMITED_PLAN if actuators.rate_limited else _FREE_PLAN
        knots, values = _GUARDED_PLAN if spec.limited else unguarded
        self.count = max(min(knots, values // len(spec.inputs)), 4)
        # The guard must see the whole way to rest.
        self.shortest = int(min(1 + 1 / actuators.change.min(), _LONGEST_REACH)) if spec.limited else 1
        self.knots = MoveBlocking(self.count, self.shortest)
        self.plan = np.zeros(self.knots.count * len(spec.inputs))
        self.outlook: InformationCriterion | None = None
        self.coming: InformationCriterion | None = None
        self.next_renewal = 0

    def renew(self, learner: Learner) -> None:
        """Start on a new outlook if one is due, or work on it, and take it when it is ready."""
        model, history = learner.model, learner.history
        if coming := self.coming:
            if coming.prepare():
                self._move_to(coming.knots)
                self.outlook, self.coming = coming, None
        elif history.length < self.next_renewal or not model:
            return
        elif not model.excited:
            # A stale plan may be what holds the input still. A random one moves it again.
            self.outlook = None
        elif warmed_up(model, history.known):
            belief, discount = ArxSnapshot(model), _GUARDED_DISCOUNT if self.spec.limited else _DISCOUNT
            weights = None if learner.stated else learner.output_weights()
            self.coming = InformationCriterion(belief, self._knots_for(belief, model.weight), discount, weights)
            self.next_renewal = history.length + model.shelf_life(least=8)

    def quadratic(self, history: History) -> tuple[Array, Array] | None:
        """The outlook's value of plans from the present state, if it has one."""
        outlook = self.outlook
        return outlook.quadratic(history) if outlook and history.known >= outlook.belief.depth else None

    def advance(self, G: Array, g: Array, previous: Array) -> Array:
        """Shift and improve the plan where only the inputs are limited. Returns its first input."""
        actuators = self.actuators
        if actuators.rate_limited:
            bounds = np.array([actuators.low, actuators.high])
            self.plan = Plans(actuators, self.knots, previous, np.ones(len(previous)), bounds).best(G, g)
        else:
            self.plan = _best_on_box(G, g, actuators.low, actuators.high, self.knots.shifted(self.plan))
        return self.plan[: len(previous)]

    def _knots_for(self, belief: ArxSnapshot, samples: float) -> MoveBlocking:
        """Reach as far as the plant remembers, but not beyond what the data can tell."""
        if (reach := self.spec.design.horizon) is None:
            reach = int(max(min(belief.memory, samples / 2, _LONGEST_REACH, 2 * self.count**2), self.count))
            reach = self.knots.reach if 0.8 < reach / self.knots.reach < 1.25 else reach
        reach = max(reach, self.shortest)
        return self.knots if reach == self.knots.reach else MoveBlocking(self.count, reach)

    def _move_to(self, knots: MoveBlocking) -> None:
        if knots.reach != self.knots.reach:
            self.plan = (self.knots.weights(knots.times[:-1]) @ self.plan.reshape(self.knots.count, -1)).ravel()
            self.knots = knots


@kernel
def _best_on_box(G: Array, g: Array, lowest: Array, highest: Array, plan: Array) -> Array:
    """Search from the plan, from its opposite, and from where the state alone points."""
    low, high, starts = np.empty(len(g)), np.empty(len(g)), np.empty((3, len(g)))
    for i in range(len(g)):
        low[i], high[i] = lowest[i % len(lowest)], highest[i % len(lowest)]
        starts[0, i], starts[1, i], starts[2, i] = plan[i], low[i] + high[i] - plan[i], high[i] if g[i] > 0 else low[i]
    return maximise(G, g, low, high, starts)
