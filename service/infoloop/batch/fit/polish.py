"""Levenberg-Marquardt on a model's simulation error. For a predictor, that is the one-step prediction error."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from scipy.linalg import lapack

from infoloop.arrays import Array, Indices, kernel
from infoloop.batch.fit.record import Record
from infoloop.batch.fit.sections import Sections, stabilise, terms
from infoloop.systems.state_space import StateSpace

EXACT = 1e-20
"""A residual variance this small, beside a signal variance of 1, is rounding."""

_LEAST_DAMPING = 1e-12


@dataclass(frozen=True)
class Trial:
    """A model on a record, with the Gram matrix of its signals.

    The cost is `log det(residual covariance + floor)`. Unless `correlated`, only the covariance's diagonal counts.
    """

    model: Sections
    record: Record
    correlated: bool = False
    floor: Array | float = EXACT

    @classmethod
    def start(
        cls, system: StateSpace, record: Record, correlated: bool = False, floor: Array | float = EXACT
    ) -> "Trial":
        """Take a model, and give it the initial states and output offsets that suit the record."""
        rough = cls(Sections.of(system, record), record, correlated, floor)
        equations = rough.equations(everything=False)
        return replace(rough, model=equations.moved(equations.solve(equations.gradient, 1e-10)))

    def _layout(self, everything: bool) -> tuple[Indices, Indices, Indices]:
        return _layout(self.model.order, len(self.model.C), tuple(self.record.direct.tolist()), everything)

    @cached_property
    def _grams(self) -> tuple[Array, Array]:
        """The Gram matrix, and for each segment its rows that belong to the initial state."""
        columns = self._layout(False)[2][::2, :, 1].ravel()
        gram: Array = np.zeros(())
        by_segment = [np.zeros(())] * len(self.record.segments)
        for segment, _, table in self.model.signals(self.record):
            part = table.T @ table
            gram, by_segment[segment] = gram + part, by_segment[segment] + part[columns]
        return gram, np.array(by_segment)

    @cached_property
    def covariance(self) -> Array:
        """The covariance of the residuals, (Dx, Dx)."""
        root = np.sqrt(np.maximum(self.record.counts, 1))
        return self._grams[0][-len(root) :, -len(root) :] / root / root[:, None]

    @cached_property
    def _floored(self) -> Array:
        variance = self.covariance.diagonal()
        # The margin on the diagonal keeps two copies of one sensor from making the matrix singular.
        return (
            self.covariance + np.diag(1e-9 * variance + self.floor)
            if self.correlated
            else np.diag(variance + self.floor)
        )

    @cached_property
    def cost(self) -> float:
        """Twice the negative log-likelihood of a row, less a constant."""
        return float(np.linalg.slogdet(self._floored)[1]) if np.isfinite(self._floored).all() else np.inf

    def equations(self, everything: bool = True) -> "Equations":
        """The Gauss-Newton equations at this model: for all its parameters, or for the output offsets alone."""
        (gram, by_segment), counts = self._grams, self.record.counts
        chosen, parameters, starts = self._layout(everything)
        directions = self.model.directions()
        pulls = np.asarray(np.linalg.solve(self._floored, directions), dtype=np.float64)
        # An output that is measured in only some of the rows informs the model in that proportion.
        share = np.sqrt(counts / max(gram[-len(counts) - 1, -len(counts) - 1], 1))[:, None]
        inner = (share * directions).T @ np.linalg.solve(self._floored, share * directions)
        local = starts.copy()
        local[:, :, 1] = np.arange(len(starts))[:, None] // 2 * 2 + np.arange(2)
        matrix = _products(inner, gram[None], parameters, parameters)[0]
        coupling, own = (_products(inner, by_segment, local, other) for other in (parameters, starts))
        diagonal = np.einsum("kii->ki", own)
        diagonal += _LEAST_DAMPING * (diagonal + 1e3 * diagonal.max(initial=0.0)) + 1e-100
        start_gradient = _gradient(pulls, by_segment[:, :, -len(counts) :], local)
        eliminated = np.linalg.solve(own, np.concatenate([coupling, start_gradient[:, :, None]], axis=2))
        flat = coupling.reshape(coupling.shape[0] * coupling.shape[1], len(chosen))
        reduction = flat.T @ eliminated.reshape(len(flat), len(chosen) + 1)
        gradient = _gradient(pulls, gram[None, :, -len(counts) :], parameters)[0] - reduction[:, -1]
        scale = np.sqrt(np.abs(matrix.diagonal()) + 1e-100)
        matrix = (matrix - reduction[:, :-1]) / scale / scale[:, None]
        return Equations(self.model, chosen, matrix, gradient, scale, eliminated, pulls, (parameters, starts))

    def polished(self, steps: int, tolerance: float = 1e-4) -> "Trial":
        """Take up to `steps` steps, and stop early once the cost falls by less than `tolerance`. It never rises."""
        best, damping = self, 1e-3
        for taken in range(steps):
            equations = best.equations()
            while True:
                model = equations.moved(equations.solve(equations.gradient, damping))
                stabilise(model.drive)
                if (trial := replace(self, model=model)).cost < best.cost:
                    break
                if (damping := 10 * damping) > 1e3:
                    return best
            gain, best, damping = best.cost - trial.cost, trial, max(damping / 10, _LEAST_DAMPING)
            # A damped step may gain little and yet lead on; after many steps, only large gains are worth the time.
            if gain < tolerance * (1 + taken**2 / 20) and (damping < 1e-5 or taken > 8):
                break
        return best


@dataclass(frozen=True)
class Equations:
    """`J'J step = J'r` for the `chosen` parameters, scaled to a unit diagonal, with the initial states eliminated."""

    model: Sections
    chosen: Indices
    matrix: Array
    gradient: Array
    scale: Array
    eliminated: Array
    pulls: Array
    terms: tuple[Indices, Indices]

    def gradients(self, segment: int, products: Array) -> Array:
        """`J'r` (count, chosen) of other residuals in a segment, from their products (count, signals, Dx)."""
        own, starts = (_gradient(self.pulls, products, part) for part in self.terms)
        return own - starts @ self.eliminated[segment, :, :-1]

    def solve(self, gradient: Array, damping: float) -> Array:
        """The damped solution for one gradient, or for each row of several."""
        while len(self.chosen) and damping < 1e6:
            damped = self.matrix + damping * np.eye(len(self.chosen))
            _, solution, failed = lapack.dposv(damped.T, (gradient / self.scale).T, lower=True, overwrite_a=True)
            if not failed:
                return solution.T / self.scale
            damping *= 100
        return np.zeros_like(gradient)

    def moved(self, solution: Array) -> Sections:
        """The model with `solution` added to the chosen parameters, and the initial states that suit it."""
        step = np.zeros(self.model.drive.size + self.model.C.size + self.model.D.size)
        step[self.chosen] = solution
        return self.model.moved(step, self.eliminated @ np.append(-solution, 1.0))


@lru_cache(maxsize=256)
def _layout(order: int, outputs: int, direct: tuple[bool, ...], everything: bool) -> tuple[Indices, Indices, Indices]:
    """The places of the free parameters, their terms, and the terms of the initial state."""
    size, inputs = order + order % 2, len(direct)
    free = np.arange(size) < order * everything
    D = np.tile([everything and passes for passes in direct] + [True], outputs)
    chosen = np.flatnonzero(np.concatenate([np.repeat(free, inputs + 2), np.tile(free, outputs), D]))
    parameters, starts = terms(size, inputs, outputs)
    return chosen, parameters[chosen], starts


def _gradient(pulls: Array, products: Array, parameters: Indices) -> Array:
    return (products @ pulls)[:, parameters[:, :, 1], parameters[:, :, 0]].sum(axis=2)


@kernel
def _products(inner: Array, grams: Array, left: Indices, right: Indices) -> Array:
    """For each Gram matrix, the inner products of the derivatives whose terms are `left` and `right`."""
    result = np.empty((len(grams), len(left), len(right)))
    for k in range(len(grams)):
        for i in range(len(left)):
            for j in range(len(right)):
                total = 0.0
                for a in range(2):
                    for b in range(2):
                        total += inner[left[i, a, 0], right[j, b, 0]] * grams[k, left[i, a, 1], right[j, b, 1]]
                result[k, i, j] = total
    return result
