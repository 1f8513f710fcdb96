"""A predictive safety filter (Wabersich and Zeilinger, 2021), whose backup policy is the ramp to rest.

Given a proposal p from inside the input trust region, and the backup's own next input b, it applies

    u = b + a (p - b),   with the largest a in [0, 1] for which "u, then ramp to rest" keeps the chance constraints.

So rest is always a safe next move, and safety never hangs on a plan being played out. Where noise or a new model has
put the backup itself inside a margin, only inputs that surely make that no worse pass.
"""

import numpy as np

from infoloop.arrays import Array
from infoloop.online.design.blocking import MoveBlocking
from infoloop.online.design.plans import Plans
from infoloop.online.estimation.history import History
from infoloop.online.estimation.model import Estimator, Model, Nonlinearity
from infoloop.online.safety.actuators import Actuators
from infoloop.online.safety.constraints import ChanceConstraints, near_times
from infoloop.online.safety.forecast import Forecast, backtest
from infoloop.online.safety.trust_region import TrustRegion
from infoloop.online.settings import Settings
from infoloop.online.snapshot import Stateful
from infoloop.online.spec import SessionSpec


class SafetyFilter(Stateful):
    """Keeps the trust `region` and, once there is a model, the `constraints`.

    `dead_times`, (limited outputs, inputs), are the shortest that have shown, and `delays` each output's least. Both
    are infinite until it has answered. `curvature` is the test for nonlinearity, which stays once it is significant.
    """

    def __init__(self, spec: SessionSpec, settings: Settings, actuators: Actuators) -> None:
        self.spec, self.settings, self.actuators = spec, settings, actuators
        self.region = TrustRegion(settings, actuators, spec.model.max_delay)
        self.constraints: ChanceConstraints | None = None
        self.dead_times, self.delays = np.full((spec.limited, len(spec.inputs)), np.inf), np.full(spec.limited, np.inf)
        self.worst_errors, self.inflation = np.zeros((near_times(spec, settings), spec.limited)), np.ones(spec.limited)
        self.alive, self.quietest = np.zeros(spec.limited), np.full(spec.limited, np.inf)
        self.runaway = np.zeros(len(spec.outputs))
        self.answered, self.stirred, self.curvature = False, False, 0.0
        self.reserve, self.next_renewal, self.next_region = settings.reserve, 0, 0

    def renew(self, estimator: Estimator | None, history: History, limits: Array, blocking: MoveBlocking) -> None:
        """Freeze the posterior anew if that is due, and keep the trust region up to date."""
        s = self.settings
        ready = estimator and estimator.freedom >= s.least_freedom and estimator.excited
        moved = self.constraints and self.constraints.blocking.reach != blocking.reach
        if estimator and ready and (moved or history.length >= self.next_renewal):
            self.constraints = self._constraints(estimator.freeze(), history, limits, blocking)
            self.next_renewal = history.length + estimator.shelf_life(least=s.rise)
        elif self.constraints and moved:
            self.constraints = self._constraints(self.constraints.model, history, limits, blocking)
        if history.length >= self.next_region:
            self.next_region = history.length + min(max(history.length // s.memory * s.rise // 2, s.rise), s.slow_lag)
            self._listen(history)
            limits = self.constraints.limits if self.constraints else limits
            rows = self.constraints and self.constraints.rows
            good = rows and self.curvature <= s.suspicion and self.inflation.max() <= s.poor_backtest**2
            self.region.renew(
                history, limits, self.dead_times, bool(self.alive.all()), rows.gains if rows and good else None
            )

    def watch(self, innovations: Array) -> None:
        """Backtest the predictions on the newest reading."""
        if rows := self.constraints and self.constraints.rows:
            s, noise = self.settings, (rows.noise_response, rows.noise_variance)
            self.inflation = backtest(self.worst_errors, innovations, *noise, 1 - 1 / s.memory, s.usual_peak)

    def back_off(self, history: History) -> None:
        """Never repeat what led to a crossing."""
        self.region.back_off(history)
        self.reserve, self.next_renewal = self.settings.back_off, 0

    def forecast(self, history: History, plans: Plans) -> Forecast | None:
        """The constraints from the present state. None without a model, or with one that explodes."""
        constraints = self.constraints
        if not (constraints and constraints.rows):
            return None
        return Forecast(constraints.rows, self.settings, constraints.model.state(history), self.inflation, plans.backup)

    def passes(self, u: Array, forecast: Forecast, plans: Plans) -> bool:
        return forecast.admits(plans.ramp_after(u), self.delays)

    def admit(self, proposal: Array, forecast: Forecast, plans: Plans) -> Array:
        """The equation above, by bisection."""
        if self.passes(proposal, forecast, plans):
            return proposal
        backup = safe = plans.backup[: len(proposal)]
        share, way = 0.0, proposal - backup
        for halvings in range(1, 7):
            u = self.actuators.on_grid(backup + (share + 0.5**halvings) * way, backup)
            if self.passes(u, forecast, plans):
                safe, share = u, share + 0.5**halvings
        return safe

    def _listen(self, history: History) -> None:
        """An output is `alive` once the model sees an input's effect while it varies far more than it once did."""
        if not self.alive.all() and history.length >= (window := 2 * self.settings.slow_lag):
            x = history.x(history.keep)[:, self.spec.limited_outputs()]
            self.quietest = np.minimum(self.quietest, lately := x[-window:].std(axis=0))
            stirred = np.maximum(lately, x.std(axis=0)) > self.settings.suspicion * self.quietest
            self.alive = np.maximum(self.alive, stirred & np.isfinite(self.delays))
            self.stirred |= bool(stirred.any())

    def _short_of_runaway(self, limits: Array, x: Array, found: Nonlinearity) -> Array:
        """Where an output would run away inside its limit, the limit moves to half-way, where the gain has doubled.

        That is believed if it explains more than an input's curve does, and the output has not been there already.
        """
        s, limits = self.settings, limits.copy()
        for i in self.spec.limited_outputs():
            sign, evidence = np.sign(found.own_curve[i]), abs(found.own_curve[i])
            level, side = abs(found.runaway[i]), int(sign > 0)
            if evidence > max(s.significance, found.input_curve[i]) and level > (sign * x[:, i]).max():
                self.runaway[i] = sign * level if level < sign * limits[side, i] < np.inf else 0
            elif evidence < s.suspicion:
                self.runaway[i] = 0
            if self.runaway[i]:
                limits[int(self.runaway[i] > 0), i] = self.runaway[i] / 2
        return limits

    def _constraints(self, model: Model, history: History, limits: Array, blocking: MoveBlocking) -> ChanceConstraints:
        s, old = self.settings, self.constraints
        found = model.nonlinearity(history)
        limits = self._short_of_runaway(limits, history.readings(), found)
        if self.curvature <= s.significance:
            self.curvature = np.maximum(found.input_curve, np.abs(found.own_curve) * (self.runaway != 0))[
                self.spec.limited_outputs()
            ].max()
        nonlinear = bool(self.curvature > s.significance)
        reserve = max(self.reserve, s.nonlinear_reserve * nonlinear)
        new = ChanceConstraints(self.spec, s, model, blocking, history, limits, reserve, nonlinear)
        # Errors beyond what the outputs did at all are those of a model that exploded, and say nothing of this one.
        self.worst_errors = np.minimum(self.worst_errors * (old.room / new.room if old else 0), new.swing / 2)
        if new.rows:
            # A young model of a silent plant often shows a spurious effect, so only a live output's stays.
            kept = np.where(self.alive[:, None] > 0, self.dead_times, np.inf)
            self.dead_times = np.minimum(kept, new.rows.dead_times)
            self.delays, self.answered = self.dead_times.min(axis=1), bool(np.isfinite(self.dead_times).any())
        return new
