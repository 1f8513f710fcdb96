"""Each output's disturbance as an ARMA process, `v = c(q) / a(q) e`, whitened by its own Kalman filter.

The filter gives the exact likelihood from the first row on and across missing values (Jones, 1980). The parameters are
the inverse hyperbolic tangents of the two polynomials' reflection coefficients, so any values give a stationary
process. A random walk under sensor noise is the limit of the first order.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from infoloop.arrays import Array, Indices, kernel

_LARGEST = 7.0  # a pole 2e-6 inside the unit circle
_NUDGE = 1e-5
_DIFFUSE = 1e11  # the largest variance of a start that the filter's subtractions can bear
# From white noise to a drift of constant slope, as the parameters of a(q) and of c(q).
_GUESSES = np.array(
    [[[a, 0], [c, 0]] for a, c in ((0, 0), (0.6, 0), (1.5, 0), (1.5, 0.8), (3, 0), (3, 1), (3, 2))]
    + [[[a, -b], [c, -d]] for a, b, c, d in ((3, 1, 0, 0), (4, 2, 1.5, 0.5), (5.5, 4, 3, 1.2), (7, 5.9, 4.2, 2.6))]
)


@dataclass(frozen=True)
class Noise:
    """`parameters` is (Dx, 2, order). Order 0 is white noise, which makes prediction error simulation error."""

    parameters: Array
    held: bool = False
    """Whether the parameters stay as they are while the plant is fitted."""

    @classmethod
    def white(cls, outputs: int) -> "Noise":
        return cls(np.zeros((outputs, 2, 0)))

    @property
    def order(self) -> int:
        return self.parameters.shape[2]

    @property
    def free(self) -> bool:
        return self.order > 0 and not self.held

    @cached_property
    def polynomials(self) -> Array:
        """(Dx, 2, order), with `a(q) = 1 - sum a_k q^-k`, and c(q) likewise."""
        return _polynomials(self.parameters)

    def moved(self, step: Array, rows: int) -> "Noise":
        """Beyond a step of 1, the hyperbolic tangent is far from its linearisation.

        On a short record the likelihood is drawn to a noise without power at frequency 0, beside which any slow mode
        looks real. So `c(1) / a(1)` is kept above a floor, which falls as the `rows` grow.
        """
        if not self.free:
            return self
        parameters = (self.parameters + step.reshape(self.parameters.shape).clip(-1, 1)).clip(-_LARGEST, _LARGEST)
        factors = 1 - np.tanh(parameters)  # Their product is the polynomial at 1.
        least = min(50 / rows, 0.5) * factors[:, 0].prod(axis=1) / factors[:, 1, 1:].prod(axis=1)
        parameters[:, 1, 0] = np.minimum(parameters[:, 1, 0], np.arctanh(1 - least.clip(1e-12, 1.9)))
        return Noise(parameters)

    def floored(self, floors: Array) -> tuple["Noise", Array]:
        """This noise plus white noise of variance `floors`, held; and its innovations' variance. Both are over e's.

        The spectrum's numerator `|c|^2 + floor |a|^2` is factored by its roots.
        """
        parameters, variances = self.parameters.copy(), np.empty(len(floors))
        for output, (a, c) in enumerate(np.insert(-self.polynomials, 0, 1.0, axis=2)):
            spectrum = np.convolve(c, c[::-1]) + floors[output] * np.convolve(a, a[::-1])
            roots = np.roots(spectrum + 1e-14)
            factor = np.poly(roots[np.argsort(np.abs(roots))[: self.order]]).real
            variances[output] = spectrum[self.order] / (factor @ factor)
            for k in range(self.order, 0, -1):  # Levinson's recursion, backwards
                reflection = np.clip(-factor[k], -np.tanh(_LARGEST), np.tanh(_LARGEST))
                parameters[output, 1, k - 1] = np.arctanh(reflection)
                factor = (factor + reflection * factor[::-1])[:k] / (1 - reflection**2)
        return Noise(parameters, held=True), variances

    def filter(self, width: int) -> tuple[Array, Array]:
        """The state and its covariance at the start of a segment, for a table of this width."""
        return np.zeros((len(self.parameters), self.order + 1, width)), self._stationary.copy()

    @cached_property
    def _stationary(self) -> Array:
        return _stationary(self.polynomials)

    def whiten(self, table: Array, state: Array, covariance: Array) -> Array:
        """Filter each column of `table` (Dx, rows, width) in place. Rows whose first value is NaN become zero.

        Returns for each output the sum of the logarithms of the innovations' variances, over that of e.
        """
        return _whiten(self.polynomials, table, state, covariance)

    def innovations(self, errors: Array, bounds: Indices) -> Array:
        """The whitened errors (Dx, T), scaled so that the least sum of squares is the greatest likelihood."""
        return _innovations(self.parameters, errors, bounds)

    def slopes(self, errors: Array, bounds: Indices) -> Array:
        """The derivatives (Dx, T, 2 order) of the innovations by each output's own parameters, negated."""
        centre, slopes = self.innovations(errors, bounds), np.empty((*errors.shape, 2 * self.order))
        for index, nudge in enumerate(_NUDGE * np.eye(2 * self.order)):
            slopes[:, :, index] = centre - _innovations(self.parameters + nudge.reshape(2, -1), errors, bounds)
        return slopes / _NUDGE

    def suited(self, errors: Array, bounds: Indices, order: int) -> "Noise":
        """A start of this order: for each output the likeliest of the present model and a few usual ones."""
        guesses = np.zeros((len(_GUESSES) + 1, len(errors), 2, max(order, self.order, 2)))
        guesses[0, :, :, : self.order], guesses[1:, :, :, :2] = self.parameters, _GUESSES[:, None]
        guesses = np.ascontiguousarray(guesses[..., :order])
        squares = [np.square(_innovations(guess, errors, bounds)).sum(axis=1) for guess in guesses]
        return Noise(guesses[np.argmin(squares, axis=0), np.arange(len(errors))])


@kernel
def _polynomials(parameters: Array) -> Array:
    """Levinson's recursion."""
    result = np.tanh(parameters)
    for output in result:
        for row in output:
            for k in range(1, len(row)):
                for i in range((k + 1) // 2):
                    row[i], row[k - 1 - i] = row[i] - row[k] * row[k - 1 - i], row[k - 1 - i] - row[k] * row[i]
    return result


@kernel
def _stationary(polynomials: Array) -> Array:
    """Sum `P = F P F' + K K'` by doubling. The observer form has a in the first column of F, and `K = a - c`."""
    outputs, _, order = polynomials.shape
    result, F, product = (
        np.zeros((outputs, order + 1, order + 1)),
        np.empty((order, order)),
        np.empty((2, order, order)),
    )
    for o in range(outputs if order else 0):
        P, K = result[o, :order, :order], polynomials[o, 0] - polynomials[o, 1]
        P[:], F[:] = np.outer(K, K), np.eye(order, order, 1)
        F[:, 0] = polynomials[o, 0]
        for _ in range(24):
            product[:], size = 0.0, 0.0
            for i, j, k in np.ndindex(order, order, order):
                product[0, i, j] += F[i, k] * P[k, j]
                product[1, i, j] += F[i, k] * F[k, j]
            for i, j, k in np.ndindex(order, order, order):
                P[i, j] += product[0, i, k] * F[j, k]
            for i, j in np.ndindex(order, order):
                F[i, j], size = product[1, i, j], size + product[1, i, j] ** 2
            if not size > 1e-16:
                break
        P /= max(P[0, 0] / _DIFFUSE, 1.0)
    return result


@kernel
def _whiten(polynomials: Array, table: Array, states: Array, covariances: Array) -> Array:
    outputs, _, order = polynomials.shape
    width, logs = table.shape[2], np.zeros(outputs)
    gain, ahead, edge, error = np.zeros(order), np.zeros(order), np.zeros(order + 1), np.empty(width)
    for o in range(outputs):
        a, K, state, P = polynomials[o, 0], polynomials[o, 0] - polynomials[o, 1], states[o], covariances[o]
        settled, scale, product = False, 1.0, 1.0
        for t in range(table.shape[1]):
            known = not np.isnan(table[o, t, 0])
            if not (settled and known):
                if not P[0, 0] >= 0:  # Rounding has used up what was left of it.
                    P[:] = 0.0
                variance = 1 + P[0, 0]
                for i in range(order + 1):
                    edge[i] = P[i, 0]
                for i in range(order):
                    ahead[i] = a[i] * edge[0] + edge[i + 1]
                    gain[i] = (ahead[i] + K[i]) / variance if known else 0.0
                for i in range(order):
                    for j in range(order):
                        P[i, j] = P[i + 1, j + 1] + ahead[i] * a[j] + a[i] * edge[j + 1]
                        P[i, j] += K[i] * K[j] - gain[i] * gain[j] * variance
                settled, scale = known and variance < 1 + 1e-9 and P[0, 0] < 1e-9, 1 / np.sqrt(variance)
                product *= variance if known else 1.0
                if product > 1e100:
                    logs[o], product = logs[o] + np.log(product), 1.0
            if width == 1:  # the same as below, without the cost of starting loops
                value = table[o, t, 0] if known else state[0, 0]
                innovation = value - state[0, 0]
                for i in range(order):
                    state[i, 0] = state[i + 1, 0] + a[i] * value + (gain[i] - a[i]) * innovation
                table[o, t, 0] = innovation * scale
                continue
            for c in range(width):
                error[c] = table[o, t, c] - state[0, c] if known else 0.0
                table[o, t, c] = state[0, c]
            for i in range(order):
                pole, weight = a[i], gain[i]
                for c in range(width):
                    state[i, c] = state[i + 1, c] + pole * table[o, t, c] + weight * error[c] + 1e-100
            for c in range(width):
                table[o, t, c] = error[c] * scale
        logs[o] += np.log(product)
    return logs


@kernel
def _innovations(parameters: Array, errors: Array, bounds: Indices) -> Array:
    polynomials, result, logs = _polynomials(parameters), np.empty(errors.shape), np.zeros(len(errors))
    stationary = _stationary(polynomials)
    for k in range(len(bounds) - 1):
        table = errors[:, bounds[k] : bounds[k + 1]].copy()
        state = np.zeros((len(errors), parameters.shape[2] + 1, 1))
        logs += _whiten(polynomials, table.reshape(len(errors), -1, 1), state, stationary.copy())
        result[:, bounds[k] : bounds[k + 1]] = table
    for o in range(len(errors)):
        result[o] *= np.exp(logs[o] / (2 * max(np.sum(errors[o] == errors[o]), 1)))
    return result
