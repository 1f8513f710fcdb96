"""The search over starts, noise models, orders and numbers of inputs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from infoloop.batch.lti_ica.likelihood import Likelihood
from infoloop.batch.lti_ica.model import Fit, Model
from infoloop.batch.lti_ica.records import Records
from infoloop.batch.lti_ica.scoring import as_fit, maximise
from infoloop.batch.lti_ica.spectra import Spectra
from infoloop.batch.lti_ica.starts import Moments, reflections, remixed
from infoloop.notices import DataError

MAX_NOISY_SIZE = 24
_MISFIT = 3.0  # standard deviations
_SMALL = 6  # states up to which restarts are cheap enough to try without evidence of a poor maximum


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


class Search:
    """Finds the model with sensor noise, and perhaps process noise, that has the best penalised likelihood."""

    def __init__(self, records: Records, order: int | None, seed: int, tick: Callable[[], None]) -> None:
        if max(records.n_outputs, order or 0) > MAX_NOISY_SIZE:
            raise DataError(
                "too_large",
                f"with noise or unmeasured states the limit is {MAX_NOISY_SIZE} outputs and states: use fewer outputs",
            )
        self._records, self._order, self._tick = records, order, tick
        self._rng = np.random.default_rng(seed)
        self._moments = moments = Moments.of(records, order)
        self._max_order = order or min(moments.max_order, MAX_NOISY_SIZE)
        self._n_inputs = records.n_inputs or min(moments.varying + 1, moments.rank, self._max_order)
        *_, start = moments.starts(self._first_order(self._n_inputs), self._n_inputs)
        self.spectra = Spectra.of(records.outputs, moments.prefilter, np.linalg.eigvals(start.A), moments.floor)
        self._penalty = np.log(records.rows.sum()) / 2

    def run(self) -> Fit:
        best = self._with_inputs(self._n_inputs)
        while self._records.n_inputs is None and best.model.n_inputs > 1:
            fewer = self._with_inputs(best.model.n_inputs - 1, rival=best)
            if fewer is best:
                break
            best = fewer
        if not np.isfinite(best.score):
            raise DataError("not_converged", "no linear system with random inputs explains these outputs")
        return as_fit(best.point, best.converged)

    def constrain(self, free: Model, starts: Sequence[Model]) -> tuple[Model, float]:
        """The best model under the known means and variances, and the nats that it loses to the `free` one."""
        unbound = Likelihood(self.spectra, free)
        bound = replace(unbound.with_means(self._records.means), fixed=~np.isnan(self._records.variances[:, 0]))
        # A known variance can reveal process noise that a free one had taken up.
        climbed = [self._climb(model, None, bound) for start in starts for model in (start, _with_process_noise(start))]
        best = min(climbed, key=lambda candidate: candidate.score)
        return best.model, best.point.cost - unbound.cost

    def _first_order(self, n_inputs: int) -> int:
        return self._order or min(max(self._moments.visible_order, n_inputs), self._max_order)

    def _with_inputs(self, n_inputs: int, rival: _Candidate | None = None) -> _Candidate:
        """Add states while they help. A misfit earns a second try, since a pair of poles needs two."""
        order = first = self._first_order(n_inputs)
        best = self._of_size(order, n_inputs, None)
        while order < self._max_order and (best.poor or order < _SMALL):
            if order - best.model.order >= (2 if best.poor else 1):
                break
            order += 1
            best = self._of_size(order, n_inputs, best)
        while not self._order and n_inputs < best.model.order == first:
            first -= 1
            best = self._of_size(first, n_inputs, best)
        return rival if rival and rival.score <= best.score else best

    def _of_size(self, order: int, n_inputs: int, rival: _Candidate | None) -> _Candidate:
        starts = list(self._moments.starts(order, n_inputs))
        starts.sort(key=lambda model: Likelihood(self.spectra, model).cost)
        best = self._climb(starts[0], rival)
        if order <= _SMALL or best.poor:
            best = self._best(best, starts[1:], rival)
            remixes = (remixed(best.model, self._rng) for _ in range(2 if n_inputs > 1 else 0))
            best = self._best(best, remixes, rival)
        for _ in range(order - n_inputs if n_inputs > 1 and np.isfinite(best.score) else 0):
            before, best = best, self._best(best, map(self.spectra.separate, reflections(best.model)), rival)
            if best.score > before.score - 1:
                break
        disturbed = [best.model, starts[0]] if best.poor else [best.model]
        best = self._best(best, map(_with_process_noise, disturbed), rival)
        return rival if rival and rival.score <= best.score else best

    def _best(self, best: _Candidate, starts: Iterable[Model], rival: _Candidate | None) -> _Candidate:
        for start in starts:
            candidate = self._climb(start, rival if rival and rival.score < best.score else best)
            if candidate.score < best.score - 0.1:
                best = candidate
        return best

    def _climb(self, start: Model, rival: _Candidate | None, like: Likelihood | None = None) -> _Candidate:
        point = replace(like, model=start) if like else Likelihood(self.spectra, start)
        penalty = self._penalty * point.freedom
        point, converged = maximise(point, rival.score - penalty if rival else np.inf)
        self._tick()
        return _Candidate(point, converged, point.cost + penalty)


def _with_process_noise(model: Model) -> Model:
    """Give the process noise a small share of the forcing, and of the sensor noise."""
    forcing = model.B * np.sqrt(model.variances.min(axis=0))
    sensed = np.linalg.pinv(model.C / np.sqrt(model.sensor_noise + model.floor)[:, None], rtol=1e-2)
    root = np.linalg.qr(0.2 * np.hstack([forcing, sensed, 0.01 * np.diag(np.abs(forcing).sum(axis=1))]).T, mode="r")
    return replace(model, process_root=root.T)
