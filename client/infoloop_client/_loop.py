"""The closed loop: it keeps time, and however it ends it leaves the plant at rest."""

import logging
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType

from numpy.typing import ArrayLike

from infoloop_client._errors import Unavailable
from infoloop_client._steps import Stepper, step_fields
from infoloop_client._values import Input, Reply, vector

# How often in a row `apply` may fail on the way to rest.
_REST_ATTEMPTS = 5
_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]

logger = logging.getLogger("infoloop_client")


@dataclass(frozen=True)
class Plant:
    inputs: Sequence[Input]
    read: Callable[[], ArrayLike]
    apply: Callable[[list[float]], object]
    applied: Callable[[], ArrayLike] | None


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


class Loop:
    def __init__(self, stepper: Stepper, plant: Plant, period: float | None) -> None:
        self._stepper = stepper
        self._plant = plant
        self._period = period
        self._rest = [float(channel.rest) for channel in plant.inputs]
        # The last input known to have reached the plant, and whether a later one may have.
        self._held = list(stepper.given or self._rest)
        self._unsure = False
        self._limited = any(channel.max_change for channel in plant.inputs)
        self._applied_at = -math.inf
        self._pace = period or 0.0
        self._resting = False
        self._ending: BaseException | None = None
        self.clock = Clock(period)

    def run(self, on_step: Callable[[Reply], object] | None, hold: float, patience: float) -> None:
        with self._signals():
            try:
                while not self._drive(on_step, hold, patience):
                    self._to_rest()
            finally:
                self._to_rest()
                if self.clock.overruns > 1:
                    logger.warning("%d of %d steps overran the sample time", self.clock.overruns, self.clock.ticks)

    def _drive(self, on_step: Callable[[Reply], object] | None, hold: float, patience: float) -> bool:
        """Step until the session finishes, or return False once a reply is more than `hold` seconds late."""
        stepper, plant = self._stepper, self._plant
        stepper.settle(patience)
        stepper.connect(patience)
        self._let_input_act()
        # A session that was under way has not seen what the plant did meanwhile.
        gap = differs = stepper.t > 0
        self.clock.restart()
        while True:
            x, now = plant.read(), time.time() if self._period else None
            applied = self._held if differs else None
            if plant.applied is not None and stepper.t > 0:
                applied = self._read_back(plant.applied)
            try:
                reply = stepper.step(step_fields(x, applied, now, gap), hold)
            except Unavailable as error:
                logger.warning("bringing the plant to rest until the server is back (%s)", error.message)
                return False
            if self._period is None and not gap and stepper.t > 1:
                self._pace = min(time.perf_counter() - self._applied_at, hold)
            # The server keeps to max_change too, but only from what it was told.
            self._apply(self._towards(reply.u))
            differs = self._held != reply.u
            if on_step is not None:
                on_step(reply)
            if reply.status == "finished":
                return True
            gap = self.clock.wait()

    def _read_back(self, applied: Callable[[], ArrayLike]) -> list[float]:
        """What really acts is also where the next change starts from. Where a value is missing, the command stands."""
        values = vector(applied())
        if len(values) == len(self._held):
            values = [held if math.isnan(value) else value for value, held in zip(values, self._held, strict=True)]
            # Behind an override that reads as rest, the last command still stands.
            self._held, self._unsure = values, values != self._held
        return values

    def _apply(self, u: list[float]) -> None:
        self._unsure, self._applied_at = True, time.perf_counter()
        self._plant.apply(list(u))
        self._held, self._unsure = u, False

    def _let_input_act(self) -> None:
        """`max_change` is a rate: hold the last input for a sample time or, with none, as long as the loop did."""
        time.sleep(max(0.0, self._applied_at + self._pace - time.perf_counter()))

    def _towards(self, target: Sequence[float]) -> list[float]:
        """The input nearest to `target` that the bounds and `max_change` allow."""
        return [_approach(*each) for each in zip(self._plant.inputs, self._held, target, strict=True)]

    def _to_rest(self) -> None:
        self._resting, failures = True, 0
        try:
            while self._unsure or self._held != self._rest:
                # If the last `apply` failed, the plant has either of two inputs. The older is within reach of both.
                u = self._towards(self._held if self._unsure and self._limited else self._rest)
                try:
                    if self._limited or failures:
                        self._let_input_act()
                    self._apply(u)
                    failures = 0
                except BaseException as error:
                    self._ending = self._ending if isinstance(error, Exception) else error
                    failures += 1
                    if failures == _REST_ATTEMPTS:
                        logger.critical(
                            "THE PLANT IS NOT AT REST: apply keeps failing; its last input was %s", self._held
                        )
                        raise
        finally:
            self._resting = False
            self._stepper.given = tuple(self._held)
        ending, self._ending = self._ending, None
        if ending is not None:
            raise ending

    @contextmanager
    def _signals(self) -> Iterator[None]:
        """Turn a signal that would kill the process into an exception, and hold all back on the way to rest."""
        in_main = threading.current_thread() is threading.main_thread()
        usual = (signal.SIG_DFL, signal.default_int_handler)
        previous = {number: signal.getsignal(number) for number in _ENDING_SIGNALS if in_main}
        previous = {number: handler for number, handler in previous.items() if handler in usual}

        def end(number: int, _: FrameType | None) -> None:
            ending = KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
            if not self._resting:
                self._resting = True
                raise ending
            self._ending = ending

        for number in previous:
            signal.signal(number, end)
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)


def _approach(channel: Input, held: float, target: float) -> float:
    value = target
    if channel.max_change is not None and abs(target - held) > channel.max_change:
        value = held + math.copysign(channel.max_change, target - held)
        # The sum may have been rounded away from `held`.
        if abs(value - held) > channel.max_change:
            value = math.nextafter(value, held)
    return min(max(value, channel.min), channel.max)
