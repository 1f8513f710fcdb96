"""The state machine that says what the input does.

    phase        while                                                      the input
    ending       the experiment has been given a reason to end              ramps to rest
    recovering   a limit is crossed, or the outputs cannot be watched       ramps to rest
    starting     outputs have limits, and none has answered an input yet    probes, through the filter
    exploring    otherwise                                                  follows the design, through the filter

The first row that applies is the phase. It works in scaled inputs, and depends on the data and the seed alone.
"""

from typing import Literal

from infoloop.arrays import Array
from infoloop.notices import Notice
from infoloop.online.design.designer import Designer
from infoloop.online.design.plans import Plans
from infoloop.online.design.signals import Signals
from infoloop.online.estimation.history import History
from infoloop.online.estimation.model import Estimator
from infoloop.online.learner import Learner
from infoloop.online.monitoring.crossings import Crossings
from infoloop.online.monitoring.sensors import StuckSensors
from infoloop.online.safety.actuators import Actuators, Travel
from infoloop.online.safety.filter import SafetyFilter
from infoloop.online.safety.forecast import Forecast
from infoloop.online.settings import Settings
from infoloop.online.snapshot import Stateful
from infoloop.online.spec import SessionSpec

Phase = Literal["starting", "exploring", "recovering", "ending"]

_PAUSED = "exploring has paused"
_BLIND = Notice("missing_values", f"readings are missing or wild, so the limits cannot be watched; {_PAUSED}")
_AFTER_GAP = Notice("gap", f"the outputs cannot be predicted so soon after a gap; {_PAUSED}")
_NO_SAFE_PLAN = Notice("no_safe_plan", "an output is expected to pass a limit; no input may make that worse")


class Supervisor(Stateful):
    """Each step it must `watch` the measurement, and then `choose` the input."""

    def __init__(self, spec: SessionSpec, settings: Settings, actuators: Actuators, signals: Signals) -> None:
        self.spec, self.settings, self.actuators, self.signals = spec, settings, actuators, signals
        self.designer = Designer(spec, signals, actuators.bounds, actuators.change)
        self.safety = SafetyFilter(spec, settings, actuators) if spec.limited else None
        self.crossings, self.sensors = Crossings(spec, settings), StuckSensors(settings, spec)
        self.travel = Travel(actuators)
        self.stuck, self.blind, self.restarts, self.plan_life = -1, 0, 0, 0

    def watch(self, learner: Learner, x: Array, t: int, previous: Array) -> Notice | None:
        """Follow the outputs and their sensors. Returns why the experiment cannot go on, if it cannot."""
        if not (safety := self.safety):
            return None
        crossings, monitor, history = self.crossings, learner.monitor, learner.history
        if crossings.check(t, x, learner.origin, monitor):
            safety.back_off(history)
        safety.watch(monitor.recent)
        self.stuck = self.sensors.first(x, previous, safety.region.box, safety.evidence.delays)
        if self.stuck >= 0:
            history.interrupt()  # Neither these readings nor the jump that ends them may be learnt.
        self.blind = 0 if history.measured else self.blind + 1
        return crossings.verdict(t) or self._no_response(safety, history.length)

    def choose(self, learner: Learner, t: int, previous: Array, ending: bool) -> tuple[Array, Notice | None]:
        """The input to follow `previous`, and what is wrong."""
        safety, self.plan_life = self.safety, max(self.plan_life - 1, 0)
        if not safety:
            self.designer.advance(t, None, None)
            return 0 * previous if ending else self._explore_freely(learner, t, previous), None
        if safety.started and safety.constraints:
            self.designer.advance(t, safety.constraints.model, safety.constraints.limits)
        first, trouble = safety.region.follow(previous), self._trouble(safety, learner.history)
        plans = Plans(self.designer.horizon.blocking, safety.region.box, self.actuators.change, previous, first)
        forecast = safety.forecast(learner.history, plans)
        match self._phase(safety, ending, trouble):
            case "starting":
                self.crossings.driven, probe = True, self._playable(self.signals.at("probe", t), plans)
                return safety.admit(probe, forecast, plans) if forecast else probe, None
            case "exploring" if forecast:
                self.crossings.driven = True
                return self._explore(learner, t, previous, safety, forecast, plans)
        self.plan_life = 0
        return 0 * previous, trouble

    def renew(self, learner: Learner) -> None:
        """Freeze the posteriors anew when they are due."""
        safety = self.safety
        if self.restarts != learner.restarts:
            # The models and their origin are gone.
            self.restarts = learner.restarts
            self.designer.forget()
            if safety:
                safety.constraints, safety.next_renewal = None, 0
        if not safety or safety.started:
            self.designer.renew(learner.model, learner.history, learner.stated)
        if safety:
            limits = self.crossings.limits - learner.origin
            safety.renew(learner.safety_model, learner.history, limits, self.designer.horizon.blocking)

    def warnings(self, origin: Array) -> tuple[Notice, ...]:
        """When and how far the outputs have crossed their limits, and where they would run away."""
        found = self.crossings.warnings()
        for i, level in enumerate(self.safety.evidence.runaway if self.safety else ()):
            if level:
                gain = f"the gain of output {self.spec.outputs[i].name!r} rises as if it would run away"
                levels = f"near {origin[i] + level:.4g}, so it is kept short of {origin[i] + level / 2:.4g}"
                found += (Notice("runaway", f"{gain} {levels}"),)
        return found

    def _phase(self, safety: SafetyFilter, ending: bool, trouble: Notice | None) -> Phase:
        if ending:
            return "ending"
        if trouble or self.blind:
            return "recovering"
        return "exploring" if safety.started else "starting"

    def _trouble(self, safety: SafetyFilter, history: History) -> Notice | None:
        if crossing := self.crossings.present:
            return Notice("limit_crossed", f"{crossing}; {_PAUSED} until it is back")
        if self.stuck >= 0:
            name = self.spec.outputs[self.stuck].name
            return Notice("stuck_sensor", f"output {name!r} has stopped changing, so {_PAUSED}; check its sensor")
        if self.blind > 1:
            return _BLIND
        # The model's low-passed channels must forget the gap too.
        settled = safety.constraints.model.depth + self.settings.slow_lag if safety.constraints else 0
        if history.known < settled:
            return _AFTER_GAP
        return _NO_SAFE_PLAN if safety.started and safety.constraints and not safety.constraints.rows else None

    def _no_response(self, safety: SafetyFilter, row: int) -> Notice | None:
        """Where some output has stirred, the plant is alive, and a weak effect gets longer to show."""
        s, region, evidence = self.settings, safety.region, safety.evidence
        patience = region.longest_wait + (2 * s.memory if evidence.stirred else s.slow_lag)
        if not region.exhausted or row < region.exhausted + patience:
            return None
        name = self.spec.outputs[self.spec.limited_outputs()[evidence.alive.argmin()]].name
        remedy = "check its sensor and the wiring, or remove its limits if the inputs do not affect it"
        return Notice("no_response", f"output {name!r} has not answered inputs of half their range; {remedy}")

    def _explore_freely(self, learner: Learner, t: int, previous: Array) -> Array:
        actuators = self.actuators
        u = self.designer.propose(self._estimator(learner), learner.history, t, previous)
        if not (actuators.stepped or self.travel.limited):
            return u
        return self._playable(u, Plans(self.designer.horizon.blocking, actuators.bounds, actuators.change, previous))

    def _explore(
        self, learner: Learner, t: int, previous: Array, safety: SafetyFilter, forecast: Forecast, plans: Plans
    ) -> tuple[Array, Notice | None]:
        """The last plan goes on while it is young and the filter passes it. Otherwise a new one is searched."""
        designer = self.designer
        if self.plan_life and safety.passes(u := self._playable(designer.horizon.shift(), plans), forecast, plans):
            return u, None
        wish = designer.propose_within(
            self._estimator(learner), learner.history, t, previous, plans, forecast.corridor()
        )
        u = safety.admit(proposal := self._playable(wish, plans), forecast, plans)
        notice = _NO_SAFE_PLAN if forecast.crosses() else None
        self.plan_life = self.settings.replan if designer.planned and u is proposal and not notice else 0
        return u, notice

    def _estimator(self, learner: Learner) -> Estimator | None:
        if self.designer.one_step(learner.history):
            learner.absorb()
        return learner.model

    def _playable(self, u: Array, plans: Plans) -> Array:
        """The nearest input that the trust region and the actuators allow."""
        u = self.actuators.on_grid(plans.nearest(u))
        return self.actuators.on_grid(plans.nearest(self.travel.afford(u))) if self.travel.limited else u
