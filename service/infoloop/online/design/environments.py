"""Playing the environments that let `lti-ica` identify a system from its outputs alone."""

import numpy as np

from infoloop.arrays import Array
from infoloop.online.design.signals import GAUSSIAN_PEAK, Signals
from infoloop.online.estimation.model import Model
from infoloop.online.snapshot import Stateful
from infoloop.online.spec import SessionSpec
from infoloop.systems.environments import plan_environments

# The variance of a quiet input, as a share of a loud one's.
_QUIET = 0.01
_PRELUDE = 300
# How many of the plant's memories the prelude gets to die away in, under quiet inputs.
_SETTLING = 4


class Programme(Stateful):
    """Independent Gaussian inputs about the middle of a box: all quiet, then each loud in turn.

    Limits that cut the inputs would spoil their independence. So they are small enough for `max_change`, and under
    output limits an unlabelled prelude first learns how far the box must shrink.
    """

    def __init__(self, spec: SessionSpec, signals: Signals, bounds: Array, change: Array) -> None:
        self.spec, self.signals, inputs = spec, signals, len(spec.inputs)
        self.middle = bounds.mean(axis=0)
        loudest = np.minimum((bounds[1] - bounds[0]) / 2, change / 1.5)
        self.sizes = loudest * np.sqrt(plan_environments(np.full(inputs, _QUIET), np.ones(inputs)))
        self.start: int | None = None if spec.limited else 0
        self.environment: int | None = None

    def over(self, t: int) -> bool:
        return self.start is not None and t >= self.start + len(self.sizes) * self.spec.design.environment_steps

    def advance(self, t: int, model: Model | None, limits: Array | None) -> None:
        """Set `environment` to that of step t. `model` and `limits` are the safety filter's, once it has them."""
        if self.start is None and model and limits is not None and t >= _PRELUDE:
            share = self._safe_share(model, limits)
            self.start = t + min(_SETTLING * model.memory, self.spec.design.environment_steps)
            self.middle, self.sizes = share * self.middle, share * self.sizes
        playing = self.start is not None and t >= self.start and not self.over(t)
        self.environment = (t - (self.start or 0)) // self.spec.design.environment_steps if playing else None

    def input(self, t: int) -> Array:
        return self.middle + self.sizes[self.environment or 0] * self.signals.at("gaussian", t)

    def _safe_share(self, model: Model, limits: Array) -> float:
        """The share of the box at which the outputs' mean and five deviations use 70% of their first headroom."""
        response = model.impulse_response(min(3 * model.memory, self.spec.design.environment_steps))
        mean = response.sum(axis=0) @ self.middle
        reach = 5 * np.linalg.norm(response * self.sizes.max(axis=0) / GAUSSIAN_PEAK, axis=(0, 2))
        used = np.maximum([reach - mean, reach + mean], 1e-200)
        return float(np.clip(0.7 * (np.abs(limits) / used).min(), 1e-4, 1))
