"""What an experiment has learnt, in the user's units."""

from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from infoloop.arrays import Array
from infoloop.fields import MAX_MAGNITUDE
from infoloop.notices import DataError, Notice
from infoloop.online.checks import checked_table
from infoloop.online.estimation.accuracy import ErrorBound
from infoloop.online.estimation.arx import ArxSnapshot
from infoloop.online.estimation.history import History
from infoloop.online.estimation.posterior import Posterior
from infoloop.online.findings import findings
from infoloop.online.learner import Learner
from infoloop.online.safety.actuators import Actuators
from infoloop.online.spec import SessionSpec
from infoloop.systems.responses import Responses, band, responses
from infoloop.systems.state_space import from_arx

MAX_PREDICTED_VALUES = 100_000


@dataclass(frozen=True)
class ArxModel:
    """x_{t+1} = sum_i F[i] x_{t-i} + sum_j B[j] u_{t+1-j} + offset + e.

    Intervals hold 95%, and have a last axis of [low, high].
    """

    F: Array
    B: Array
    offset: Array
    noise_covariance: Array
    F_interval: Array
    B_interval: Array
    offset_interval: Array
    ar_order: int
    input_order: int
    samples: int
    information: float
    """Nats gained about the coefficients since the data first determined them."""
    relative_error: float | None
    """A bound on the impulse response's relative error that holds nine times in ten. None if there is none."""
    warnings: tuple[Notice, ...]


@dataclass(frozen=True)
class Prediction:
    """Row t is the measurement after row t of the proposed input, with its 95% band. Each is (steps, outputs)."""

    mean: Array
    lower: Array
    upper: Array


class Estimate:
    """A copy of an experiment's knowledge at one moment. It is cheap to take, and may be read in another thread."""

    def __init__(
        self, spec: SessionSpec, learner: Learner, afterwards: History | None, warnings: tuple[Notice, ...]
    ) -> None:
        self._spec, self._actuators, self._warnings = spec, Actuators(spec.inputs), warnings
        self._learner = deepcopy(learner, {id(spec): spec, id(learner.archive): None})
        self._present = deepcopy(afterwards) or self._learner.history

    def model(self) -> ArxModel:
        """The posterior. Raises `too_few_samples` until there is one."""
        snapshot, posterior = self._snapshot, self._posterior
        mean, root = self._in_users_units(snapshot.mean), self._in_users_units(snapshot.root.T, level=False)
        covariance = snapshot.noise_root.T @ snapshot.noise_root
        scale = np.outer(np.sqrt(covariance.diagonal()), np.linalg.norm(root, axis=0))
        half = np.where(posterior.live, stdtrit(snapshot.freedom, 0.975) * scale, MAX_MAGNITUDE)
        low, high = self._split(mean - half), self._split(mean + half)
        F_interval, B_interval, offset_interval = (np.stack(ends, axis=-1) for ends in zip(low, high, strict=True))
        F, B, offset = self._split(mean)
        return ArxModel(
            F=F,
            B=B,
            offset=offset,
            noise_covariance=covariance,
            F_interval=F_interval,
            B_interval=B_interval,
            offset_interval=offset_interval,
            ar_order=snapshot.ar_order,
            input_order=snapshot.input_order,
            samples=posterior.samples,
            information=self._learner.information,
            relative_error=ErrorBound(self._spec).measure(posterior, self._learner.history),
            warnings=self._warnings + findings(self._spec, self._learner, snapshot, from_arx(F, B).spectral_radius()),
        )

    def responses(self) -> Responses:
        """Poles, and step and frequency responses with 95% bands."""
        thetas = (self._snapshot.mean, *self._draws(40 if self._snapshot.mean.size > 500 else 120))
        system, *draws = (from_arx(*self._split(self._in_users_units(theta))) for theta in thetas)
        return responses(system, draws, self._spec.sample_time)

    def predict(self, u: ArrayLike) -> Prediction:
        """The measurements that the inputs `u`, (steps, inputs), would bring from the present state."""
        snapshot, history = self._snapshot, self._present
        proposed = self._actuators.scaled(checked_table(u, self._spec.inputs, "u", missing=False))
        if len(proposed) > (most := MAX_PREDICTED_VALUES // snapshot.outputs):
            raise DataError("too_large", f"u has {len(proposed)} rows; for this many outputs the limit is {most}")
        if history.known < self._posterior.depth:
            raise DataError("too_few_samples", "the present state is not known so soon after a gap; send more steps")
        thetas = np.concatenate([snapshot.mean[None], self._draws(200)])
        states = np.tile(snapshot.state(history), (len(thetas), 1))
        rng, paths = (
            np.random.default_rng([self._spec.seed, 1]),
            np.empty((len(proposed), len(thetas), snapshot.outputs)),
        )
        first_input = 1 + snapshot.ar_order * snapshot.outputs
        with np.errstate(all="ignore"):
            for held, x in zip(proposed, paths, strict=True):
                states[:, -snapshot.inputs :] = held
                x[:] = (thetas @ states[:, :, None])[:, :, 0]
                x[1:] += rng.standard_normal(x[1:].shape) @ snapshot.noise_root
                states[:, 1:first_input] = np.hstack([x, states[:, 1:first_input]])[:, : first_input - 1]
                states[:, first_input : -snapshot.inputs] = states[:, first_input + snapshot.inputs :]
            paths += self._learner.origin
            spread = band(paths[:, 0], paths[:, 1:].swapaxes(0, 1))
        assert spread.lower is not None
        assert spread.upper is not None
        return Prediction(spread.value, spread.lower, spread.upper)

    @cached_property
    def _posterior(self) -> Posterior:
        posterior = self._learner.model
        if posterior is None or posterior.freedom < 1:
            raise DataError("too_few_samples", "there are not yet more complete steps than coefficients; send more")
        return posterior

    @cached_property
    def _snapshot(self) -> ArxSnapshot:
        return self._posterior.freeze()

    def _draws(self, count: int) -> Array:
        return self._snapshot.draws(np.random.default_rng(self._spec.seed), count)

    def _in_users_units(self, theta: Array, level: bool = True) -> Array:
        """Undo the scaling of the inputs and the shift of the outputs. Differences of models have no `level`."""
        snapshot, origin, actuators = self._snapshot, self._learner.origin, self._actuators
        unit = np.concatenate(
            [np.ones(1 + snapshot.ar_order * snapshot.outputs), np.tile(actuators.span, snapshot.input_order)]
        )
        zero = np.concatenate([[0], np.tile(origin, snapshot.ar_order), np.tile(actuators.rest, snapshot.input_order)])
        theta = theta / unit
        theta[:, 0] += (origin if level else 0) - theta @ zero
        return theta

    def _split(self, theta: Array) -> tuple[Array, Array, Array]:
        outputs, inputs, ar_order = self._snapshot.outputs, self._snapshot.inputs, self._snapshot.ar_order
        offset, F, B = np.hsplit(theta, [1, 1 + ar_order * outputs])
        F, B = F.reshape(outputs, ar_order, outputs), B.reshape(outputs, -1, inputs)[:, ::-1]
        return F.swapaxes(0, 1).copy(), B.swapaxes(0, 1).copy(), offset[:, 0].copy()
