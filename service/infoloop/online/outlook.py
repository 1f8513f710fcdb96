"""The information that a whole plan promises."""

from functools import cached_property

import numpy as np

from infoloop.arrays import Array, Indices
from infoloop.online.belief import Belief
from infoloop.online.history import History
from infoloop.online.knots import Knots
from infoloop.online.snapshot import Stateful

# How much the weight of a regressor falls, as an exponent, over the reach of a plan.
_DISCOUNT = 0.5


class Outlook(Stateful):
    """J = sum_t gamma^t r_t' K^-1 r_t over all future regressors under the posterior mean, as a quadratic in the plan.

    To first order J is the growth of log det K. With X = sum_t gamma^t Phi'^t K^-1 Phi^t, and s_t the regressor before
    the input u_t enters it through E, J = sum_t gamma^t (2 u_t' E' X s_t + u_t' E' X E u_t) + a constant. So it counts
    all that an input brings after the plan has ended, and one Lyapunov sum serves many steps.
    """

    def __init__(self, belief: Belief, knots: Knots) -> None:
        self.belief, self.knots = belief, knots

    def quadratic(self, history: History) -> tuple[Array, Array] | None:
        """G and g such that J = plan' G plan + 2 g' plan + a constant. None for a model that explodes."""
        if self._terms is None:
            return None
        G, L, columns = self._terms
        return G, L @ history.regressor(columns)

    @cached_property
    def _terms(self) -> tuple[Array, Array, Indices] | None:
        belief, knots, size = self.belief, self.knots, len(self.belief.root)
        discount, times = np.exp(-_DISCOUNT / knots.reach), np.arange(knots.reach)
        with np.errstate(all="ignore"):
            X = belief.root @ belief.root.T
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
