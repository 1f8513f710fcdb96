"""The search over starts, noise models, orders and numbers of inputs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from infoloop.batch.lti_ica.likelihood import Likelihood
from infoloop.batch.lti_ica.model import Fit, Model
from infoloop.batch.lti_ica.records import Records
from infoloop.batch.lti_ica.scoring import as_fit, maximise
from infoloop.batch.lti_ica.spectra import Spectra
from infoloop.batch.lti_ica.starts import Moments, remixed
from infoloop.batch.lti_ica.windows import triangle
from infoloop.batch.lti_ica.zeros import own_reflections, reflections
from infoloop.batch.numerics.criteria import penalty
from infoloop.notices import DataError

MAX_NOISY_SIZE = 24
_MISFIT = 3.0  # standard deviations
_EVIDENCE = 3.0  # nats by which a model must win to displace the subspace estimate's, whose zeros are inside the circle
SMALL = 6  # states up to which restarts are cheap enough to try without evidence of a poor maximum


@dataclass(frozen=True)
class _Candidate:
    point: Likelihood
    converged: bool
    score: float
    """The cost with Schwarz's penalty."""

    @property
    def model(self) -> Model:
        return self.point.model

    @property
    def poor(self) -> bool:
        return not np.isfinite(self.score) or self.point.misfit > _MISFIT


@dataclass(frozen=True)
class Search:
    """Finds the model that has the best penalised likelihood."""

    records: Records
    moments: Moments
    spectra: Spectra
    order: int | None
    rng: np.random.Generator
    tick: Callable[[], None]
    """Called after each climb."""
    hold_dynamics: bool = False
    """Keep the subspace estimates of A and C. A spectrum misses what a steady drift tells about them; they do not."""

    @classmethod
    def of(cls, records: Records, order: int | None, seed: int, tick: Callable[[], None]) -> "Search":
        if max(records.n_outputs, order or 0) > MAX_NOISY_SIZE:
            raise DataError(
                "too_large",
                f"with noise or unmeasured states the limit is {MAX_NOISY_SIZE} outputs and states: use fewer outputs",
            )
        moments = Moments.of(records, order)
        spectra = Spectra.of(records.outputs, moments.prefilter, moments.poles, moments.floor)
        return cls(records, moments, spectra, order, np.random.default_rng(seed), tick)

    def run(self) -> Fit:
        """Fit with every mean and variance free."""
        most = self.records.n_inputs or min(self.moments.varying + 1, self.moments.rank, self._max_order)
        best = self._with_inputs(most)
        while self.records.n_inputs is None and best.model.n_inputs > 1:
            if (fewer := self._with_one_input_fewer(best)).score >= best.score:
                break
            best = fewer
        if best.model.n_inputs < most:
            best = _better(best, self._with_inputs(best.model.n_inputs))
        if not np.isfinite(best.score):
            raise DataError("not_converged", "no linear system with random inputs explains these outputs")
        # Akaike's penalty here: it costs less to model sensor noise that is absent than to miss it.
        n_outputs = self.records.n_outputs
        rival = best.point.cost + n_outputs
        quiet, converged = maximise(self._at(replace(best.model, sensor_noise=np.zeros(n_outputs))), rival)
        return as_fit(quiet, converged) if quiet.cost < rival else as_fit(best.point, best.converged)

    def constrain(self, free: Model, starts: Sequence[Model]) -> tuple[Model, float]:
        """The best model under the known means and variances, and the nats that it loses to the `free` one."""
        bound = replace(self._at(free).with_means(self.records.means), fixed=self.records.stated)
        # A known variance can reveal process noise that a free one had taken up.
        models = [model for start in starts for model in (start, _with_process_noise(start))]
        best = min((self._climb(replace(bound, model=model)) for model in models), key=lambda each: each.score)
        return best.model, best.point.cost - self._at(free).cost

    def unsure_of_phase(self, model: Model) -> tuple[int, ...]:
        """The inputs with a zero of their own, common to all outputs: its reflection would fit as well."""
        bound = self._at(model).cost + 3 * _EVIDENCE
        return tuple(
            index
            for index in range(model.n_inputs)
            if any(self._at(other).cost < bound for other in own_reflections(model, index))
        )

    def overparameterised(self, model: Model) -> bool:
        """Whether one state fewer than the order given would do as well."""
        if self.order is None or self.order <= max(model.n_inputs, self.moments.visible_order):
            return False
        score = self._at(model).cost + self._penalty(self._at(model))
        return self._of_size(self.order - 1, model.n_inputs, score).score < score

    @property
    def _max_order(self) -> int:
        return self.order or min(self.moments.max_order, MAX_NOISY_SIZE)

    def _with_one_input_fewer(self, best: _Candidate) -> _Candidate:
        """Drop the least needed input, or make it process noise. Only a near miss is worth a search from scratch."""
        inputs, near = range(best.model.n_inputs), best.score + self._penalty(best.point)
        for remove in (_without, _as_noise):
            starts = (self._at(remove(best.model, index)) for index in inputs)
            fewer = self._climb(min(starts, key=lambda point: point.cost), near)
            if fewer.score < best.score:
                return fewer
        return self._with_inputs(len(inputs) - 1) if fewer.score < near else fewer

    def _with_inputs(self, n_inputs: int) -> _Candidate:
        """Add states while they help, or else remove them. A misfit earns a second try, as a resonance needs two."""
        first = self.order or min(max(self.moments.visible_order, n_inputs), self._max_order)
        best = self._of_size(first, n_inputs)
        for order in range(first + 1, self._max_order + 1):
            if order - best.model.order > (2 if best.poor else order <= SMALL):
                break
            best = _better(best, self._of_size(order, n_inputs, best.score))
        for order in range(first - 1, (self.order or n_inputs) - 1, -1):
            if best.model.order != order + 1:
                break
            best = _better(best, self._of_size(order, n_inputs, best.score))
        return best

    def _of_size(self, order: int, n_inputs: int, rival: float = np.inf) -> _Candidate:
        """The best model of this size, unless it is far from the score `rival`."""

        def improved(best: _Candidate, models: Iterable[Model], margin: float = 0.1) -> _Candidate:
            for model in models:
                best = _better(best, self._climb(self._at(model), min(rival, best.score)), margin)
            return best

        starts = list(self.moments.starts(order, n_inputs))
        starts = starts[-1:] if self.hold_dynamics else sorted(starts, key=lambda model: self._at(model).cost)
        best = self._climb(self._at(starts[0]), rival)
        promising = np.isfinite(best.score) and (order <= SMALL or best.score < rival)
        if order <= SMALL or (promising and best.poor):
            best = improved(best, starts[1:])
            best = improved(best, [remixed(best.model, self.rng) for _ in range(2 * (n_inputs > 1))], _EVIDENCE)
        for _ in range(order - n_inputs if n_inputs > 1 and promising else 0):
            before, best = best, improved(best, map(self.spectra.separate, reflections(best.model)), _EVIDENCE)
            if best is before:
                break
        return improved(best, map(_with_process_noise, [best.model, starts[0]] if best.poor else [best.model]))

    def _at(self, model: Model) -> Likelihood:
        return Likelihood(self.spectra, model, hold_dynamics=self.hold_dynamics)

    def _penalty(self, point: Likelihood) -> float:
        return penalty("bic", point.freedom, self.records.rows.sum()) / 2

    def _climb(self, start: Likelihood, rival: float = np.inf) -> _Candidate:
        point, converged = maximise(start, rival - self._penalty(start))
        self.tick()
        return _Candidate(point, converged, point.cost + self._penalty(start))


def _better(holder: _Candidate, challenger: _Candidate, margin: float = 0.0) -> _Candidate:
    return challenger if challenger.score < holder.score - margin else holder


def _with_process_noise(model: Model) -> Model:
    """Give the process noise a small share of the forcing, and of the sensor noise."""
    forcing = model.B * np.sqrt(model.variances.min(axis=0))
    sensed = np.linalg.pinv(model.C / np.sqrt(model.sensor_noise + model.floor)[:, None], rtol=1e-2)
    everywhere = 0.01 * np.diag(np.abs(forcing).sum(axis=1))
    return replace(model, process_root=0.2 * triangle(np.hstack([forcing, sensed, everywhere]).T).T)


def _without(model: Model, index: int) -> Model:
    return replace(model, B=np.delete(model.B, index, axis=1), variances=np.delete(model.variances, index, axis=1))


def _as_noise(model: Model, index: int) -> Model:
    """The model with process noise in place of one input."""
    forcing = model.B[:, index] * np.sqrt(model.variances[:, index].mean())
    root = triangle(np.vstack([_with_process_noise(model).process_root.T, forcing])).T
    return replace(_without(model, index), process_root=root)
