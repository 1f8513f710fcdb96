"""What a user states about a plant and an experiment. These models are also the body of `POST /v1/sessions`."""

import math
from collections import Counter
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from infoloop.arrays import Array, Indices
from infoloop.fields import MAX_MAGNITUDE, WHOLE, Count, Name, Number, Positive, Strict

MAX_CHANNELS = 64
MAX_ORDER = 200
MAX_REGRESSORS = 2048
MAX_HORIZON = 256
# Limited outputs x their coefficients x the times at which they are predicted. Each costs about 150 bytes.
MAX_FILTER_SIZE = 1_000_000

Objective = Literal[
    "parameters", "noise", "paper", "random", "prbs", "binary_noise", "multisine", "chirp", "environments"
]


class Input(Strict):
    """A signal that the experiment drives."""

    name: Name
    min: Number
    max: Number
    rest: Number = 0.0
    """The value at which the plant is safe, and from which it starts."""
    max_change: Positive | None = None
    """The largest change from one step to the next."""
    resolution: Positive | None = None
    """The actuator's step, such as 1 for 8-bit PWM. Every reply is a whole number of them from `rest`."""
    max_travel: Positive | None = None
    """The most that the input may move in a step, on average over the run, to spare the actuator."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if not self.max - self.min >= 1 / MAX_MAGNITUDE:
            raise ValueError(f"input {self.name!r}: min must be below max")
        if not self.min <= self.rest <= self.max:
            raise ValueError(
                f"input {self.name!r}: rest ({self.rest:g}) is outside [{self.min:g}, {self.max:g}]; "
                "set rest to the value at which the plant is safe"
            )
        return self

    @model_validator(mode="after")
    def _on_grid(self) -> Self:
        if step := self.resolution:
            problem = f"input {self.name!r}: resolution ({step:g})"
            if step > max(self.max - self.rest, self.rest - self.min) * (1 + 1e-9):
                raise ValueError(f"{problem} leaves no level but rest between min and max")
            if self.max_change and self.max_change < step:
                raise ValueError(f"{problem} is above max_change ({self.max_change:g}), so the input could never move")
            if all(abs(math.remainder(self.rest - start, step)) > 1e-6 * step for start in (0, self.min)):
                raise ValueError(f"{problem} does not reach rest ({self.rest:g}) in whole steps from 0 or from min")
        return self


class Output(Strict):
    """A measured signal. Either limit may stand alone."""

    name: Name
    min: Number | None = None
    max: Number | None = None

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min is not None and self.max is not None and self.min >= self.max:
            raise ValueError(f"output {self.name!r}: min must be below max")
        return self


class ModelOptions(Strict):
    """The ARX structure. An order left out is chosen from the data as it comes."""

    ar_order: Annotated[Count, Field(ge=0, le=MAX_ORDER), WHOLE] | None = None
    """How many past measurements predict the next."""
    input_order: Annotated[Count, Field(ge=1, le=MAX_ORDER), WHOLE] | None = None
    """How many past inputs predict the next measurement, dead time included."""
    forgetting: Annotated[Number, Field(ge=0.9, le=1)] = 1.0
    """Below 1, old data fades with a memory of about 1 / (1 - forgetting) steps, or twice the coefficients."""
    max_delay: Annotated[Count, Field(ge=0, le=MAX_ORDER), WHOLE] = 20
    """The longest dead time, in samples, that output limits are guarded against."""


class Design(Strict):
    """How the inputs are chosen."""

    objective: Objective = "parameters"
    horizon: Annotated[Count, Field(ge=1, le=MAX_HORIZON), WHOLE] | None = None
    """Steps to look ahead for `parameters`. 1 is the paper's rule; left out, it follows the identified dynamics."""
    risk: Annotated[Number, Field(ge=1e-12, le=1e-2)] = 1e-6
    """The accepted probability, each step, that a prediction passes an output limit if the model's form is right."""
    switch_rate: Annotated[Number, Field(gt=0, le=0.5)] = 0.1
    """For `binary_noise`: the probability, each step, that an input changes sides."""
    period: Annotated[Count, Field(ge=8, le=100_000), WHOLE] = 512
    """For `multisine` and `chirp`: the steps after which the signal repeats."""
    environment_steps: Annotated[Count, Field(ge=10), WHOLE] = 2000
    """For `environments`: the steps spent in each. The session finishes after the last."""

    @model_validator(mode="after")
    def _applies(self) -> Self:
        owners = {
            "switch_rate": ("binary_noise",),
            "period": ("multisine", "chirp"),
            "environment_steps": ("environments",),
        }
        for field, objectives in owners.items():
            if self.objective not in objectives and getattr(self, field) != Design.model_fields[field].default:
                raise ValueError(f"{field} applies only to the objective {' or '.join(objectives)}")
        if self.objective != "parameters" and self.horizon not in (None, 1):
            raise ValueError("a horizon above 1 applies only to the objective parameters")
        return self


class Stop(Strict):
    """When the input goes to rest. With neither field, a session runs until it is stopped."""

    max_steps: Annotated[Count, Field(ge=1), WHOLE] | None = None
    """The step whose reply starts back to rest. Without `max_change` it is the last."""
    relative_error: Annotated[Number, Field(gt=0, lt=1)] | None = None
    """The relative error of the impulse response at which the model is good enough."""


class SessionSpec(Strict):
    """A plant's channels and limits, and the experiment to run on it."""

    name: Name | None = None
    sample_time: Annotated[Number, Field(ge=1e-12, le=1e12)] | None = None
    """Seconds between steps."""
    inputs: Annotated[list[Input], Field(min_length=1, max_length=MAX_CHANNELS)]
    outputs: Annotated[list[Output], Field(min_length=1, max_length=MAX_CHANNELS)]
    model: ModelOptions = ModelOptions()
    design: Design = Design()
    stop: Stop = Stop()
    seed: Annotated[Count, Field(ge=0), WHOLE] = 0

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        names = Counter([channel.name for channel in self.inputs] + [channel.name for channel in self.outputs])
        if repeated := [name for name, count in names.items() if count > 1]:
            raise ValueError(f"channel name {repeated[0]!r} is used twice; give each channel its own")
        if self.design.objective == "paper" and self.stop.max_steps is None:
            raise ValueError("the objective paper changes its rule half-way, so it needs stop.max_steps")
        input_lags = max(self.model.input_order or 1, self.model.max_delay + 1 if self.limited else 1)
        size = (self.model.ar_order or 1) * len(self.outputs) + input_lags * len(self.inputs)
        if size > MAX_REGRESSORS:
            raise ValueError(
                f"these orders and max_delay need {size} coefficients an output; the limit is {MAX_REGRESSORS}"
            )
        coefficients = 4 * len(self.outputs) + input_lags * len(self.inputs)
        if self.limited * coefficients * (self.model.max_delay + 32) > MAX_FILTER_SIZE:
            raise ValueError("there are too many channels to guard this many outputs; limit fewer, or lower max_delay")
        for channel in self.inputs:
            there_and_back = 2 * (channel.resolution or 0)
            if (channel.max_travel or math.inf) * (self.stop.max_steps or math.inf) < there_and_back:
                raise ValueError(
                    f"input {channel.name!r}: max_travel is too small for one step of its resolution in stop.max_steps"
                )
        return self

    @property
    def limited(self) -> int:
        """How many outputs have a limit."""
        return sum(output.min is not None or output.max is not None for output in self.outputs)

    def limits(self) -> Array:
        """The outputs' limits, (2, outputs). An absent one is infinite."""
        table = np.array([[output.min for output in self.outputs], [output.max for output in self.outputs]], float)
        return np.where(np.isnan(table), [[-np.inf], [np.inf]], table)

    def limited_outputs(self) -> Indices:
        return np.array([i for i, output in enumerate(self.outputs) if (output.min, output.max) != (None, None)], int)
