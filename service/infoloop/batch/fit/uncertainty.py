"""How far a model could be from the plant, by the delta method.

The fit's error is `(J'J)^-1 J' noise`. Draws of it come from new noise with the colour of the residuals, so
the spread is right whether or not they are white.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from infoloop.arrays import Array
from infoloop.batch.fit.noise import imitate
from infoloop.batch.fit.polish import Trial
from infoloop.batch.fit.sections import CHUNK_ROWS
from infoloop.systems.state_space import StateSpace

# The models are moved by this fraction of a draw: little enough for every result to change in proportion.
_NUDGE = 1e-5
# The draws' stretches of noise start this many rows apart.
_SPACING = 211
_FOLDED_ROWS = 4 * CHUNK_ROWS


@dataclass(frozen=True)
class Spread:
    """A model, and copies of it that are each nudged along one draw of its error."""

    centre: StateSpace
    nudged: tuple[StateSpace, ...]

    @classmethod
    def of(cls, trial: Trial, rng: np.random.Generator, draws: int = 199) -> "Spread":
        """The spread of the model with the least cost in this trial, as seen from the trial's own model nearby."""
        model, record, equations = trial.model, trial.record, trial.equations()
        span = min(int(np.diff(record.bounds).max()), _FOLDED_ROWS)
        noise = imitate(record.x - model.simulate(record), record, span + _SPACING * (draws + 1), rng)
        windows = sliding_window_view(np.ascontiguousarray(noise.T), span, axis=1)[:, _SPACING::_SPACING][:, :draws]
        products: Array = np.zeros(())
        for segment, chunks in groupby(model.signals(record), key=lambda chunk: chunk[0]):
            table = _folded((chunk[2] for chunk in chunks), span, rng)
            heard = windows[:, rng.permutation(draws), : len(table)] @ table
            products = products + equations.gradients(segment, heard.transpose(1, 2, 0))
        values = record.counts.sum()
        used = len(equations.chosen) - 2 * model.order + model.order * len(record.segments)
        inflation = np.sqrt(values / max(values - used, 1))
        steps = equations.solve(_NUDGE * (equations.gradient + inflation * products), 1e-11)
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


def _folded(tables: Iterable[Array], span: int, rng: np.random.Generator) -> Array:
    """Stretches of `span` rows, added with random signs. The sum answers noise with the spread of all the rows."""
    slots: list[Array] = []
    laps, sign = -(-span // CHUNK_ROWS), 1.0
    for index, table in enumerate(tables):
        if index < laps:
            slots.append(table)
            continue
        sign = rng.choice([-1.0, 1.0]) if index % laps == 0 else sign
        slots[index % laps][: len(table)] += sign * table
    return np.vstack(slots)
