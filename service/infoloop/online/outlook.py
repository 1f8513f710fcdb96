"""The information that a whole plan promises."""

from functools import cached_property

import numpy as np

from infoloop.arrays import Array, Indices
from infoloop.online.belief import Belief
from infoloop.online.history import History
from infoloop.online.knots import Knots
from infoloop.online.snapshot import Stateful

# The share of the weight that goes to the impulse response, where the orders are not the user's.
_RESPONSE_SHARE = 0.7


class Outlook(Stateful):
    """J = sum_t gamma^t r_t' K^-1 r_t over all future regressors under the posterior mean, as a quadratic in the plan.

    To first order J is the growth of log det K. With X = sum_t gamma^t Phi'^t K^-1 Phi^t, and s_t the regressor before
    the input u_t enters it through E, J = sum_t gamma^t (2 u_t' E' X s_t + u_t' E' X E u_t) + a constant. So it counts
    all that an input brings after the plan has ended, and one Lyapunov sum serves many steps.

    Chosen orders are often high, to average out sensor noise, and most of their coefficients matter little. Given
    `output_weights`, part of K^-1 is replaced by K^-1 S K^-1, with which J is the fall of the impulse response's
    squared error, tr(S K^-1).
    """

    def __init__(self, belief: Belief, knots: Knots, discount: float, output_weights: Array | None = None) -> None:
        """`discount` is gamma^reach."""
        self.belief, self.knots, self.discount, self.output_weights = belief, knots, discount, output_weights

    def quadratic(self, history: History) -> tuple[Array, Array] | None:
        """G and g such that J = plan' G plan + 2 g' plan + a constant. None for a model that explodes."""
        if self._terms is None:
            return None
        G, L, columns = self._terms
        return G, L.dot(history.regressor(columns))

    @cached_property
    def _terms(self) -> tuple[Array, Array, Indices] | None:
        belief, knots, size = self.belief, self.knots, len(self.belief.root)
        discount, times = self.discount ** (1 / knots.reach), np.arange(knots.reach)
        with np.errstate(all="ignore"):
            X = self._weight()
            power = np.sqrt(discount) * belief.follow(belief.mean, np.eye(size), 2, np.ones(1, np.int64))[0][0]
            for _ in range(int(3 * knots.reach).bit_length()):
                X += power.T @ X @ power
                power = power @ power
            free, response = belief.follow(belief.mean, X[-belief.inputs :], knots.reach, times)
            response[0] /= 2
            weights = knots.weights(times).T * discount**times
            L = (weights @ free.reshape(knots.reach, -1)).reshape(-1, size)
            half = (weights @ knots.effect(response, times).reshape(knots.reach, -1)).reshape(len(L), -1)
        if not (np.isfinite(half.sum()) and np.isfinite(L.sum())):
            return None
        return half + half.T, L, belief.columns

    def _weight(self) -> Array:
        root, blend = self.belief.root, np.eye(len(self.belief.root))
        if self.output_weights is not None:
            sensitivity = _sensitivity(self.belief, self.output_weights, min(2 * self.knots.reach, 256)) @ root
            S = sensitivity.T @ sensitivity
            if 0 < S.trace() < np.inf:
                blend = (1 - _RESPONSE_SHARE) * blend + _RESPONSE_SHARE * len(S) / S.trace() * S
        return root @ blend @ root.T


def _sensitivity(belief: Belief, output_weights: Array, count: int) -> Array:
    """Rows whose Gram matrix is S: at `count` frequencies, the regressor's response to the inputs, times the size of
    the outputs' response to the noise.
    """
    outputs, inputs, first_input = belief.outputs, belief.inputs, 1 + belief.ar_order * belief.outputs
    delay = np.exp(-1j * np.pi * (np.arange(count) + 0.5) / count)[:, None, None]
    x_lags = np.kron(delay ** np.arange(1, belief.ar_order + 1)[:, None], np.eye(outputs))
    u_lags = np.kron(delay ** np.arange(belief.input_order)[::-1, None], np.eye(inputs))
    loop = np.linalg.inv(np.eye(outputs) - belief.mean[:, 1:first_input] @ x_lags)
    response = loop @ belief.mean[:, first_input:] @ u_lags
    noise = np.linalg.norm(output_weights[:, None] * loop @ belief.noise_root.T, axis=(1, 2), keepdims=True)
    regressor = np.concatenate([np.zeros((count, 1, inputs)), x_lags @ response, u_lags], axis=1)
    rows = (noise * regressor).swapaxes(1, 2).reshape(count * inputs, -1)
    return np.concatenate([rows.real, rows.imag])
