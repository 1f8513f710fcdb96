"""The model of hidden controls, in the unit-free outputs of `Records`."""

from dataclasses import dataclass, replace

import numpy as np

from infoloop.arrays import Array
from infoloop.systems.state_space import StateSpace


@dataclass(frozen=True)
class Model:
    """`s' = A s + B u + w` and `x = C s + v`, where u has the variances `variances[e]` in environment e."""

    A: Array
    B: Array
    C: Array
    variances: Array
    """(environments, inputs)."""
    sensor_noise: Array
    """(outputs,): the variances of v, less `floor`. All zero for a model without sensor noise."""
    process_root: Array
    """(states, states), whose `L L'` is the covariance of w; it has no columns for a model without process noise."""
    floor: float
    """A negligible sensor variance that keeps noise-free data from being singular."""

    @property
    def order(self) -> int:
        return len(self.A)

    @property
    def n_inputs(self) -> int:
        return self.B.shape[1]

    @property
    def noisy(self) -> bool:
        return bool(self.sensor_noise.any() or self.process_root.size)

    @property
    def system(self) -> StateSpace:
        return StateSpace.linear(self.A, self.B, self.C)

    def rescaled(self, factors: Array) -> "Model":
        """The same model, for controls multiplied by `factors`."""
        return replace(self, B=self.B / factors, variances=self.variances * factors**2)


@dataclass(frozen=True)
class Fit:
    """A model, and how well the data determine its variances."""

    model: Model
    covariance: Array
    """Of the log variances, (environments, inputs, environments, inputs), with each input's scale held fixed."""
    converged: bool = True

    @property
    def relative_error(self) -> Array:
        """The standard errors of the log variances, (environments, inputs)."""
        return np.sqrt(np.einsum("eiei->ei", self.covariance))
