"""The closed loop: it keeps time, and however it ends it leaves the plant at rest."""

import copy
import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from numpy.typing import ArrayLike

from infoloop_client._actuators import Actuators, Apply
from infoloop_client._errors import Unavailable
from infoloop_client._steps import Stepper, step_fields
from infoloop_client._values import Input, Reply, vector
from infoloop_client._watchdog import Watchdog

_T = TypeVar("_T")

logger = logging.getLogger("infoloop_client")


@dataclass(frozen=True)
class Plant:
    inputs: Sequence[Input]
    read: Callable[[], ArrayLike]
    apply: Apply
    applied: Callable[[], ArrayLike] | None
    timeout: float
    """Seconds that one call of these functions may take."""
    timeout_at_rest: float


class Clock:
    """Ticks a period apart, counted from the first so that lateness does not add up. With no period it never waits."""

    def __init__(self, period: float | None) -> None:
        self._period = period
        self._due = time.perf_counter()
        self.ticks = self.overruns = 0

    def restart(self) -> None:
        self._due = time.perf_counter()

    def wait(self) -> bool:
        """Sleep until the next tick. Return whether a whole period was lost, after which the ticks start anew."""
        if self._period is None:
            return False
        self.ticks += 1
        self._due += self._period
        if (early := self._due - time.perf_counter()) > 0:
            time.sleep(early)
        else:
            self.overruns += 1
            if self.overruns == 1:
                logger.warning("a step overran the sample time of %g s by %.2g s", self._period, -early)
        lost = time.perf_counter() - self._due >= self._period
        if lost:
            self.restart()
        return lost

    def report(self) -> None:
        if self.overruns > 1:
            logger.warning("%d of %d steps overran the sample time", self.overruns, self.ticks)


class Rescue:
    """A ramp to rest in a thread of its own, while the loop's thread is stuck. It works on a copy of the actuators."""

    def __init__(self, plant: Plant, actuators: Actuators) -> None:
        self._plant = plant
        self._actuators = copy.copy(actuators)
        self._thread = threading.Thread(target=self._ramp, name="infoloop rescue", daemon=True)
        self._thread.start()

    def hand_back(self, actuators: Actuators) -> None:
        """Wait until the ramp has ended or is stuck too. The call that was stuck may have written since."""
        own, seen = self._actuators, None
        while self._thread.is_alive() and seen != own.applied_at:
            seen = own.applied_at
            self._thread.join(own.pace + self._plant.timeout)
        actuators.held, actuators.applied_at, actuators.unsure = own.held, own.applied_at, True

    def _ramp(self) -> None:
        with suppress(BaseException):  # The ramp reports its own failure.
            self._actuators.to_rest(self._apply)

    def _apply(self, u: list[float]) -> None:
        timer = threading.Timer(self._plant.timeout, self._actuators.report, ["apply does not return"])
        timer.start()
        try:
            self._plant.apply(u)
        finally:
            timer.cancel()


class Loop:
    def __init__(self, stepper: Stepper, plant: Plant, period: float | None) -> None:
        self._stepper = stepper
        self._plant = plant
        self._period = period
        self._actuators = Actuators(plant.inputs, stepper.given, period or 0.0)
        self._watchdog = Watchdog(self._start_rescue)
        self._rescue: Rescue | None = None
        self.clock = Clock(period)

    def run(self, on_step: Callable[[Reply], object] | None, hold: float, patience: float) -> None:
        watchdog, finished = self._watchdog, False
        with watchdog.watching():
            while not finished:
                try:
                    try:
                        finished = self._drive(on_step, hold, patience)
                    finally:
                        # Only one signal can cut this short, and the ramp below still follows it.
                        watchdog.holding_back = True
                finally:
                    self._to_rest()

    def rest(self) -> None:
        with self._watchdog.watching():
            self._to_rest()

    def _drive(self, on_step: Callable[[Reply], object] | None, hold: float, patience: float) -> bool:
        """Step until the session finishes, or return False once a reply is more than `hold` seconds late."""
        stepper, plant, actuators = self._stepper, self._plant, self._actuators
        stepper.settle(patience)
        stepper.connect(patience)
        actuators.let_act()
        # A session that was under way has not seen what the plant did meanwhile.
        gap = differs = stepper.t > 0
        self.clock.restart()
        while True:
            x, now = self._call("read", plant.read), time.time() if self._period else None
            applied = actuators.held if differs else None
            if plant.applied is not None and stepper.t > 0:
                applied = actuators.read_back(vector(self._call("applied", plant.applied)))
            try:
                reply = stepper.step(step_fields(x, applied, now, gap), hold)
            except Unavailable as error:
                logger.warning("bringing the plant to rest until the server is back (%s)", error.message)
                return False
            if self._period is None and not gap and stepper.t > 1:
                actuators.pace = min(time.perf_counter() - actuators.applied_at, hold)
            # The server keeps to max_change too, but only from what it was told.
            actuators.move(self._apply, reply.u)
            differs = actuators.held != reply.u
            if on_step is not None:
                self._call("on_step", on_step, reply)
            if reply.status == "finished":
                return True
            gap = self.clock.wait()

    def _call(self, name: str, function: Callable[..., _T], *arguments: Any) -> _T:
        seconds = self._plant.timeout_at_rest if self._actuators.at_rest else self._plant.timeout
        return self._watchdog.call(name, seconds, function, *arguments)

    def _apply(self, u: list[float]) -> None:
        try:
            self._call("apply", self._plant.apply, u)
        finally:
            if self._watchdog.holding_back:
                self._end_rescue()

    def _to_rest(self) -> None:
        watchdog = self._watchdog
        watchdog.holding_back = True
        try:
            watchdog.disarm()
            self._end_rescue()
            self._actuators.to_rest(self._apply)
        finally:
            self._stepper.given = tuple(self._actuators.held)
            watchdog.holding_back = False
        watchdog.raise_ending()

    def _start_rescue(self, stuck: str) -> None:
        if self._rescue is None:
            self._rescue = Rescue(self._plant, self._actuators)
            logger.error("%s does not return; bringing the plant to rest from another thread", stuck)

    def _end_rescue(self) -> None:
        if self._rescue is not None:
            self._rescue.hand_back(self._actuators)
            self._rescue = None
