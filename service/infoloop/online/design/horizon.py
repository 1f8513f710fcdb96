"""The receding horizon: a plan that is shifted and improved at every step, and the models that it is judged by."""

import numpy as np

from infoloop.arrays import Array, kernel
from infoloop.online.design.beam import Corridor
from infoloop.online.design.blocking import LONGEST_REACH, MoveBlocking
from infoloop.online.design.criterion import InformationCriterion
from infoloop.online.design.plans import Plans
from infoloop.online.design.quadratic import maximise
from infoloop.online.estimation.history import History
from infoloop.online.estimation.model import Estimator, Model
from infoloop.online.snapshot import Stateful
from infoloop.online.spec import SessionSpec


class Horizon(Stateful):
    """Holds the last `plan`, on a `blocking` that follows the plant's dynamics, and the `criterion` that values it."""

    def __init__(self, spec: SessionSpec, change: Array, rate_limited: bool) -> None:
        self.spec = spec
        # The most moves, and the most values, of a plan: constraints make a value dearer to search.
        moves, values = (24, 48) if spec.limited else (24, 72) if rate_limited else (32, 216)
        self.count = max(min(moves, values // len(spec.inputs)), 4)
        # The safety filter must see the whole way to rest.
        self.shortest = int(min(1 + 1 / change.min(), LONGEST_REACH)) if spec.limited else 1
        self.blocking = MoveBlocking(self.count, self.shortest)
        self.plan = np.zeros(self.blocking.count * len(spec.inputs))
        self.criterion: InformationCriterion | None = None
        self.coming: InformationCriterion | None = None
        self.next_renewal = 0

    def renew(self, estimator: Estimator | None, history: History, orders_stated: bool) -> None:
        """Start on a new criterion if one is due, or work on it, and take it when it is ready."""
        if coming := self.coming:
            if coming.prepare():
                self._move_to(coming.blocking)
                self.criterion, self.coming = coming, None
        elif history.length < self.next_renewal or not estimator:
            return
        elif not estimator.excited:
            # A stale plan may be what holds the input still. A random one moves it again.
            self.criterion = None
        elif estimator.warmed_up(history):
            # The weight of information at a plan's end. Under limits far plans are seldom played, so it is less.
            model, discount = estimator.freeze(), 1e-8 if self.spec.limited else 0.6
            weights = None if orders_stated else history.output_weights()
            self.coming = InformationCriterion(model, self._blocking_for(model, estimator.weight), discount, weights)
            self.next_renewal = history.length + estimator.shelf_life(least=8)

    def ready(self, history: History) -> bool:
        criterion = self.criterion
        return criterion is not None and history.known >= criterion.model.depth and criterion.usable

    def quadratic(self, history: History) -> tuple[Array, Array] | None:
        """The criterion's value of plans from the present state, if it has one."""
        return self.criterion.quadratic(history) if self.criterion and self.ready(history) else None

    def shift(self) -> Array:
        """Go on with the plan. Like the next two methods, it returns the plan's first input."""
        self.plan = self.blocking.shifted(self.plan)
        return self.plan[: len(self.spec.inputs)]

    def improve(self, G: Array, g: Array, bounds: Array) -> Array:
        """Shift the plan, and improve it on a box."""
        self.plan = _best_on_box(G, g, bounds[0], bounds[1], self.blocking.shifted(self.plan))
        return self.plan[: len(self.spec.inputs)]

    def search(self, G: Array, g: Array, plans: Plans, corridor: Corridor | None = None) -> Array:
        """Find a new plan under constraints."""
        self.plan = plans.best(G, g, corridor)
        return self.plan[: len(self.spec.inputs)]

    def _blocking_for(self, model: Model, samples: float) -> MoveBlocking:
        """Reach as far as the plant remembers, but not beyond what the data can tell."""
        present = self.blocking.reach
        if (reach := self.spec.design.horizon) is None:
            reach = int(max(min(model.memory, samples / 2, LONGEST_REACH, 2 * self.count**2), self.count))
            reach = present if 0.8 < reach / present < 1.25 else reach
        reach = max(reach, self.shortest)
        return self.blocking if reach == present else MoveBlocking(self.count, reach)

    def _move_to(self, blocking: MoveBlocking) -> None:
        if blocking.reach != (old := self.blocking).reach:
            self.plan = (old.weights(blocking.times[:-1]) @ self.plan.reshape(old.count, -1)).ravel()
            self.blocking = blocking


@kernel
def _best_on_box(G: Array, g: Array, lowest: Array, highest: Array, plan: Array) -> Array:
    """Search from the plan, from its opposite, and from where the state alone points."""
    low, high, starts = np.empty(len(g)), np.empty(len(g)), np.empty((3, len(g)))
    for i in range(len(g)):
        low[i], high[i] = lowest[i % len(lowest)], highest[i % len(lowest)]
        starts[0, i], starts[1, i], starts[2, i] = plan[i], low[i] + high[i] - plan[i], high[i] if g[i] > 0 else low[i]
    return maximise(G, g, low, high, starts)
