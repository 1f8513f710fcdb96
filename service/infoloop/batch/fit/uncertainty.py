"""How far a model could be from the plant, by the delta method.

The fit's error is `(J'J)^-1 J' noise`. Other noise of the same colour comes from the residuals themselves, shifted
round in time, so the spread is right whether or not they are white.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from infoloop.arrays import Array
from infoloop.batch.fit.polish import Trial
from infoloop.systems.state_space import StateSpace

# The models are moved by this fraction of a draw: little enough for every result to change in proportion.
_NUDGE = 1e-5


@dataclass(frozen=True)
class Spread:
    """A model, and copies of it that are each nudged along one draw of its error."""

    centre: StateSpace
    nudged: tuple[StateSpace, ...]

    @classmethod
    def of(cls, trial: Trial, rng: np.random.Generator, draws: int = 199) -> "Spread":
        """The spread of a model that stands at or near the least cost of its trial."""
        model, record, equations = trial.model, trial.record, trial.equations()
        residuals = np.nan_to_num(record.x - model.simulate(record)).T
        twice, shifts = np.hstack([residuals, residuals]), rng.integers(len(record), size=draws)
        products: Array = np.zeros(())
        for segment, rows, table in model.signals(record):
            shifted = sliding_window_view(twice, len(table), axis=1)[:, shifts + rows.start]
            gradients = equations.gradients(segment, (shifted @ table).transpose(1, 2, 0))
            products = products + gradients
        values = record.counts.sum()
        used = len(equations.chosen) - 2 * model.order + model.order * len(record.segments)
        inflation = np.sqrt(values / max(values - used, 1)) * rng.choice([-1.0, 1.0], size=(draws, 1))
        steps = equations.solve(_NUDGE * inflation * products, 1e-11)
        return cls(model.system(), tuple(equations.moved(step).system() for step in steps))

    def mapped(self, function: Callable[[StateSpace], StateSpace]) -> "Spread":
        """The spread of a smooth function of the model."""
        return Spread(function(self.centre), tuple(function(system) for system in self.nudged))

    def errors(self, function: Callable[[StateSpace], Array | float]) -> Array:
        """Draws of the error in a smooth function of the model, along a first axis."""
        return (np.array([function(system) for system in self.nudged]) - function(self.centre)) / _NUDGE

    def draws(self) -> list[StateSpace]:
        """Models whose every response is the centre's plus one draw of its error, to first order.

        Adding the draws to the matrices would not do: poles that nearly cancel have huge errors which offset one
        another only to first order.
        """
        centre, draws = self.centre, []
        for system in self.nudged:
            A, B, C, D = ((getattr(system, name) - getattr(centre, name)) / _NUDGE for name in "ABCD")
            A = np.block([[centre.A, np.zeros_like(A)], [A, centre.A]])
            draws.append(
                replace(centre, A=A, B=np.vstack([centre.B, B]), C=np.hstack([centre.C + C, centre.C]), D=centre.D + D)
            )
        return draws
