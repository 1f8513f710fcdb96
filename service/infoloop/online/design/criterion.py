"""The information that a whole plan promises."""

from collections.abc import Generator, Iterator
from functools import cached_property
from itertools import islice

import numpy as np

from infoloop.arrays import Array
from infoloop.online.design.blocking import MoveBlocking
from infoloop.online.estimation.history import History
from infoloop.online.estimation.model import Model
from infoloop.online.snapshot import Stateful

# The share of the weight that goes to the impulse response, where the orders are not the user's.
_RESPONSE_SHARE = 0.7
# About the multiplications that one step may spend on a new criterion.
_STEP_WORK = 4_000_000


class InformationCriterion(Stateful):
    """J = sum_t gamma^t r_t' K^-1 r_t over all future regressors under the posterior mean, as a quadratic in the plan.

    To first order J is the growth of log det K. With X = sum_t gamma^t Phi'^t K^-1 Phi^t, and s_t the regressor before
    the input u_t enters it through E, J = sum_t gamma^t (2 u_t' E' X s_t + u_t' E' X E u_t) + a constant. So it counts
    all that an input brings after the plan has ended, and one Lyapunov sum serves many steps.

    Chosen orders are often high, to average out sensor noise, and most of their coefficients matter little. Given
    `output_weights`, part of K^-1 is replaced by K^-1 S K^-1, with which J is the fall of the impulse response's
    squared error, tr(S K^-1).
    """

    def __init__(
        self, model: Model, blocking: MoveBlocking, discount: float, output_weights: Array | None = None
    ) -> None:
        """`discount` is gamma^reach."""
        self.model, self.blocking, self.discount, self.output_weights = model, blocking, discount, output_weights
        self.pieces_done = 0

    def prepare(self) -> bool:
        """Do as much of the work as one step can spare. Returns whether the criterion is ready."""
        count = 1 + _STEP_WORK // len(self.model.root) ** 3
        with np.errstate(all="ignore"):
            done = len(list(islice(self._work, count)))
        self.pieces_done += done
        return done < count

    @property
    def usable(self) -> bool:
        """False for a model that explodes."""
        return self._terms is not None

    def quadratic(self, history: History) -> tuple[Array, Array] | None:
        """G and g such that J = plan' G plan + 2 g' plan + a constant. None for a model that explodes."""
        if self._terms is None:
            return None
        G, L = self._terms
        return G, L.dot(self.model.state(history))

    @cached_property
    def _terms(self) -> tuple[Array, Array] | None:
        while not self.prepare():
            pass
        half, L = self._found
        return (half + half.T, L) if np.isfinite(half.sum() + L.sum()) else None

    @cached_property
    def _work(self) -> Iterator[None]:
        """The pieces that are left. A restored criterion first does the earlier ones again."""
        return islice(self._pieces(), self.pieces_done, None)

    def _pieces(self) -> Iterator[None]:
        model, blocking, size = self.model, self.blocking, len(self.model.root)
        discount, times = self.discount ** (1 / blocking.reach), np.arange(blocking.reach)
        X = yield from self._weight()
        power = np.sqrt(discount) * model.propagate(np.eye(size), 2, np.ones(1, np.int64))[0][0]
        for _ in range(int(3 * blocking.reach).bit_length()):
            yield
            X += power.T @ X @ power
            power = power @ power
        yield
        free, response = model.propagate(X[-model.inputs :], blocking.reach, times)
        yield
        response[0] /= 2
        weights = blocking.weights(times).T * discount**times
        L = (weights @ free.reshape(blocking.reach, -1)).reshape(-1, size)
        self._found = (weights @ blocking.effect(response, times).reshape(blocking.reach, -1)).reshape(len(L), -1), L

    def _weight(self) -> Generator[None, None, Array]:
        model, root, blend = self.model, self.model.root, np.eye(len(self.model.root))
        if self.output_weights is not None:
            count, S = min(2 * self.blocking.reach, 256), 0 * blend
            frequencies, chunk = np.pi * (np.arange(count) + 0.5) / count, 1 + _STEP_WORK // (S.size * model.inputs)
            for first in range(0, count, chunk):
                rows = model.response_sensitivity(self.output_weights, frequencies[first : first + chunk]) @ root
                S += rows.T @ rows
                yield
            if 0 < S.trace() < np.inf:
                blend = (1 - _RESPONSE_SHARE) * blend + _RESPONSE_SHARE * len(S) / S.trace() * S
        return root @ blend @ root.T
