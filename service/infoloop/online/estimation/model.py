"""All that design and safety know of a model: its predictions, their sensitivities and their covariance."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from infoloop.arrays import Array, Indices
from infoloop.online.estimation.history import History


class Nonlinearity(NamedTuple):
    """What the recent rows show of each output."""

    input_curve: Array
    """The standard errors of the clearest curve in an input's effect."""
    own_curve: Array
    """Those of a gain that changes with the output's own level: positive if it rises with it."""
    runaway: Array
    """The level at which that gain would become infinite."""


class Model(Protocol):
    """A posterior frozen at one moment, as a linear system in its regressor r: r_{t+1} = Phi r_t + E u_{t+1}.

    The next measurement's sensitivity to the coefficients is r itself. E puts the input in its last places.
    """

    outputs: int
    inputs: int
    depth: int
    """The unbroken rows of history that make a state."""
    freedom: float
    root: Array
    """(state, state): the coefficients' covariance is root root' times the noise's."""
    noise_root: Array
    """(outputs, outputs): the innovations' covariance is noise_root' noise_root."""

    @property
    def memory(self) -> int:
        """The steps in which all but a tenth of the response to an impulse has passed."""

    def state(self, history: History) -> Array:
        """The present regressor, with the next input at rest."""

    def propagate(self, reading: Array, steps: int, times: Indices) -> tuple[Array, Array]:
        """`reading` Phi^t at `times`, (times, readings, state), and its impulse response, (steps, readings, inputs)."""

    def predictors(
        self, outputs: Indices, times: Indices, draws: int, rng: np.random.Generator
    ) -> Iterator[tuple[Array, Array]]:
        """What `propagate` gives for these outputs: under the mean, and then its change under each posterior draw."""

    def impulse_response(self, steps: int) -> Array:
        """(steps, outputs, inputs)"""

    def noise_response(self, outputs: Indices, steps: int) -> Array:
        """What an innovation adds to these outputs, from its own step on: (steps, outputs, all outputs)."""

    def response_sensitivity(self, output_weights: Array, frequencies: Array) -> Array:
        """Rows whose Gram matrix S makes tr(S root root') the weighted impulse response's squared error."""

    def nonlinearity(self, history: History) -> Nonlinearity:
        """Test the model's form on the recent rows."""


class Estimator(Protocol):
    """A posterior that is still learning."""

    weight: float
    """The rows that it holds, less what has faded."""

    @property
    def freedom(self) -> float:
        """The degrees of freedom left to the residuals."""

    @property
    def excited(self) -> bool:
        """Whether every input has varied in a way that the past does not explain."""

    def warmed_up(self, history: History) -> bool:
        """Whether the covariance is well conditioned, and the history holds a whole state."""

    def leverage(self, history: History) -> tuple[Array, Array]:
        """G and g such that the next regressor's leverage is u' G u + 2 g' u + a constant."""

    def freeze(self) -> Model:
        """The posterior as it is now."""

    def shelf_life(self, least: int) -> int:
        """The steps for which a frozen copy serves."""
