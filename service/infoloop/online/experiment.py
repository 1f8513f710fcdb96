"""One closed-loop experiment: a measurement goes in, the next input comes out."""

from copy import deepcopy
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from infoloop.arrays import Array
from infoloop.notices import DataError, Notice
from infoloop.online.checks import Values, checked_read_back, checked_row, checked_table
from infoloop.online.design.signals import Signals
from infoloop.online.estimate import Estimate
from infoloop.online.estimation.accuracy import ErrorBound
from infoloop.online.estimation.history import History
from infoloop.online.learner import Learner
from infoloop.online.safety.actuators import Actuators
from infoloop.online.settings import Settings
from infoloop.online.snapshot import Snapshot, Stateful, pack, unpack
from infoloop.online.spec import SessionSpec
from infoloop.online.supervisor import Supervisor

Status = Literal["running", "recovering", "stopping", "finished"]

_ENDINGS = {
    code: Notice(code, message)
    for code, message in {
        "stop_requested": "the experiment was asked to stop",
        "max_steps": "the experiment has reached stop.max_steps",
        "accurate": "the model has reached stop.relative_error",
        "environments_played": "every environment has been played",
    }.items()
}


class Reply(NamedTuple):
    """The answer to a step."""

    t: int
    """The number of the next step."""
    u: list[float]
    """The input to apply now, and to hold until the next measurement."""
    status: Status
    relative_error: float | None = None
    notice: Notice | None = None
    """Why the experiment is recovering or ending."""
    environment: int | None = None
    """The environment that this input belongs to, under the objective `environments`."""


class Played(NamedTuple):
    """What a step really answered, which another version of infoloop might not."""

    u: Values
    ending: bool


class Experiment(Stateful):
    """Learns a plant's ARX model while it chooses the plant's inputs.

        experiment = Experiment(SessionSpec(inputs=[...], outputs=[...]))
        while experiment.status != "finished":
            rig.apply(experiment.step(rig.read()).u)
        model = experiment.estimate().model()

    The time and the memory that a step takes do not grow with `t`, the number of the next step.
    """

    def __init__(self, spec: SessionSpec, settings: Settings | None = None) -> None:
        self._context = _, settings, actuators, signals = _context(spec, settings)
        self.spec, self.actuators, self.bound = spec, actuators, ErrorBound(spec)
        self.learner, self.supervisor = Learner(spec, settings), Supervisor(spec, settings, actuators, signals)
        self.t = self.next_bound = 0
        self.status: Status = "running"
        self.ending: Notice | None = None
        self.afterwards: History | None = None
        self.prepared = True

    @property
    def sent(self) -> Array:
        """The last reply's input."""
        return self.supervisor.travel.sent

    @property
    def travel(self) -> Array:
        """The distance that each input has been told to move."""
        return self.supervisor.travel.distance.copy()

    @property
    def crossings(self) -> int:
        """How many measurements were outside an output limit."""
        return self.supervisor.crossings.readings

    @property
    def warnings(self) -> tuple[Notice, ...]:
        """When and how far the outputs have crossed their limits, and where they would run away."""
        return self.supervisor.warnings(self.learner.origin)

    @property
    def information(self) -> float:
        """Nats gained about the coefficients."""
        self.learner.absorb()
        return self.learner.information

    @property
    def relative_error(self) -> float | None:
        """The latest bound on the impulse response's relative error. It is renewed as the data grow."""
        return self.bound.value

    def learn(self, x: ArrayLike, u: ArrayLike) -> None:
        """Start from an earlier log, whose row t holds x_t and the input held from then on. NaN is missing."""
        if self.t:
            raise DataError("already_started", "an experiment can take an earlier log only before its first step")
        xs, us = checked_table(x, self.spec.outputs, "x"), checked_table(u, self.spec.inputs, "u")
        if len(xs) != len(us):
            raise DataError("wrong_length", f"x has {len(xs)} rows and u has {len(us)}; send one of each for each step")
        self.learner.take(xs, self.actuators.scaled(us))

    def step(self, x: Values, applied: Values | None = None, gap: bool = False, played: Played | None = None) -> Reply:
        """Take a measurement, in which None or NaN is missing, and return the next input.

        `applied` is the input that really acted before it, if not the last reply's. `gap` says that samples were lost
        before it. `played` replaces the choices when a journal is replayed. A refused step changes nothing.
        """
        reading, acting = checked_row(x, self.spec.outputs, "x", missing=True), self.sent
        if applied is not None:
            if self.t == 0:
                raise DataError("bad_value", "applied is the input before this measurement, and step 0 has none")
            try:
                acting = checked_read_back(applied, self.spec.inputs)
            except DataError:
                if not played:  # A journal may hold one, which is then ignored.
                    raise
        self.prepare()
        t, self.t = self.t, self.t + 1
        previous = self.actuators.scaled(acting)
        if self.status == "finished":
            self._follow(reading, previous, gap)
            return Reply(self.t, self.sent.tolist(), "finished", self.bound.value, self.ending)
        if t:
            self.learner.hold(previous)
        self.learner.observe(reading, gap or not t)
        if not t:
            self.learner.history.settle()
        self.prepared = False
        fault = self.supervisor.watch(self.learner, reading, t, previous)
        self.ending = self.ending or self._reason_to_end(t, fault, played)
        if self.status == "stopping" and not gap:
            # An input that stays overridden must not keep an ending from reaching rest.
            acting, previous = self.sent, self.actuators.scaled(self.sent)
        wish, notice = self.supervisor.choose(self.learner, t, previous, self.ending is not None)
        u = self.actuators.command(wish, self.sent, acting) if played is None else np.array(played.u, float)
        self.supervisor.travel.add(u)
        return self._reply(notice)

    def prepare(self) -> None:
        """Learn from the last measurement, and renew the models that are due. This is most of a step's work.

        Call it while the plant runs, and the next step answers sooner. Otherwise that step does it, to the same end.
        """
        if not self.prepared:
            self.prepared = True
            self.learner.review()
            if self.status != "finished":
                self._bound_error(self.t - 1)
                self.supervisor.renew(self.learner)

    def stop(self) -> None:
        """From the next step on, bring the input to rest and finish."""
        self.ending = self.ending or _ENDINGS["stop_requested"]

    def estimate(self) -> Estimate:
        """A copy of what is known now."""
        self.prepare()
        return Estimate(self.spec, self.learner, self.afterwards, self.warnings)

    def snapshot(self) -> Snapshot:
        """The whole state as arrays, from which `restore` goes on exactly as this experiment would."""
        return pack(self, self._context)

    @classmethod
    def restore(cls, spec: SessionSpec, snapshot: Snapshot, settings: Settings | None = None) -> Self:
        """Takes the original's `spec` and `settings`. Raises `stale_snapshot` if another version took the snapshot."""
        context = _context(spec, settings)
        experiment = unpack(snapshot, context)
        experiment._context = context
        return experiment

    def _follow(self, reading: Array, previous: Array, gap: bool) -> None:
        """After the end nothing is learnt, since the rig may be switched off; but predictions need its state."""
        history = self.afterwards = self.afterwards or deepcopy(self.learner.history)
        history.hold(previous)
        if gap:
            history.interrupt()
        history.append(reading - self.learner.origin)
        if np.isnan(reading).any():
            history.interrupt()

    def _bound_error(self, t: int) -> None:
        if t >= self.next_bound and self.bound.advance(self.learner.model, self.learner.history):
            samples = self.learner.model.weight if self.learner.model else 0
            pause = samples / 25 if self.spec.stop.relative_error else max(samples / 4, 12 * self.bound.stages)
            self.next_bound = t + 2 + int(pause)

    def _reason_to_end(self, t: int, fault: Notice | None, played: Played | None) -> Notice | None:
        stop, programme, error = self.spec.stop, self.supervisor.designer.programme, self.bound.value
        if played and not played.ending:
            return None
        if fault:
            return fault
        if stop.max_steps and t + 1 >= stop.max_steps:
            return _ENDINGS["max_steps"]
        if programme and (programme.over(t) or (played and not stop.relative_error)):
            return _ENDINGS["environments_played"]
        reached = stop.relative_error and error is not None and error <= stop.relative_error
        return _ENDINGS["accurate"] if played or (reached and self.learner.mature) else None

    def _reply(self, notice: Notice | None) -> Reply:
        programme, environment = self.supervisor.designer.programme, None
        if self.ending:
            self.status = "finished" if np.array_equal(self.sent, self.actuators.rest) else "stopping"
            notice = notice if notice and self.status == "stopping" else self.ending
        else:
            self.status = "recovering" if notice else "running"
            environment = programme.environment if programme else None
        return Reply(self.t, self.sent.tolist(), self.status, self.bound.value, notice, environment)


def _context(spec: SessionSpec, settings: Settings | None) -> tuple[SessionSpec, Settings, Actuators, Signals]:
    """What never changes, and so is left out of snapshots."""
    return spec, settings or Settings(), Actuators(spec.inputs), Signals(spec)
