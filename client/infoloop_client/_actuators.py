"""What the plant's inputs hold, and the way from there to rest."""

import logging
import math
import time
from collections.abc import Callable, Sequence

from infoloop_client._values import Input

# How often in a row `apply` may fail on the way to rest.
_REST_ATTEMPTS = 5
# As a share of one step of the actuator.
_ROUNDING = 1e-6
# The server refuses a read-back that lies so many ranges outside its bounds, as an instrument's error code.
_ABSURD = 3

Apply = Callable[[list[float]], object]

logger = logging.getLogger("infoloop_client")


class Actuators:
    def __init__(self, inputs: Sequence[Input], held: Sequence[float] | None, pace: float) -> None:
        self._inputs = inputs
        self._rest = [float(channel.rest) for channel in inputs]
        self._limited = any(channel.max_change for channel in inputs)
        self.held = list(held or self._rest)
        """The last input known to have reached the plant."""
        self.unsure = False
        """Whether another may have since."""
        self.applied_at = -math.inf
        self.pace = pace
        """`max_change` is a rate, so each input is held this long: a sample time or, with none, as the loop did."""

    @property
    def at_rest(self) -> bool:
        return not self.unsure and self.held == self._rest

    def move(self, apply: Apply, target: Sequence[float]) -> None:
        """Apply the input nearest to `target` that the bounds, `max_change` and `resolution` allow."""
        u = [approach(*each) for each in zip(self._inputs, self.held, target, strict=True)]
        self.unsure, self.applied_at = True, time.perf_counter()
        apply(list(u))
        self.held, self.unsure = u, False

    def read_back(self, values: list[float]) -> list[float]:
        """What really acts is also where the next change starts from. A missing or absurd value leaves the command."""
        if len(values) == len(self.held):
            values = [_believed(*each) for each in zip(self._inputs, values, self.held, strict=True)]
            # Behind an override that reads as rest, the last command still stands.
            self.held, self.unsure = values, values != self.held
        return values

    def let_act(self) -> None:
        time.sleep(max(0.0, self.applied_at + self.pace - time.perf_counter()))

    def to_rest(self, apply: Apply) -> None:
        """Ramp to rest. An exception such as KeyboardInterrupt is raised only once that is done."""
        failures, ending = 0, None
        while not self.at_rest:
            try:
                if self._limited or failures:
                    self.let_act()
                # If the last `apply` failed, the plant has either of two inputs. The older is within reach of both.
                self.move(apply, self.held if self.unsure and self._limited else self._rest)
                failures = 0
            except BaseException as error:
                ending = ending if isinstance(error, Exception) else error
                failures += 1
                if failures == _REST_ATTEMPTS:
                    self.report("apply keeps failing")
                    raise
        if ending is not None:
            raise ending

    def report(self, cause: str) -> None:
        logger.critical("THE PLANT IS NOT AT REST: %s; its last input was %s", cause, self.held)


def _believed(channel: Input, read_back: float, command: float) -> float:
    if max(read_back - channel.max, channel.min - read_back) > _ABSURD * (channel.max - channel.min):
        logger.warning("%s read back as %g, which must be an error code; it is ignored", channel.name, read_back)
        return command
    return command if math.isnan(read_back) else read_back


def approach(channel: Input, held: float, target: float) -> float:
    """The value nearest to `target` that the channel may take next."""
    value = target
    if channel.resolution is not None:
        value = _on_grid(channel, channel.resolution, held, target)
    elif channel.max_change is not None and abs(target - held) > channel.max_change:
        value = held + math.copysign(channel.max_change, target - held)
        # The sum may have been rounded away from `held`.
        if abs(value - held) > channel.max_change:
            value = math.nextafter(value, held)
    return min(max(value, channel.min), channel.max)


def _on_grid(channel: Input, step: float, held: float, target: float) -> float:
    """The same among the values `rest + k step`. A read-back may have put `held` between them."""
    start, goal, low, high = ((value - channel.rest) / step for value in (held, target, channel.min, channel.max))
    reach = high - low if channel.max_change is None else max(channel.max_change / step, 1)
    k = round(goal)
    for first, last in ((start - reach, start + reach), (low, high)):
        k = min(max(k, math.ceil(first - _ROUNDING)), math.floor(last + _ROUNDING))
    # A reply is applied as it came, whatever the last digit of the server's arithmetic.
    return target if abs(k - goal) < _ROUNDING else channel.rest + k * step
