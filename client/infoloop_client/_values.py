"""What goes to the service, and what comes back."""

import math
import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from infoloop_client._errors import Refused

Array = NDArray[np.float64]
State = Literal["running", "recovering", "stopping", "finished"]


@dataclass(frozen=True)
class Input:
    """A signal that the experiment drives. `rest` is its safe value; `max_change` bounds each step's change.

    `resolution` is the actuator's step, which keeps every input on the grid `rest + k * resolution`. `max_travel` is
    the mean change a step that the actuator may make.
    """

    name: str
    min: float
    max: float
    rest: float = 0.0
    max_change: float | None = None
    resolution: float | None = None
    max_travel: float | None = None

    @classmethod
    def parse(cls, body: Mapping[str, Any]) -> Self:
        return cls(**{field.name: body[field.name] for field in fields(cls) if field.name in body})


@dataclass(frozen=True)
class Output:
    """A measured signal. Either limit may stand alone."""

    name: str
    min: float | None = None
    max: float | None = None


@dataclass(frozen=True)
class Notice:
    code: str
    message: str


class Reply(NamedTuple):
    """Apply `u` now, and hold it until the next measurement, which is step `t`."""

    t: int
    u: list[float]
    status: State
    relative_error: float | None = None
    notice: Notice | None = None


@dataclass(frozen=True)
class Status:
    """Where a session stands. A listing leaves out `information` and the fields after it."""

    id: str
    name: str | None
    t: int
    status: State
    relative_error: float | None
    notice: Notice | None
    created: float
    updated: float
    spec: dict[str, Any]
    information: float | None
    crossings: int | None
    warnings: tuple[Notice, ...]
    """When and how far output limits were crossed."""
    travel: list[float] | None
    """The distance that each input has been told to move."""

    @classmethod
    def parse(cls, body: Mapping[str, Any]) -> Self:
        values: dict[str, Any] = {field.name: body.get(field.name) for field in fields(cls)}
        values["notice"] = body["notice"] and Notice(**body["notice"])
        values["warnings"] = tuple(Notice(**warning) for warning in body.get("warnings", ()))
        return cls(**values)


class StateSpace(NamedTuple):
    """s[t+1] = A s[t] + B (u[t] - input_offset), and x[t] = C s[t] + D (u[t] - input_offset) + output_offset."""

    A: Array
    B: Array
    C: Array
    D: Array
    input_offset: Array
    output_offset: Array


@dataclass(frozen=True)
class Model:
    """x[t+1] = sum F[i] x[t-i] + sum B[j] u[t-j] + offset + noise. An interval's last axis is 95% [low, high]."""

    F: Array
    B: Array
    offset: Array
    noise_covariance: Array
    F_interval: Array
    B_interval: Array
    offset_interval: Array
    ar_order: int
    input_order: int
    samples: int
    information: float | None
    relative_error: float | None
    warnings: tuple[Notice, ...]
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]
    rest: Array
    sample_time: float | None

    @classmethod
    def parse(
        cls, body: Mapping[str, Any], inputs: Sequence[Input], outputs: Sequence[Output], sample_time: float | None
    ) -> Self:
        channels = {
            "input_names": tuple(channel.name for channel in inputs),
            "output_names": tuple(channel.name for channel in outputs),
            "rest": [channel.rest for channel in inputs],
            "sample_time": sample_time,
        }
        values, size = _fields_of(cls, {**body, **channels}), len(outputs)
        # With no past measurements in the model, JSON's empty list has lost its shape.
        values["F"] = values["F"].reshape(-1, size, size)
        values["F_interval"] = values["F_interval"].reshape(-1, size, size, 2)
        values["warnings"] = tuple(Notice(**warning) for warning in body["warnings"])
        return cls(**values)

    @property
    def state_space(self) -> StateSpace:
        """The observer form, about the equilibrium at `rest` or, for an exact integrator, the nearest one."""
        _, outputs, inputs = self.B.shape
        order = max(len(self.F), len(self.B)) * outputs
        A, B = np.eye(order, k=outputs), np.zeros((order, inputs))
        A[: len(self.F) * outputs, :outputs] = self.F.reshape(-1, outputs)
        B[: len(self.B) * outputs] = self.B.reshape(-1, inputs)
        leak, push = np.eye(outputs) - self.F.sum(0), self.B.sum(0)
        load = push @ self.rest + self.offset
        try:
            level, shift = np.linalg.solve(leak, load), np.zeros(inputs)
        except np.linalg.LinAlgError:
            level, shift = np.split(np.linalg.lstsq(np.hstack([leak, -push]), load, rcond=None)[0], [outputs])
        return StateSpace(A, B, np.eye(outputs, order), np.zeros((outputs, inputs)), self.rest + shift, level)


@dataclass(frozen=True)
class Prediction:
    """The measurements to expect after each proposed input, with a 95% band."""

    mean: Array
    lower: Array
    upper: Array

    @classmethod
    def parse(cls, body: Mapping[str, Any]) -> Self:
        return cls(**_fields_of(cls, body))


@dataclass(frozen=True)
class Log:
    """Row t holds the measurement and the input that acted from then on. NaN is a missing value.

    `gap` marks a row before which samples were lost.
    """

    t: NDArray[np.int64]
    x: Array
    u: Array
    gap: NDArray[np.bool_]
    environment: Array
    plant_time: Array
    server_time: Array

    def with_gaps(self) -> tuple[Array, Array]:
        """`x` and `u` with a row of NaN wherever samples were lost or rows left out, so that no lag reaches across."""
        breaks = np.flatnonzero(self.gap[1:] | (np.diff(self.t) != 1)) + 1
        return np.insert(self.x, breaks, np.nan, axis=0), np.insert(self.u, breaks, np.nan, axis=0)


def numbers(values: ArrayLike) -> Array:
    """Real numbers, with NaN for None and for whatever is masked."""
    try:
        array = np.asanyarray(values)
        if array.dtype.kind not in "cmM":
            array = array.astype(float, copy=False)
            return array if type(array) is np.ndarray else np.asarray(np.ma.filled(array, np.nan))
    except (TypeError, ValueError):
        pass
    raise Refused("not_numbers", f"expected real numbers, in rows of one length, and got {reprlib.repr(values)}")


def vector(values: ArrayLike) -> list[float]:
    """A value for each channel, copied, since a rig may reuse its buffer."""
    row = numbers(values).ravel().tolist()
    if math.inf in row or -math.inf in row:
        raise _infinite()
    return row


def table(values: ArrayLike) -> Array:
    """Rows of channels; a plain sequence is one channel."""
    array = numbers(values)
    if np.isinf(array).any():
        raise _infinite()
    return array[:, None] if array.ndim == 1 else array


def _infinite() -> Refused:
    """JSON would turn an infinity into null, and so pass it off as a missing value."""
    return Refused("not_finite", "a value is infinite; give NaN or None for one that is missing")


def _fields_of(cls: Any, body: Mapping[str, Any]) -> dict[str, Any]:
    return {
        field.name: np.array(body[field.name], float) if field.type is Array else body[field.name]
        for field in fields(cls)
    }
