"""A fitted model, as the estimators hand it over."""

from dataclasses import dataclass, replace

from infoloop.arrays import Array, Indices
from infoloop.batch.fit.likelihood import Trial
from infoloop.batch.fit.record import Rest
from infoloop.batch.fit.result import Method, Stability
from infoloop.batch.fit.running import free_run
from infoloop.batch.fit.sections import about_equilibrium
from infoloop.systems.state_space import StateSpace


@dataclass(frozen=True)
class Estimate:
    """A plant in standardised units, without its dead time, and the trial that it came from, if any."""

    plant: StateSpace
    delay: Indices
    method: Method
    stability: Stability = "stable"
    trial: Trial | None = None
    predictor: StateSpace | None = None
    """From `[u, x]` to the next x, where that is what was fitted."""
    variance: Array | None = None
    """Of the innovations, where the trial's noise model was not fitted to its errors."""

    @classmethod
    def of(cls, trial: Trial, variance: Array | None = None) -> "Estimate":
        """The plant of a Box-Jenkins model. A disturbance that drifts has no mean, so the offset is the record's."""
        plant, integrates = trial.model.system, trial.model.layout.pinned.any()
        if trial.noise.order and not integrates:
            plant = free_run(plant, trial.view, refit_offset=True).system
        method: Method = "prediction_error" if variance is None else "simulation_error"
        return cls(plant, trial.delay, method, "integrating" if integrates else "stable", trial, variance=variance)

    @classmethod
    def of_predictor(cls, trial: Trial, method: Method) -> "Estimate":
        """The plant of a predictor: `A + K C` and `B + K D`, with K its gain from the outputs."""
        predictor = trial.model.system
        inputs = predictor.B.shape[1] - len(predictor.C)
        K, C, D, offset = predictor.B[:, inputs:], predictor.C, predictor.D[:, :inputs], predictor.output_offset
        plant = about_equilibrium(predictor.A + K @ C, predictor.B[:, :inputs] + K @ D, C, D, K @ offset, offset)
        return cls(plant, trial.delay[:inputs], method, trial=trial, predictor=predictor)

    @property
    def rest(self) -> Rest:
        return self.trial.rest if self.trial else None

    def following(self, trial: Trial) -> "Estimate":
        """The estimate of the same kind from another trial."""
        if self.predictor is not None:
            return replace(Estimate.of_predictor(trial, self.method), stability=self.stability)
        return replace(Estimate.of(trial, self.variance), method=self.method)
