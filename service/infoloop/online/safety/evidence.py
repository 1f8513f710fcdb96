"""What the measurements have shown of the plant, beyond any one model of it."""

import numpy as np

from infoloop.arrays import Array
from infoloop.online.estimation.history import History
from infoloop.online.estimation.model import Nonlinearity
from infoloop.online.settings import Settings
from infoloop.online.snapshot import Stateful
from infoloop.online.spec import SessionSpec


class Evidence(Stateful):
    """Which limited outputs answer the inputs, how soon, and whether in proportion."""

    def __init__(self, spec: SessionSpec, settings: Settings) -> None:
        self.spec, self.settings = spec, settings
        self.dead_times = np.full((spec.limited, len(spec.inputs)), np.inf)
        """The shortest that have shown; infinite where no effect has."""
        self.delays, self.answered = self.dead_times.min(axis=1), False
        self.alive = np.zeros(spec.limited)
        """1 for an output that has answered while it varied far more than it did at its quietest."""
        self.quietest, self.stirred = np.full(spec.limited, np.inf), False
        self.curvature = 0.0
        """The standard errors of the clearest curve in a gain. It stays once it is significant."""
        self.runaway = np.zeros(len(spec.outputs))
        """The level inside its limits at which each output would run away, or 0."""

    @property
    def nonlinear(self) -> bool:
        return bool(self.curvature > self.settings.significance)

    def add_dead_times(self, dead_times: Array) -> None:
        """A young model of a silent plant often shows a spurious effect, so only a live output's stays."""
        self.dead_times = np.minimum(np.where(self.alive[:, None] > 0, self.dead_times, np.inf), dead_times)
        self.delays, self.answered = self.dead_times.min(axis=1), bool(np.isfinite(self.dead_times).any())

    def add_readings(self, history: History) -> None:
        if not self.alive.all() and history.length >= (window := 2 * self.settings.slow_lag):
            x = history.x(history.keep)[:, self.spec.limited_outputs()]
            self.quietest = np.minimum(self.quietest, lately := x[-window:].std(axis=0))
            stirred = np.maximum(lately, x.std(axis=0)) > self.settings.suspicion * self.quietest
            self.alive = np.maximum(self.alive, stirred & np.isfinite(self.delays))
            self.stirred |= bool(stirred.any())

    def add_curves(self, found: Nonlinearity, x: Array, limits: Array) -> None:
        """A runaway is believed if it explains more than an input's curve does, and lies beyond the readings `x`."""
        s, limited = self.settings, self.spec.limited_outputs()
        if not self.nonlinear:
            self.curvature = np.maximum(found.input_curve, np.abs(found.own_curve))[limited].max()
        for i in limited:
            sign, score, level = np.sign(found.own_curve[i]), abs(found.own_curve[i]), abs(found.runaway[i])
            if score > max(s.significance, found.input_curve[i]) and level > (sign * x[:, i]).max():
                self.runaway[i] = sign * level if level < sign * limits[int(sign > 0), i] < np.inf else 0
            elif score < s.suspicion:
                self.runaway[i] = 0

    def short_of_runaway(self, limits: Array) -> Array:
        """The limits, moved half-way to any runaway: that is where the gain has doubled."""
        return np.where([self.runaway < 0, self.runaway > 0], self.runaway / 2, limits)
