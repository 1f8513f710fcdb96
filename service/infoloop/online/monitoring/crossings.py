"""The record of outputs that have left their limits."""

from infoloop.arrays import Array, kernel
from infoloop.notices import Notice
from infoloop.online.monitoring.innovations import InnovationMonitor
from infoloop.online.settings import Settings
from infoloop.online.snapshot import Stateful
from infoloop.online.spec import SessionSpec


class Crossing(Stateful):
    """One excursion, with its farthest reading."""

    def __init__(self, step: int, name: str, value: float, limit: float, size: float) -> None:
        """`size` is the excess, as a share of the way from the first reading to the limit."""
        self.step, self.name, self.value, self.limit, self.size = step, name, value, limit, size

    def __str__(self) -> str:
        beyond = f"{abs(self.value - self.limit):.3g} beyond its limit of {self.limit:.6g}"
        return f"output {self.name!r} read {self.value:.6g} at step {self.step}, {beyond}"


class Crossings(Stateful):
    """`readings` counts every measurement outside a limit, and `excursions` lists those that were no glitch.

    An excursion lasts until the input is driven again. One that began before it ever was is not `caused`.
    """

    def __init__(self, spec: SessionSpec, settings: Settings) -> None:
        self.settings = settings
        self.names, self.limits = [output.name for output in spec.outputs], spec.limits()
        self.readings = self.caused = self.last_inside = 0
        self.excursions: list[Crossing] = []
        self.present: Crossing | None = None
        self.doubtful: Crossing | None = None
        self.driven = False

    def check(self, t: int, x: Array, origin: Array, monitor: InnovationMonitor) -> bool:
        """Take a measurement that the monitor has judged. Returns whether the experiment has caused a new excursion.

        A reading that the model cannot vouch for is doubtful, and is a glitch if the next is ordinary without it.
        """
        caused = self.caused
        doubtful, self.present, self.doubtful = self.doubtful, None, None
        if (i := _first_outside(x, self.limits)) >= 0:
            limit = self.limits[int(x[i] > self.limits[1, i]), i]
            size = abs(x[i] - limit) / (abs(limit - origin[i]) + 1e-200)
            self.readings, self.present = self.readings + 1, Crossing(t, self.names[i], x[i], limit, size)
        self.last_inside = self.last_inside if self.present else t
        if monitor.absurd:
            return False
        if doubtful and (self.present or monitor.suspect_was_real or monitor.surprise > 1):
            self._record(doubtful)
        if self.present and (doubtful or monitor.surprise <= 1):
            self._record(self.present)
        else:
            self.doubtful = self.present
        return self.caused > caused

    def warnings(self) -> tuple[Notice, ...]:
        crossings = [*self.excursions, self.doubtful] if self.doubtful and not self.excursions else self.excursions
        return tuple(Notice("limit_crossed", str(crossing)) for crossing in crossings)

    def verdict(self, t: int) -> Notice | None:
        """Why the crossings end the experiment, if they do."""
        if not self.caused:
            return None
        last = self.excursions[-1]
        reasons = {
            "a second crossing": self.caused > 1,
            "so large a crossing": last.size > self.settings.large_crossing,
            "a crossing that rest does not mend": t - self.last_inside > self.settings.memory,
        }
        why = next((reason for reason, holds in reasons.items() if holds), None)
        return Notice("limit_crossed", f"{last}; {why} ends the experiment") if why else None

    def _record(self, crossing: Crossing) -> None:
        if self.driven or not self.excursions:
            self.excursions = [*self.excursions[-9:], crossing]
            self.caused, self.driven = self.caused + self.driven, False
        elif crossing.size > self.excursions[-1].size:
            self.excursions[-1] = crossing


@kernel
def _first_outside(x: Array, limits: Array) -> int:
    for i in range(len(x)):
        if x[i] < limits[0, i] or x[i] > limits[1, i]:
            return i
    return -1
