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
from infoloop.online.estimation.model import Estimator, Model
from infoloop.online.safety.actuators import Actuators
from infoloop.online.safety.constraints import ChanceConstraints
from infoloop.online.safety.evidence import Evidence
from infoloop.online.safety.forecast import Forecast, backtest
from infoloop.online.safety.trust_region import TrustRegion
from infoloop.online.settings import Settings
from infoloop.online.snapshot import Stateful
from infoloop.online.spec import SessionSpec


class SafetyFilter(Stateful):
    """Keeps the `evidence`, the trust `region` and, once there is a model, the `constraints`."""

    def __init__(self, spec: SessionSpec, settings: Settings, actuators: Actuators) -> None:
        self.spec, self.settings, self.actuators = spec, settings, actuators
        self.evidence, self.region = Evidence(spec, settings), TrustRegion(settings, actuators, spec.model.max_delay)
        self.constraints: ChanceConstraints | None = None
        self.worst_errors, self.inflation = (
            np.zeros((settings.near_times(spec.model.max_delay), spec.limited)),
            np.ones(spec.limited),
        )
        self.reserve, self.next_renewal, self.next_region = settings.reserve, 0, 0

    @property
    def started(self) -> bool:
        """Whether there is a model in which an output answers."""
        return self.evidence.answered and self.constraints is not None

    def renew(self, estimator: Estimator | None, history: History, limits: Array, blocking: MoveBlocking) -> None:
        """Freeze the posterior anew if that is due, or if plans have another blocking; and weigh the evidence again."""
        s, old = self.settings, self.constraints
        if (
            history.length >= self.next_renewal
            and estimator
            and estimator.freedom >= s.least_freedom
            and estimator.excited
        ):
            self._constrain(estimator.freeze(), history, limits, blocking)
            self.next_renewal = history.length + estimator.shelf_life(least=s.rise)
        elif old and old.blocking.reach != blocking.reach:
            self._constrain(old.model, history, limits, blocking)
        if history.length >= self.next_region:
            self.next_region = history.length + min(max(2 * history.length // s.memory, s.rise), s.slow_lag)
            self.evidence.add_readings(history)
            rows = self.constraints and self.constraints.rows
            good = self.evidence.curvature <= s.suspicion and self.inflation.max() <= s.poor_backtest**2
            self.region.renew(
                history, self.evidence.short_of_runaway(limits), self.evidence, rows.gains if rows and good else None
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
        return forecast.admits(plans.ramp_after(u), self.evidence.delays)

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

    def _constrain(self, model: Model, history: History, limits: Array, blocking: MoveBlocking) -> None:
        s, evidence, old = self.settings, self.evidence, self.constraints
        evidence.add_curves(model.nonlinearity(history), history.readings(), limits)
        limits, reserve = evidence.short_of_runaway(limits), max(self.reserve, s.nonlinear_reserve * evidence.nonlinear)
        self.constraints = new = ChanceConstraints(
            self.spec, s, model, blocking, history, limits, reserve, evidence.nonlinear
        )
        # Errors beyond what the outputs did at all are those of a model that exploded, and say nothing of this one.
        self.worst_errors = np.minimum(
            self.worst_errors * (old.room / new.room if old else 0), np.ptp(new.seen, axis=0) / 2
        )
        if new.rows:
            evidence.add_dead_times(new.rows.dead_times)
