"""One experiment on one plant."""

import io
import math
import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import fields
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from infoloop_client._connection import Connection
from infoloop_client._errors import Refused
from infoloop_client._lease import leased
from infoloop_client._loop import Loop, Plant
from infoloop_client._steps import Stepper, step_fields
from infoloop_client._values import Input, Log, Model, Output, Prediction, Reply, Status, table

_MIN_HOLD = 0.1
_UNTIMED_HOLD = 2.0
_MIN_TIMEOUT = 3.0
_UNTIMED_TIMEOUT = 10.0
# A loop that is alive steps again within one and a half sample times and this.
_QUIET = 0.5


class Session:
    """Made by `Client.session` or `Client.attach`. Step it from one thread at a time; any thread may read it."""

    def __init__(self, connection: Connection, status: Status) -> None:
        self._connection = connection
        self._path = f"/v1/sessions/{status.id}"
        self._stepper = Stepper(connection, self._path, status.t)
        self.id = status.id
        self.inputs = [Input.parse(channel) for channel in status.spec["inputs"]]
        self.outputs = [Output(**channel) for channel in status.spec["outputs"]]
        self.sample_time: float | None = status.spec["sample_time"]
        self.overruns = 0
        """How many steps of `run` have taken longer than the sample time."""

    def __repr__(self) -> str:
        return f"<Session {self.id} at t={self.t}>"

    @property
    def t(self) -> int:
        """The number of the next step."""
        return self._stepper.t

    def step(
        self, x: ArrayLike, *, applied: ArrayLike | None = None, time: float | None = None, gap: bool = False
    ) -> Reply:
        """Send a measurement, and get the input to apply now.

        Args:
            x: A value for each output; NaN or None where one is missing.
            applied: The input that really acted before this measurement, if it was not the last reply.
            time: The plant's clock in seconds, for the log.
            gap: Whether samples were lost before this one.

        After `Unavailable`, call again: with the same measurement to get its reply, or with a newer one.
        """
        return self._stepper.step(step_fields(x, applied, time, gap), self._connection.patience)

    def run(
        self,
        read: Callable[[], ArrayLike],
        apply: Callable[[list[float]], object],
        *,
        applied: Callable[[], ArrayLike] | None = None,
        on_step: Callable[[Reply], object] | None = None,
        realtime: bool = True,
        hold: float | None = None,
        timeout: float | None = None,
    ) -> Model:
        """Close the loop until the session finishes, and return the model.

        However this ends (an exception, Ctrl-C, SIGTERM, a lost server, a function that hangs), the plant is first
        brought to rest within `max_change`. A later call goes on from there. While another program runs the session,
        this is refused as `in_use`, before anything is applied.

        Args:
            read: Measures the outputs.
            apply: Sets the inputs, which the plant holds until the next call.
            applied: Reads back the inputs that have really been acting, if an actuator may saturate or be overridden.
                For an input that it gives as NaN or None, the command counts.
            on_step: Called with each reply, after its input is applied.
            realtime: Whether to keep to the session's `sample_time`. Turn it off for a simulated plant.
            hold: Seconds for which the plant may hold an input while no reply comes. After that it goes to rest
                until the server is back. The default is one sample time, but at least 0.1 s; with no sample time, 2 s.
            timeout: Seconds that one call of the functions above may take. After that the plant goes to rest, and
                `Stalled` is raised. The default is three sample times, but at least 3 s; with no sample time, 10 s.
                While the plant is at rest, or without `realtime`, the default is at least the client's `patience`.
        """
        period = self.sample_time if realtime else None
        patience = self._connection.patience
        if hold is None:
            hold = max(period, _MIN_HOLD) if period else _UNTIMED_HOLD if realtime else patience
        plant = Plant(self.inputs, read, apply, applied, *self._timeouts(timeout, realtime))
        quiet = 0 if self._stepper.has_stepped else 1.5 * (period or 0) + _QUIET
        loop = Loop(self._stepper, plant, period)
        with ExitStack() as stack:
            try:
                holder = stack.enter_context(leased(self._connection, self._path, quiet))
            except BaseException as error:
                # Calls of `step` may have left the plant driven. But if another program has it, hands off.
                if getattr(error, "code", None) != "in_use":
                    loop.rest()
                raise
            stack.enter_context(self._stepper.holding(holder))
            try:
                loop.run(on_step, hold, patience)
            finally:
                self.overruns += loop.clock.overruns
                loop.clock.report()
        return self.model()

    def status(self) -> Status:
        return Status.parse(self._connection.request("GET", self._path).json())

    def model(self) -> Model:
        body = self._connection.request("GET", f"{self._path}/model").json()
        return Model.parse(body, self.inputs, self.outputs, self.sample_time)

    def responses(self) -> dict[str, Any]:
        """The model's poles, and its step and frequency responses with 95% bands, as the API gives them."""
        return self._connection.request("GET", f"{self._path}/responses").json()

    def predict(self, u: ArrayLike) -> Prediction:
        """What the plant would do from its present state under the inputs `u`, a row for each step."""
        body = {"u": table(u)}
        return Prediction.parse(
            self._connection.request("POST", f"{self._path}/predict", json=body, repeatable=True).json()
        )

    def log(self, start: int = 0, stop: int | None = None, max_rows: int | None = None) -> Log:
        """The rows with start <= t < stop, thinned evenly to `max_rows`. A negative start counts from the end."""
        query = {"format": "npz", "start": start, "stop": stop, "max_rows": max_rows}
        arrays = np.load(io.BytesIO(self._connection.request("GET", f"{self._path}/log", params=query).content))
        return Log(**{field.name: arrays[field.name] for field in fields(Log)})

    def write_log(self, file: IO[bytes], format: Literal["csv", "json", "npz"] = "csv") -> None:
        """Write the whole log to a binary file as it arrives."""
        self._connection.download(f"{self._path}/log?format={format}", file)

    def save_report(self, path: str | os.PathLike[str]) -> None:
        """Write the session's dashboard page, as it is now, to one HTML file that needs no server."""
        Path(path).write_bytes(self._connection.request("GET", f"{self._path}/report").content)

    def stop(self) -> Status:
        """Ask for the input to be brought to rest. Go on stepping until a reply says `finished`."""
        return Status.parse(self._connection.request("POST", f"{self._path}/stop", repeatable=True).json())

    def delete(self) -> None:
        """Remove the session and all its data."""
        self._stepper.close()
        self._connection.request("DELETE", self._path)

    def _timeouts(self, given: float | None, realtime: bool) -> tuple[float, float]:
        """The time limits of a rig's functions while the plant is driven, and at rest, where a link may be opening."""
        if given is not None:
            if not 0 < given < math.inf:
                raise Refused("invalid_request", f"timeout is {given}; give a positive number of seconds")
            return given, given
        driven = max(3 * self.sample_time, _MIN_TIMEOUT) if self.sample_time else _UNTIMED_TIMEOUT
        at_rest = max(driven, self._connection.patience)
        return driven if realtime else at_rest, at_rest
