"""What goes to the service, and what comes back."""

import math
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from infoloop_client._errors import Refused

Array = NDArray[np.float64]
State = Literal["running", "recovering", "stopping", "finished"]


@dataclass(frozen=True)
class Input:
    """A signal that the experiment drives. `rest` is its safe value; `max_change` bounds each step's change."""

    name: str
    min: float
    max: float
    rest: float = 0.0
    max_change: float | None = None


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
    """Where a session stands. A listing leaves out `information` and `crossings`."""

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

    @classmethod
    def parse(cls, body: Mapping[str, Any]) -> Self:
        values: dict[str, Any] = {field.name: body.get(field.name) for field in fields(cls)}
        values["notice"] = body["notice"] and Notice(**body["notice"])
        return cls(**values)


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

    @classmethod
    def parse(cls, body: Mapping[str, Any]) -> Self:
        values = _fields_of(cls, body)
        outputs = len(body["offset"])
        # With no past measurements in the model, JSON's empty list has lost its shape.
        values["F"] = values["F"].reshape(-1, outputs, outputs)
        values["F_interval"] = values["F_interval"].reshape(-1, outputs, outputs, 2)
        values["warnings"] = tuple(Notice(**warning) for warning in body["warnings"])
        return cls(**values)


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
