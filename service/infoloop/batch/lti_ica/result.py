"""What the identification from outputs alone returns."""

from dataclasses import dataclass

from infoloop.arrays import Array
from infoloop.notices import Notice
from infoloop.systems.environments import Variability
from infoloop.systems.state_space import StateSpace


@dataclass(frozen=True)
class SystemDiagnostics:
    """Whether the fitted system meets the conditions under which its Markov parameters determine it."""

    order: int
    controllability_rank: int
    observability_rank: int
    controllable: bool
    observable: bool
    stable: bool
    spectral_radius: float
    hankel_singular_values: Array
    """With controls and outputs scaled to unit variance. A small one marks a state that hardly matters."""


@dataclass(frozen=True)
class LtiIcaResult:
    """The hidden controls, and the system that they drive."""

    controls: tuple[Array, ...]
    """For each environment, (rows - 1, inputs), means included; row t acts between rows t and t + 1 of x.

    The columns of inputs that the environments clearly cannot tell apart are NaN.
    """
    state_space: StateSpace
    markov_parameters: Array
    """(lags, outputs, inputs): CB, CAB, CA^2B, ..."""
    means: Array
    """(environments, inputs)."""
    variances: Array
    """(environments, inputs)."""
    sensor_noise_variance: Array
    """(outputs,)."""
    process_noise_covariance: Array
    """(order, order), in the coordinates of `state_space`."""
    reliability: Array
    """(inputs,): the share of each control's variation about its means that the outputs reveal; 1 without noise."""
    variability: Variability
    system: SystemDiagnostics
    confounded: tuple[tuple[int, ...], ...]
    """Groups of inputs that the data do not tell apart."""
    next_environment: Array
    """(inputs,): the variances of the most useful environment to add."""
    warnings: tuple[Notice, ...]
