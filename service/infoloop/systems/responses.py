"""Step and frequency responses of a model, with bands from draws of its uncertainty."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from infoloop.arrays import Array, Indices
from infoloop.systems.state_space import StateSpace

_LEVEL = 0.95
_LONGEST_STEP = 4000
# A curve has up to 160 points, and fewer where there are many pairs of channels.
_POINTS, _FEWEST_POINTS, _ALL_POINTS = 160, 24, 16_000
_HUGE = 1e150


@dataclass(frozen=True)
class Band:
    """A value and its pointwise 95% band, all of one shape. Without draws there is no band."""

    value: Array
    lower: Array | None
    upper: Array | None


@dataclass(frozen=True)
class Responses:
    """Curves are (points, Dx, Du). Units are seconds and hertz; without a sample time, samples and cycles a sample."""

    poles: Array
    """Rows of [real, imaginary], in the z plane."""
    time: Array
    step: Band
    frequency: Array
    magnitude: Band
    """Output units for each input unit, not decibels."""
    phase: Band
    """Degrees, unwrapped."""


def responses(
    system: StateSpace, draws: Sequence[StateSpace] = (), sample_time: float | None = None, delay: Indices | None = None
) -> Responses:
    """Return the responses of `system`, for as long as it takes to settle, with the spread of `draws` around them.

    `delay` is a further dead time of each input, in samples, which the system and the draws leave out.
    """
    delay = np.zeros(system.D.shape[1], dtype=np.int64) if delay is None else delay
    points = int(np.clip(_ALL_POINTS // max(system.D.size, 1), _FEWEST_POINTS, _POINTS))
    length = _settling_steps(system) + int(delay.max(initial=0))
    steps = np.unique(np.linspace(0, length, points).round().astype(np.int64))
    angles = np.geomspace(np.pi / (4 * length), np.pi, points)
    period = sample_time or 1.0
    with np.errstate(all="ignore"):
        spectrum = system.frequency_response(angles)
        spectra = np.array([draw.frequency_response(angles) for draw in draws]).reshape(-1, *spectrum.shape)
        phase = np.unwrap(np.angle(spectrum), axis=0) - angles[:, None, None] * delay
        return Responses(
            poles=system.poles(),
            time=period * steps.astype(np.float64),
            step=band(_step(system, steps, delay), np.array([_step(draw, steps, delay) for draw in draws])),
            frequency=angles / (2 * np.pi * period),
            magnitude=band(np.abs(spectrum), np.abs(spectra)),
            phase=band(np.degrees(phase), np.degrees(phase + np.angle(spectra * spectrum.conj()))),
        )


def band(value: Array, samples: Array) -> Band:
    """Return `value` with the central 95% of `samples` (draws, *value.shape), widened where needed to contain it."""
    value = finite(value)
    if len(samples) == 0:
        return Band(value, None, None)
    # Of n ordered draws, the k-th has on average k / (n + 1) of the distribution below it: Weibull's rule.
    lower, upper = np.quantile(finite(samples), [(1 - _LEVEL) / 2, (1 + _LEVEL) / 2], axis=0, method="weibull")
    return Band(value, np.minimum(lower, value), np.maximum(upper, value))


def _settling_steps(system: StateSpace) -> int:
    """Five of the slowest time constants after any dead time; three where the model grows instead."""
    rate = -np.log(max(system.spectral_radius(), 1e-3))
    constants = 5 if rate > 0 else 3
    span = 200 if abs(rate) < 1e-6 else min(constants / abs(rate), _LONGEST_STEP)
    return int(max(span + system.order // len(system.C), 20))


def _step(system: StateSpace, steps: Indices, delay: Indices) -> Array:
    since = steps[:, None, None] - delay
    curve = np.take_along_axis(system.markov(int(steps[-1]) + 1).cumsum(axis=0), np.maximum(since, 0), axis=0)
    return np.where(since < 0, 0.0, curve)


def finite(values: Array) -> Array:
    """Cut off the values of a response that overflowed."""
    return np.clip(np.nan_to_num(values, nan=_HUGE), -_HUGE, _HUGE)
