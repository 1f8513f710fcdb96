"""The maximum-likelihood model in innovation form. It is efficient for a linear plant, and holds under feedback."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from infoloop.arrays import Array
from infoloop.batch.fit.polish import Trial
from infoloop.batch.fit.record import Record
from infoloop.batch.fit.residuals import examine, failures
from infoloop.batch.fit.running import innovations
from infoloop.systems.state_space import StateSpace

# Below this, a fall in the residual variance is the optimiser's rounding and earns no state.
NOISE_FLOOR = 1e-14


@dataclass(frozen=True)
class Predictor:
    """`s' = (A - KC) s + (B - KD) u + K x`, whose output `C s + D u + offset` predicts x, on a record."""

    trial: Trial
    record: Record

    @classmethod
    def start(cls, system: StateSpace, record: Record) -> "Predictor":
        """Take a model with inputs `[u, x]`, and give it the initial states and offsets that suit the record."""
        inputs = record.for_predictor(record.filled)
        return cls(Trial.start(system, inputs, correlated=True, floor=NOISE_FLOOR), record)

    def polished(self, steps: int, tolerance: float) -> "Predictor":
        """Lower the prediction error. Missing outputs are predicted afresh every few steps."""
        if self.record.counts.min() == len(self.record):
            return replace(self, trial=self.trial.polished(steps, tolerance))
        best = self
        for _ in range(min(max(steps // 3, 1), 5)):
            trial = replace(best.trial, record=self.record.for_predictor(best._innovations[1]))
            best = replace(best, trial=trial.polished(3, tolerance))
        return best

    @property
    def order(self) -> int:
        """The number of states."""
        return self.trial.model.order

    @cached_property
    def _innovations(self) -> tuple[Array, Array]:
        return innovations(self.trial.model.system(), self.record, self.trial.model.starts)

    @property
    def errors(self) -> Array:
        """The one-step errors (T, Dx)."""
        return self._innovations[0]

    @cached_property
    def plant(self) -> StateSpace:
        """The model from u to x."""
        return plant_of(self.trial.model.system())

    @cached_property
    def adequate(self) -> bool:
        """Whether the errors are white and free of the inputs, so that nothing speaks against a linear plant."""
        return not any(failed.any() for failed in failures(examine(self.errors, self.record)))

    @cached_property
    def criterion(self) -> float:
        """Schwarz's criterion, with a correction for short records. Lower is better."""
        values, outputs = self.record.counts.sum(), len(self.record.counts)
        parameters = self.order * (self.record.u.shape[1] + 2 * outputs + 1)
        spare = 1 - (parameters + self.order * (len(self.record.segments) - 1) + outputs) / values
        if spare < 0.2:
            return np.inf
        return float(values / outputs * self.trial.cost + np.log(values / outputs) * parameters / spare)


def best_order(starts: Iterable[list[StateSpace]], record: Record, steps: int) -> Predictor:
    """Polish the starts of each order in turn, until two orders running bring nothing, and return the best."""
    best, idle = None, 0
    for systems in starts:
        rough = (Predictor.start(system, record).polished(3, 1e-3) for system in systems)
        model = min(rough, key=lambda model: model.trial.cost)
        # A model that trails is polished only while it gains fast enough to catch up.
        behind = 0.0 if best is None else model.criterion - best.criterion
        model = model.polished(steps, max(0.2, behind / 10) / len(record))
        best, idle = (model, 0) if best is None or model.criterion < best.criterion else (best, idle + 1)
        if idle == 2:
            break
    assert best is not None
    return best


def plant_of(predictor: StateSpace) -> StateSpace:
    """The plant behind a predictor. Its offsets are an equilibrium: the mean input's, if the plant settles."""
    inputs = predictor.B.shape[1] - len(predictor.C)
    gain, C, D = predictor.B[:, inputs:], predictor.C, predictor.D[:, :inputs]
    A, B = predictor.A + gain @ C, predictor.B[:, :inputs] + gain @ D
    leak, push = np.eye(len(A)) - A, gain @ predictor.output_offset
    # Moving the input is made so dear that it is used only against a pole at 1.
    state, rest = np.split(np.linalg.lstsq(np.hstack([leak, -1e-12 * B]), push, rcond=1e-15)[0], [len(A)])
    return StateSpace(A, B, C, D, 1e-12 * rest, C @ state + 1e-12 * D @ rest + predictor.output_offset)


def uncorrected(plant: StateSpace) -> StateSpace:
    """The predictor that ignores the measurements, as is best where all the noise is the sensors'."""
    ignored = ((0, 0), (0, len(plant.C)))
    return StateSpace.linear(plant.A, np.pad(plant.B, ignored), plant.C, np.pad(plant.D, ignored))
