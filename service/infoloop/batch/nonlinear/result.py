"""What a fit says of a plant's nonlinearity. The field names are those of the API."""

from dataclasses import dataclass
from typing import Literal

from infoloop.arrays import Array
from infoloop.notices import Notice

ElementKind = Literal[
    "input_curve",
    "inner_curve",
    "sensor_curve",
    "feedback_curve",
    "dead_band",
    "saturation",
    "state_limit",
    "backlash",
    "friction",
]


@dataclass(frozen=True)
class Parameter:
    """An estimate and its 95% interval, in the user's units."""

    name: str
    value: float
    lower: float
    upper: float


@dataclass(frozen=True)
class Graph:
    """An element's curve, with its 95% band, over the range that the log covers."""

    x_label: str
    y_label: str
    x: Array
    y: Array
    lower: Array
    upper: Array


@dataclass(frozen=True)
class Element:
    """A nonlinear element on the way to one output."""

    kind: ElementKind
    output: int
    input: int | None
    """The input that it acts on, if it comes before the dynamics."""
    parameters: tuple[Parameter, ...]
    curve: Graph


@dataclass(frozen=True)
class OutputFit:
    """How well the whole model simulates an output that has elements, in percent."""

    output: int
    training: float
    linear: float
    """The same for `state_space`."""
    held_out: float | None
    """On the last quarter of the rows, for parameters fitted to the rest."""


@dataclass(frozen=True)
class Simulation:
    """Outputs (T, Dx), laid out as a log."""

    x: Array
    warnings: tuple[Notice, ...]
