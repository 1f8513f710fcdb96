"""Gain, time constants and dead time: for each pair of channels, the simplest such form with the model's step response.

A form is `K (1 + lead s) exp(-theta s) / (s^n (1 + tau s) prod (1 + 2 zeta s / w + (s / w)^2))`. Each is fitted to the
step response by weighted least squares, and the first that stays within the response's band is taken. The band then
gives the intervals, through the fit's own derivatives. Times are in samples until the end.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from infoloop.arrays import Array, Indices, Mask, kernel
from infoloop.batch.fit.result import Constant, Process, Resonance, Stability
from infoloop.batch.fit.spread import Spread
from infoloop.batch.numerics.marquardt import minimise, solve

_UNKNOWN = Constant(None, None, None)
_POINTS = 24
# A gap below this share of the response is of no account to an engineer; the second is for a model without bands.
_TOLERANCE, _ROUGH_TOLERANCE = 0.004, 0.02
# A time that is not known to within this factor has no upper bound worth stating.
_VAGUE = 30.0
# A form whose step response is further off than this says nothing of the plant's.
_UNLIKE = 0.5
_CIRCLE = np.exp(2j * np.pi * np.arange(32) / 32)


class _Form(NamedTuple):
    """The parameters are K, theta, `log tau` for each lag, `log w` and `log zeta` for each pair, and the lead."""

    lags: int
    pairs: int
    lead: int


_FORMS = [
    _Form(*row) for row in ((0, 0, 0), (1, 0, 0), (0, 1, 0), (1, 0, 1), (0, 1, 1), (1, 1, 0), (1, 1, 1), (0, 2, 1))
]


@dataclass(frozen=True)
class _Response:
    """A step response of size 1, differenced once for each integrator. Its last value is the one that it settles at."""

    times: Array
    values: Array
    weights: Array
    integrators: int
    sign: float
    """Of the first time constant."""


@dataclass(frozen=True)
class _Fit:
    response: _Response
    form: _Form
    parameters: Array

    def table(self, slopes: bool) -> Array:
        """The gaps to the response, then their derivatives, weighted."""
        to = self.response
        return _table(self.parameters, *self.form, to.integrators, to.sign, to.times, to.values, to.weights, slopes)

    @cached_property
    def gaps(self) -> Array:
        return self.table(False)[0]

    @cached_property
    def cost(self) -> float:
        return float(np.fmin(self.gaps @ self.gaps, 1e100))

    @property
    def derivatives(self) -> tuple[Array, Array]:
        table = self.table(True)
        return table[1:] @ table[0], table[1:] @ table[1:].T

    @property
    def mismatch(self) -> float:
        return float(np.abs(self.gaps / self.response.weights).max())

    def with_best_lead(self) -> "_Fit":
        """The response is linear in the lead."""
        along = np.eye(len(self.parameters))[-1]
        slope = self.moved(along).gaps - self.gaps
        return self.moved(-along * (slope @ self.gaps) / (slope @ slope + 1e-100))

    def moved(self, step: Array) -> "_Fit":
        parameters = self.parameters + step
        parameters[1] = max(parameters[1], 0.0)
        return _Fit(self.response, self.form, parameters)


def process_models(
    spread: Spread, stability: Stability, delay: Indices, rows: int, varying: Mask, sample_time: float | None
) -> tuple[tuple[Process, ...], ...]:
    """The process model of each output and input. `varying` (Dx, Du) is False where either channel never changed."""
    poles = spread.centre.poles() @ [1, 1j]
    rates = np.log(poles[np.abs(poles) > 1e-6])
    # A predictor's integrator is only near 1.
    held = np.abs(rates) <= max(1e-7, np.abs(rates).min(initial=1.0)) if stability == "integrating" else rates == 0
    rates, integrators = rates[~held], min(int(held.sum()), 2)
    slowest = max(np.abs(rates.real).min(initial=1.0), 1e-7)
    unstable = stability == "unstable"
    length = max(min(2 / rates.real.max() if unstable else 5 / slowest, rows), 6)
    exact = np.abs(poles - 1).min(initial=1.0) < 1e-7
    end = (
        length
        if unstable or (integrators and not exact)
        else max(min(30 / slowest, 1e5 if integrators else 1e9), length)
    )
    grid = np.unique(np.r_[np.geomspace(1, length, _POINTS), np.linspace(0, length, _POINTS), end].round())
    times, places = np.unique(grid.astype(np.int64) + np.arange(integrators + 1)[:, None], return_inverse=True)
    values, errors = spread.steps(times)
    places, gain = places.reshape(integrators + 1, -1), spread.gain() if stability == "stable" else None

    def pair(output: int, input_: int) -> Process:
        curves = np.vstack([values[:, output, input_], errors[:, :, output, input_]])
        for count in range(integrators, -1, -1):
            differences = np.diff(curves[:, places[: count + 1]], count, axis=1)[:, 0]
            value, error = differences[0], differences[1:]
            margin, size = spread.margin(error), np.abs(value).max()
            if abs(value[-1]) > np.clip(1.5 * margin[-1], 0.02 * size, 0.5 * size):
                break
            curves -= differences[:, -1:] * times**count / max(count, 1)  # This path lacks that integrator.
        if not varying[output, input_]:
            return Process(_UNKNOWN, _UNKNOWN, (), (), None, False, 0, None)
        if not (np.any(np.abs(value) > 1.5 * margin) or abs(value[-1]) > margin[-1]):
            return Process(_interval(value[-1], margin[-1], len(error)), _UNKNOWN, (), (), None, False, 0, None)
        weights = 1 / (margin / spread.quantile / size + (_TOLERANCE if len(error) else _ROUGH_TOLERANCE))
        weights[-1] = weights[-1] if unstable else 1e3 / _TOLERANCE
        response = _Response(grid + delay[input_], value / size, weights, count, -1.0 if unstable else 1.0)
        fit = _simplest(response, rates, _FORMS if len(error) else _FORMS[:3])
        process = _described(fit, error / size, size, spread.quantile, sample_time or 1.0)
        if fit.mismatch > _UNLIKE:
            return replace(process, dead_time=_UNKNOWN, time_constants=(), resonances=(), lead=None)
        return process

    def with_static_gain(process: Process, output: int, input_: int) -> Process:
        if gain is None or gain.lower is None or gain.upper is None or process.gain.value is None:
            return process
        static = (float(each[output, input_]) for each in (gain.value, gain.lower, gain.upper))
        return replace(process, gain=Constant(*static))

    return tuple(
        tuple(with_static_gain(pair(output, input_), output, input_) for input_ in range(len(delay)))
        for output in range(len(varying))
    )


def _simplest(response: _Response, rates: np.ndarray, forms: list[_Form]) -> _Fit:
    """The first form within the band; but a wide band is no reason to call a slow rise a jump.

    If none is, each further parameter must take a third off the sum of squares.
    """
    fits: list[_Fit] = []
    for form in forms:
        starts = (_Fit(response, form, np.array(start)) for start in _starts(response, form, rates, fits))
        starts = (start.with_best_lead() for start in starts) if form.lead else starts
        fit = min(starts, key=lambda start: start.cost)
        if form.lags or form.pairs or response.integrators:  # A jump has no slope to follow.
            fit = minimise(fit, 25 if len(forms) > 3 else 3, 0.3 + 1e-3 * fit.cost, patience=2)[0]
        if (
            np.abs(fit.gaps).max() < 2.5
            and fit.cost < len(fit.gaps)
            and (len(fit.parameters) > 2 or fit.mismatch < 0.1)
        ):
            return fit
        fits.append(fit)
    return min(fits, key=lambda fit: fit.cost * 1.5 ** len(fit.parameters))


def _starts(response: _Response, form: _Form, rates: np.ndarray, simpler: list[_Fit]) -> Iterator[list[float]]:
    """From the times at which the response rises, from the fit with one lag, and from the model's own poles."""
    times, values, gain = response.times, response.values, response.values[-1]
    early, late = (times[np.argmax(np.abs(values) >= share)] for share in (0.1, 0.63))
    if form == (0, 0, 0):
        yield [gain, late if not response.integrators else times[0] + 0.01]
        return
    if form == (1, 0, 0):
        yield [gain, max(early - 1, times[0]), np.log(late - early + 1)]
        slowest = 1 / np.abs(rates).min(initial=1.0)
        yield [
            gain / (1 - np.exp(-response.sign * min((times[-1] - times[0]) / slowest, 30))),
            times[0],
            np.log(slowest),
        ]
        return
    gain, delay, lag = simpler[1].parameters
    lag, reals = np.exp(np.clip(lag, -2, 15)), 1 / np.abs(rates[rates.imag == 0][:4])
    ringing = [[np.log(abs(rate)), np.log(max(-rate.real / abs(rate), 1e-6))] for rate in rates[rates.imag > 0][:4]]
    lags = [(lag, lag / 4), *((slow, fast) for k, slow in enumerate(reals) for fast in reals[k + 1 : k + 3])]
    pairs = ringing + [[-np.log(a * b) / 2, np.log((a + b) / np.sqrt(4 * a * b))] for a, b in lags]
    singles = [[np.log(each)] for each in (lag / 8 if form.pairs else lag, *reals[:2])] if form.lags else [[]]
    doubles = [[[]], pairs, [a + b for k, a in enumerate(pairs[:3]) for b in [*pairs[k + 1 : 4], [a[0] + 2, 0.1]]]]
    for poles in (single + double for single in singles for double in doubles[form.pairs]):
        yield [gain, times[0], *poles, *[0.0] * form.lead]
    yield [gain, max(delay - lag / 8, 0), *singles[0], *doubles[form.pairs][-1], *[0.0] * form.lead]


def _described(fit: _Fit, errors: Array, size: float, quantile: float, period: float) -> Process:
    """Each row of `errors` moves the response by one standard deviation. The form's own gaps count as one more."""
    response, form, values, banded = fit.response, fit.form, fit.parameters, len(errors)
    slopes = fit.table(True)[1:]
    inverse = solve(slopes @ slopes.T, np.eye(len(values)), 1e-12)
    moves = inverse @ slopes @ (errors * response.weights).T
    covariance = quantile**2 * (moves @ moves.T + inverse * np.mean(fit.gaps**2))
    margins = np.sqrt(np.abs(covariance.diagonal()))
    margins[1] = margins[1] if slopes[1].any() else 1.0  # A jump may come at any time between two samples.

    def positive(value: float, low: float, high: float, unit: float) -> Constant:
        if not banded:
            return Constant(float(value * unit), None, None)
        return Constant(float(value * unit), float(low * unit), float(high * unit) if high < _VAGUE * value else None)

    def logarithmic(index: int, unit: float) -> Constant:
        value, low, high = np.exp(values[index] + margins[index] * np.array([0, -1, 1]))
        return positive(value, low, high, unit)

    lags, resonances = [logarithmic(2, period) for _ in range(form.lags)], []
    if lags and response.sign < 0:
        value, low, high = (end and -end for end in vars(lags[0]).values())
        lags = [Constant(value, high, low)]
    for index in range(2 + form.lags, 2 + form.lags + 2 * form.pairs, 2):
        if values[index + 1] < np.log(0.9):
            resonances.append(Resonance(logarithmic(index, 1 / (2 * np.pi * period)), logarithmic(index + 1, 1.0)))
            continue
        # Two lags are no smooth function of zeta where they meet, so they are followed round the error's ellipse.
        powers, axes = np.linalg.eigh(covariance[index : index + 2, index : index + 2])
        ring = axes * np.sqrt(np.abs(powers)) @ np.c_[[0, 0], [_CIRCLE.real, _CIRCLE.imag]]
        rate, damping = np.exp(values[index : index + 2, None] + ring.clip(-20, 20))
        slow = damping + np.sqrt(np.maximum(damping**2 - 1, 0))
        for times in (slow / rate, np.minimum(1 / slow, slow) / rate):
            lags.append(positive(times[0], times.min(), times.max(), period))
    delay = _interval(values[1] * period, margins[1] * period, banded)
    unit = size / period**response.integrators
    return Process(
        gain=_interval(values[0] * unit, margins[0] * unit, banded),
        dead_time=replace(delay, lower=delay.lower and max(delay.lower, 0.0)),
        time_constants=tuple(sorted(lags, key=lambda lag: -abs(lag.value or 0.0))),
        resonances=tuple(resonances),
        lead=_interval(values[-1] * period, margins[-1] * period, banded) if form.lead else None,
        integrates=response.integrators > 0,
        integrators=response.integrators,
        mismatch=fit.mismatch,
    )


def _interval(value: float, margin: float, banded: int) -> Constant:
    return Constant(float(value), *((float(value - margin), float(value + margin)) if banded else (None, None)))


@kernel
def _table(
    parameters: Array,
    lags: int,
    pairs: int,
    lead: int,
    integrators: int,
    sign: float,
    times: Array,
    values: Array,
    weights: Array,
    slopes: bool,
) -> Array:
    """By partial fractions, the step response without integrators is `K (1 + sum r_i exp(p_i (t - theta)))`."""
    table = np.zeros((1 + slopes * len(parameters), len(times)))
    poles, residues = np.empty(lags + 2 * pairs, np.complex128), np.empty(lags + 2 * pairs, np.complex128)
    for row in range(len(table)):
        moved = parameters.copy()
        moved[row - 1] += 1e-6 * (row > 0)
        for k in range(lags):
            poles[k] = -sign * np.exp(-min(max(moved[2 + k], -6), 25))
        for k in range(lags, len(poles), 2):
            rate, damping = np.exp(min(max(moved[2 + k], -25), 6)), np.exp(min(moved[3 + k], 9))
            poles[k] = -rate * (damping + np.sqrt(damping**2 - 1 + 1e-9 + 0j))
            poles[k + 1] = rate**2 / poles[k]
        for i in range(len(poles)):
            residues[i] = -(1 + lead * moved[-1] * poles[i]) / poles[i] ** integrators
            for j in range(len(poles)):
                residues[i] *= 1.0 if i == j else poles[j] / (poles[j] - poles[i] + 1e-12 * poles[j])
        for index in range(len(times)):
            total = 0.0
            for shift in range(integrators + 1):
                t = times[index] + shift - moved[1]
                if t < 0:
                    continue
                value = 1.0 if integrators == 0 else t if integrators == 1 else t * t / 2
                for i in range(len(poles)):
                    power = poles[i] * t
                    wave = np.exp(power.real) if power.real > -40 else 0.0
                    turned = wave * np.exp(1j * power.imag) if power.imag and wave else wave + 0j
                    value += (residues[i] * (turned - (integrators > 0) - (integrators > 1) * power)).real
                total += value * (1 if (integrators - shift) % 2 == 0 else -integrators)
            table[row, index] = weights[index] * (moved[0] * total - values[index])
    for row in range(1, len(table)):
        table[row] = (table[row] - table[0]) * 1e6
    return table
