"""What a fit returns. Everything is in the user's units, and the field names are those of the API."""

from dataclasses import dataclass
from typing import Any, Literal

from infoloop.arrays import Array
from infoloop.batch.nonlinear import running
from infoloop.batch.nonlinear.model import NonlinearModel
from infoloop.batch.nonlinear.result import Element, OutputFit, Simulation
from infoloop.notices import Notice
from infoloop.systems.responses import Band, Responses
from infoloop.systems.state_space import ContinuousSystem, StateSpace

Stability = Literal["stable", "integrating", "unstable"]
Method = Literal["prediction_error", "simulation_error", "subspace"]


@dataclass(frozen=True)
class Scores:
    """Fits in percent, `100 (1 - |error| / |x - mean(x)|)`, one for each output; None where an output stood still."""

    rows: int
    simulation: tuple[float | None, ...] | None
    """From the inputs alone. None unless the plant is stable: otherwise a free run says nothing of the model."""
    k_step: tuple[float | None, ...]
    """`Validation.horizon` steps ahead."""
    one_step: tuple[float | None, ...]
    """One step ahead. It is high for any slow signal, so it is no proof of a good model."""


@dataclass(frozen=True)
class Comparison:
    """Measured and modelled outputs (points, Dx) at a few hundred rows of the data, for plots."""

    kind: Literal["simulation", "k_step"]
    rows: tuple[int, ...]
    measured: Array
    modelled: Array
    held_out_from: int | None
    """From this row on, the curve is that of the model which was fitted without these rows."""
    whole: Array | None = None
    """The free run with the nonlinear elements, where a fit found any. NaN for an output that has none."""


@dataclass(frozen=True)
class Residuals:
    """Tests of the one-step errors. A small p-value says that the model leaves something unexplained."""

    autocorrelation: Array
    """(lags, Dx), from lag 1."""
    input_correlation: Array
    """(lags, Dx, Du): with the input 1, 2, ... rows earlier."""
    bound: float
    """Of the correlations of white errors, 99% lie within +-bound."""
    whiteness_p_value: Array
    """(Dx,), by Ljung and Box's test."""
    input_p_value: Array
    """(Dx, Du)."""


@dataclass(frozen=True)
class Validation:
    """The evidence for a model."""

    held_out: Scores | None
    """On the last quarter of the rows, for coefficients fitted to the rest. None if the record is too short."""
    training: Scores
    """Of the delivered model, on the rows that it was fitted to."""
    horizon: int
    comparison: Comparison
    residuals: Residuals


@dataclass(frozen=True)
class Continuous:
    """The continuous-time model under a zero-order hold. Each input first waits for its `delay`, in seconds."""

    system: ContinuousSystem
    delay: Array
    poles: Array
    """Rows of [real, imaginary], in radians a second."""


@dataclass(frozen=True)
class Constant:
    """An estimate and its 95% interval. What the data do not determine is None."""

    value: float | None
    lower: float | None
    upper: float | None


@dataclass(frozen=True)
class Resonance:
    """The factor `1 / (1 + 2 damping s / w + (s / w)^2)`, with `w = 2 pi frequency`."""

    frequency: Constant
    damping: Constant


@dataclass(frozen=True)
class Process:
    """`gain (1 + lead s) exp(-dead_time s) / (s^integrators (1 + time_constant s) ...)`, times its resonances.

    Units are seconds and hertz; without a sample time, samples and cycles a sample.
    """

    gain: Constant
    """For an integrator, the output's change in each second, for each unit of input."""
    dead_time: Constant
    time_constants: tuple[Constant, ...]
    """The slowest first. That of an unstable mode is negative."""
    resonances: tuple[Resonance, ...]
    lead: Constant | None
    """Negative for an inverse response."""
    integrates: bool
    integrators: int
    mismatch: float | None
    """The largest gap between its step response and that of `state_space`, over that response's size."""


@dataclass(frozen=True)
class Motor:
    """`L di/dt = v - R i - K w`, `J dw/dt = K i - D w`: in SI units if the data is in volts, amperes and rad/s."""

    resistance: Constant
    inductance: Constant
    motor_constant: Constant
    inertia: Constant
    damping: Constant
    polarity: int
    """1 if a positive current speeds the motor up as the sensor counts it, otherwise -1."""
    current_output: int = 0
    """Which of the two outputs is the current."""


@dataclass(frozen=True)
class FitResult:
    """A model, the evidence for it, and what it says of the plant."""

    state_space: StateSpace
    """With a state for each sample of dead time."""
    output_names: tuple[str, ...]
    input_names: tuple[str, ...]
    sample_time: float | None
    order: int
    """The number of states, without those of the dead time."""
    delay: tuple[int, ...]
    """Each input's dead time in samples, beyond the one sample that any held input takes to show."""
    feedthrough: bool
    stability: Stability
    method: Method
    initial_states: Array
    """(experiments, states): `state_space.simulate(u, initial_states[k])` follows experiment k to its first gap."""
    poles: Array
    """Rows of [real, imaginary] in the z plane, without those of the dead time."""
    zeros: Array
    gain: Band | None
    """The static gain (Dx, Du); None unless the plant is stable."""
    markov: Array
    """The impulse response `D, CB, CAB, ...`, as (count, Dx, Du)."""
    responses: Responses
    validation: Validation
    continuous: Continuous | None
    """None without a sample time, or where a pole lies at 0."""
    motor: Motor | None
    warnings: tuple[Notice, ...]
    process: tuple[tuple[Process, ...], ...] | None = None
    """[output][input]. None only in a result that was stored without it."""
    nonlinear: tuple[Element, ...] = ()
    """Empty for a linear plant. Every field above is of the best linear model."""
    nonlinear_model: NonlinearModel | None = None
    nonlinear_fits: tuple[OutputFit, ...] = ()

    def simulate(self, u: Any, x: Any = None) -> Simulation:
        """A free run of the whole model on inputs (T, Du): from rest, or from the first few measured rows `x`."""
        return running.simulate(self.state_space, self.nonlinear_model, u, x, self.output_names, self.input_names)

    def linearise(self, u: Any) -> StateSpace:
        """The model for small changes about the steady state of inputs (Du,)."""
        return running.linearise(self.state_space, self.nonlinear_model, u, self.input_names)
