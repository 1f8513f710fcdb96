"""The receding horizon: a plan that is shifted and improved at every step, and the models that it is judged by."""

import numpy as np

from infoloop.arrays import Array, kernel
from infoloop.online.actuators import Actuators
from infoloop.online.belief import Belief
from infoloop.online.knots import Knots
from infoloop.online.outlook import Outlook
from infoloop.online.quadratic import maximise
from infoloop.online.region import Region, Rows
from infoloop.online.signals import Signals
from infoloop.online.snapshot import Stateful
from infoloop.online.spec import SessionSpec

# The most knots, and the most values, of a plan: each kind of constraint makes a value dearer to search.
_FREE_PLAN, _RATE_LIMITED_PLAN, _GUARDED_PLAN = (32, 216), (24, 72), (12, 48)
_LONGEST_REACH = 1024
# A constrained search tries a second start once in this many searches.
_RESTART = 4
_JITTER = 0.15


class Horizon(Stateful):
    """Holds the last `plan`, on `knots` that follow the plant's dynamics, and the `outlook` that values plans."""

    def __init__(self, spec: SessionSpec, actuators: Actuators, signals: Signals) -> None:
        self.spec, self.actuators, self.signals = spec, actuators, signals
        self.knots, self.plan = Knots(1, 1), np.zeros(len(spec.inputs))
        self.outlook: Outlook | None = None
        self.searches = 0

    def fit_to(self, belief: Belief, samples: float) -> None:
        """Reach as far as the plant remembers, but not beyond what the data can tell."""
        unguarded = _RATE_LIMITED_PLAN if self.actuators.rate_limited else _FREE_PLAN
        knots, values = _GUARDED_PLAN if self.spec.limited else unguarded
        count = max(min(knots, values // belief.inputs), 4)
        if (reach := self.spec.design.horizon or 1) == 1:
            reach = int(max(min(belief.memory, samples / 2, _LONGEST_REACH, 2 * count**2), count))
            if 0.8 < reach / self.knots.reach < 1.25:
                return
        if reach == self.knots.reach:
            return
        before, self.knots, self.outlook = self.knots, Knots(count, reach), None
        self.plan = (before.weights(self.knots.times[:-1]) @ self.plan.reshape(before.count, -1)).ravel()

    def advance(self, G: Array, g: Array, previous: Array, t: int) -> Array:
        """Shift and improve the plan where only the inputs are limited. Returns its first input."""
        actuators = self.actuators
        if actuators.rate_limited:
            region = Region(actuators, self.knots, previous, np.ones(len(previous)))
            self.plan = self.improved(self.knots.shifted(self.plan), G, g, region, t)
        else:
            self.plan = _best_on_box(G, g, actuators.low, actuators.high, self.knots.shifted(self.plan))
        return self.plan[: len(previous)]

    def improved(self, plan: Array, G: Array, g: Array, region: Region, t: int, outputs: Rows | None = None) -> Array:
        """A plan in the region with a high plan' G plan + 2 g' plan, searched from `plan` and from its opposite."""
        low, high = region.low, region.high
        # At a steady input the slope hides what a dither would bring, so the start is shaken.
        best = region.ascended(plan + _JITTER * (high - low) / 2 * self.signals.shake(t, len(plan)), G, g, outputs)
        self.searches += 1
        if self.searches % _RESTART:
            return best
        start = maximise(G, g, low, high, (low + high - plan)[None]) if self.searches % (2 * _RESTART) else -plan
        other = region.ascended(region.ascended(start, G, g, outputs), G, g, outputs)
        return max(best, other, key=lambda found: found @ (G @ found + 2 * g))


@kernel
def _best_on_box(G: Array, g: Array, lowest: Array, highest: Array, plan: Array) -> Array:
    """Search from the plan, from its opposite, and from where the state alone points."""
    low, high, starts = np.empty(len(g)), np.empty(len(g)), np.empty((3, len(g)))
    for i in range(len(g)):
        low[i], high[i] = lowest[i % len(lowest)], highest[i % len(lowest)]
        starts[0, i], starts[1, i], starts[2, i] = plan[i], low[i] + high[i] - plan[i], high[i] if g[i] > 0 else low[i]
    return maximise(G, g, low, high, starts)
