"""One closed-loop experiment: a measurement goes in, the next input comes out."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from infoloop.arrays import Array
from infoloop.notices import DataError, Notice
from infoloop.online.actuators import Actuators
from infoloop.online.estimate import Estimate
from infoloop.online.learner import Learner
from infoloop.online.planner import Planner
from infoloop.online.snapshot import Snapshot, Stateful, pack, unpack
from infoloop.online.spec import MAX_MAGNITUDE, Input, Output, SessionSpec

Status = Literal["running", "recovering", "stopping", "finished"]
Values = Sequence[float | None] | Array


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


class Experiment(Stateful):
    def __init__(self, spec: SessionSpec) -> None:
        self.spec = spec
        self.t = 0
        self.status: Status = "running"
        self.crossings = 0
        self.relative_error: float | None = None
        self.information = 0.0
        self.ending = False
        self.learner, self.planner = Learner(spec), Planner(spec)
        self.sent = self._actuators.rest.copy()

    @cached_property
    def _actuators(self) -> Actuators:
        return Actuators(self.spec.inputs)

    def learn(self, x: ArrayLike, u: ArrayLike) -> None:
        self.learner.take(np.asarray(x, float), self._actuators.scaled(np.asarray(u, float)))

    def step(self, x: Values, applied: Values | None = None, gap: bool = False, played: Values | None = None) -> Reply:
        reading = _checked(x, self.spec.outputs, "x", missing=True)
        actuators, acting = self._actuators, self.sent
        if applied is not None:
            if self.t == 0:
                raise DataError("bad_value", "applied is the input before this measurement, and step 0 has none")
            acting = _checked(applied, self.spec.inputs, "applied", missing=False)
        self.t += 1
        if self.status == "finished":
            return Reply(self.t, self.sent.tolist(), "finished", self.relative_error)
        previous = actuators.scaled(acting)
        if self.t > 1:
            self.learner.hold(previous)
        self.learner.observe(reading, gap or self.t == 1)
        self.ending |= self.t >= (self.spec.stop.max_steps or math.inf)
        wish = self.planner.choose(self.learner, self.t - 1, previous, self.ending)
        self.sent = actuators.command(wish, self.sent, acting) if played is None else np.array(played, float)
        if self.ending:
            self.status = "finished" if np.array_equal(self.sent, actuators.rest) else "stopping"
        return Reply(self.t, self.sent.tolist(), self.status, self.relative_error)

    def stop(self) -> None:
        self.ending = True

    def estimate(self) -> Estimate:
        return Estimate(self.spec, self.learner)

    def snapshot(self) -> Snapshot:
        return pack(self, self.spec)

    @classmethod
    def restore(cls, spec: SessionSpec, snapshot: Snapshot) -> Self:
        return unpack(snapshot, spec)


def _checked(values: Values, channels: Sequence[Input] | Sequence[Output], field: str, missing: bool) -> Array:
    if len(values) != len(channels):
        names = ", ".join(channel.name for channel in channels)
        raise DataError("wrong_length", f"{field} has {len(values)} values; send one for each of: {names}")
    array = np.array(values, float)
    if not math.hypot(*array.tolist()) <= MAX_MAGNITUDE:
        for channel, value in zip(channels, array, strict=True):
            if abs(value) > MAX_MAGNITUDE or (np.isnan(value) and not missing):
                message = f"{field} for {channel.name!r} is {value}; send a number within ±{MAX_MAGNITUDE:g}"
                raise DataError("bad_value", message)
    return array
