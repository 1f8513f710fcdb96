"""A chain on a record, fitted by simulation error: `cost = log(mean e^2) + |R theta|^2 / rows`.

Its held-out error is that of cross-validation over blocks of time. Each fold's parameters are one Gauss-Newton step
from those of the whole record (Rad and Maleki, 2020), and their scatter is the block jackknife of Kuensch (1989).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from infoloop.arrays import Array, Mask
from infoloop.batch.nonlinear.blocks import FAR, Block
from infoloop.batch.nonlinear.chain import Chain, Signals
from infoloop.batch.nonlinear.linearity import whitened
from infoloop.batch.numerics.criteria import Criterion, penalty
from infoloop.batch.numerics.marquardt import minimise, solve

FOLDS = 8
# A polynomial's coefficients are so correlated that the usual first damping would hold them still.
_DAMPING = 1e-7
# Errors below this share of the output's variance are rounding.
_EXACT = 1e-12
# An element must lower the held-out squared error by this share, and a parameter by at least the next.
_ELEMENT_PRICE = 0.1
_LEAST_PRICE = 0.003
_EVIDENCE_ROWS = (800, 100)


@dataclass(frozen=True)
class Stretch:
    """Unbroken inputs (T, Du) and one output (T,), which is NaN where it does not count."""

    u: Array
    x: Array
    span: int = 0
    """If not 0, an error counts by its change over this many measurements."""

    @cached_property
    def missing(self) -> Mask:
        """The rows that have no error."""
        holes = np.isnan(self.x)
        return holes | (np.cumsum(~holes) <= self.span)

    def counted(self, table: Array) -> Array:
        """Turn errors, or their slopes, into those that count, in place."""
        if self.span:
            known = np.flatnonzero(~np.isnan(self.x))
            table[known[self.span :]] -= table[known[: -self.span]]
        table[self.missing] = 0.0
        return table


Data = tuple[Stretch, ...]


@dataclass(frozen=True, eq=False)
class Trial:
    """A chain, and the state (stretches, states) from which it starts each stretch."""

    chain: Chain
    data: Data
    starts: Array

    @classmethod
    def of(cls, chain: Chain, data: Data) -> "Trial":
        """With the starts that fit best."""
        return cls(chain, data, np.zeros((len(data), chain.states[-1].stop))).restarted()

    @cached_property
    def signals(self) -> list[Signals]:
        return [self.chain.run(stretch.u, start) for stretch, start in zip(self.data, self.starts, strict=True)]

    @cached_property
    def errors(self) -> list[Array]:
        pairs = zip(self.data, self.signals, strict=True)
        return [stretch.counted(signals[-1][1] - stretch.x) for stretch, signals in pairs]

    @property
    def known_errors(self) -> list[Array]:
        """A column for each stretch, without its missing rows."""
        return [errors[~stretch.missing, None] for errors, stretch in zip(self.errors, self.data, strict=True)]

    @cached_property
    def rows(self) -> int:
        return sum(len(stretch.x) - int(np.count_nonzero(stretch.missing)) for stretch in self.data)

    @cached_property
    def variance(self) -> float:
        return sum(float(errors @ errors) for errors in self.errors) / self.rows + _EXACT

    @cached_property
    def cost(self) -> float:
        if not all(block.admissible for block in self.chain.blocks) or not np.isfinite(self.variance):
            return np.inf
        return float(np.log(self.variance) + self.chain.theta @ self._penalty @ self.chain.theta / self.rows)

    @cached_property
    def derivatives(self) -> tuple[Array, Array]:
        (shared, own), count = self.chain.columns, len(self.chain.theta)
        size = count + self.starts.size
        gradient, information, places = np.zeros(size), np.zeros((size, size)), np.empty(count + len(own), np.int64)
        places[shared] = np.arange(count)
        for k, errors in enumerate(self.errors):
            jacobian, places[own] = self.jacobian(k), count + k * len(own) + np.arange(len(own))
            gradient[places] += errors @ jacobian / self.variance
            information[places[:, None], places] += jacobian.T @ jacobian / self.variance
        gradient[:count] += self._penalty @ self.chain.theta
        information[:count, :count] += self._penalty
        return np.nan_to_num(2 * gradient / self.rows), np.nan_to_num(2 * information / self.rows, posinf=0, neginf=0)

    def moved(self, step: Array) -> "Trial":
        count = len(self.chain.theta)
        chain = self.chain.with_theta(self.chain.theta + step[:count])
        return Trial(chain, self.data, self.starts + step[count:].reshape(self.starts.shape))

    def polished(self, steps: int, tolerance: float = 1e-3, rival: float = np.inf) -> "Trial":
        return minimise(self, steps, tolerance, patience=2, damping=_DAMPING, rival=rival)[0]

    def restarted(self) -> "Trial":
        """Improve the starts alone, by one Gauss-Newton step."""
        if not np.isfinite(self.cost):
            return self
        (gradient, information), count = self.derivatives, len(self.chain.theta)
        step = np.append(np.zeros(count), -solve(information[count:, count:], gradient[count:], 1e-6))
        return min(self, self.moved(step), key=lambda trial: trial.cost)

    def spliced(self, start: int, stop: int, *blocks: Block) -> "Trial":
        """With other blocks at `start:stop`. Each of them starts from the level of the signal that it takes over."""
        chain = self.chain.spliced(start, stop, *blocks)
        first, last = self.chain.states[start].start, self.chain.states[stop].start
        count = chain.states[-1].stop - self.starts.shape[1] + last - first
        own = self.starts[:, first:last] if last > first else np.array([[each[stop][0][0]] for each in self.signals])
        own = own[:, np.arange(own.shape[1] - count, own.shape[1]).clip(0)]
        return replace(self, chain=chain, starts=np.hstack([self.starts[:, :first], own, self.starts[:, last:]]))

    def with_span(self, span: int) -> "Trial":
        data = (replace(each, span=min(span, int(np.isfinite(each.x).sum()) // 4)) for each in self.data)
        return replace(self, data=tuple(data))

    def entering(self, index: int) -> Array:
        """The signal that enters a block, over all stretches."""
        return np.concatenate([signals[index][0] for signals in self.signals])

    @cached_property
    def folds(self) -> tuple[float, Array]:
        """The held-out mean squared error, and the step (FOLDS, parameters) that leaving out each fold calls for."""
        shared, count = self.chain.columns[0], len(self.chain.theta)
        grams, slopes, seen = np.zeros((FOLDS, count, count)), np.zeros((FOLDS, count)), 0
        edges = np.linspace(0, sum(map(len, self.errors)), FOLDS + 1).astype(np.int64)
        for k, errors in enumerate(self.errors):
            whole = self.jacobian(k)
            jacobian, own = whole[:, shared], whole[:, self.chain.columns[1]]
            jacobian -= own @ solve(own.T @ own, own.T @ jacobian, 1e-9)
            for fold, (start, stop) in enumerate(pairwise((edges - seen).clip(0, len(errors)))):
                grams[fold] += jacobian[start:stop].T @ jacobian[start:stop]
                slopes[fold] += errors[start:stop] @ jacobian[start:stop]
            seen += len(errors)
        if not np.isfinite(grams).all():
            return np.inf, slopes
        total = grams.sum(axis=0) + self.variance * self._penalty
        total.flat[:: count + 1] *= 1 + 1e-10
        slopes -= grams @ solve(total, slopes.sum(axis=0))
        steps = np.array([solve(total - gram, slope) for gram, slope in zip(grams, slopes, strict=True)])
        rise = 2 * np.vdot(slopes, steps) + np.einsum("fi,fij,fj->", steps, grams, steps)
        return self.variance + float(rise) / self.rows, steps

    @property
    def price(self) -> float:
        each = max(np.log(self.rows) / self.rows, _LEAST_PRICE)
        return float(each * np.sum(np.abs(self.chain.theta) < FAR / 2) + _ELEMENT_PRICE * self.chain.elements)

    @cached_property
    def score(self) -> float:
        """The logarithm of the held-out error, plus the price of the chain. The least wins."""
        return float(np.log(self.folds[0])) + self.price if np.isfinite(self.cost) else np.inf

    def evidence(self, criterion: Criterion) -> float:
        """An order criterion for errors that are an autoregression, so that a slow disturbance counts for little.

        It is summed over two rates of sampling: at a fast one, the sensor's noise would hide a slow element.
        """
        known = self.known_errors
        longest, criteria = max(map(len, known)), []
        for rows in _EVIDENCE_ROWS:
            stride = max(min(self.rows // rows, longest // 20), 1)
            shocks = whitened([errors[::stride] for errors in known])
            price = penalty(criterion, len(self.chain.theta), len(shocks))
            criteria.append(len(shocks) * np.log(np.mean(shocks**2) + _EXACT) + price)
        return float(sum(criteria))

    def jacobian(self, k: int) -> Array:
        return self.data[k].counted(self.chain.jacobian(self.signals[k], self.starts[k]))

    @cached_property
    def _penalty(self) -> Array:
        matrix = np.zeros((len(self.chain.theta),) * 2)
        for block, part in zip(self.chain.blocks, self.chain.parameters, strict=True):
            if (rough := block.roughness()) is not None:
                matrix[part, part] = rough.T @ rough
        return matrix
