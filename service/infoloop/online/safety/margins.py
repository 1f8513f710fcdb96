"""Judging plans against the output limits, from one state.

A prediction must stay a Student t quantile of its deviation inside the limits. The deviation counts the noise that
accumulates without feedback, and the spread of the drawn models. Far ahead, where feedback will have acted, the margin
stops growing. A plan that is cut short by a return to rest keeps a lesser margin, for the models' spread alone.
A row is one limited output at one time, counted in its room.
"""

from typing import NamedTuple

import numpy as np

from infoloop.arrays import Array, Indices, kernel
from infoloop.online.design.beam import Corridor

# Shares of an output's room: what is always kept free, and what distant uncertainty may take.
RESERVE, _DISTANT_MARGIN = 0.02, 0.6
# Plans keep this share of their margins more than they must, so that noise seldom pushes them out.
CUSHION = 0.1
# The share of the quantile that a plan keeps if it is cut short.
_HALTED = 0.5


class Terms(NamedTuple):
    """A fence's matrices."""

    columns: Indices
    free: Array
    """(regressor, models * rows): the mean model's predictions, then each drawn one's share of their deviation."""
    forced: Array
    """(plan, models * rows), likewise."""
    steering: Array
    """(plan, rows): the mean model's, with zeros for the rows that cannot be steered."""
    steerable: bool
    """Whether any can."""
    prompt: bool
    """Whether one of the first few times can."""
    noise: Array
    """(times, limited): variances."""
    spans: Array
    """(rows,): the steps that each stands for."""
    limited: Indices
    near: int
    """How many of the times get their whole margin."""
    quantile: float
    limits: Array
    """(2, rows)"""
    approach: Array
    """(2, rows): tighter limits for an exploring plan."""


class Prospect:
    """`paths`, (models, rows), are what the models predict under a plan. They are affine in it."""

    def __init__(self, terms: Terms, state: Array, unrest: Array) -> None:
        self.terms, self._idle = terms, _product(terms.free, state, np.zeros((1, terms.limits.shape[1])))
        self._unrest = unrest.take(terms.limited)
        self._whole = terms.noise, self._unrest, terms.near, _DISTANT_MARGIN, terms.quantile, 1.0
        self._halted = terms.noise, self._unrest, terms.near, _DISTANT_MARGIN, _HALTED * terms.quantile, 0.0

    def paths(self, plan: Array) -> Array:
        return _product(self.terms.forced, plan, self._idle)

    def uncertainty(self, paths: Array) -> Array:
        """The rows' margins, if the distant ones went on growing."""
        return _margins(paths, self.terms.noise, self._unrest, self.terms.near, 1e6, self.terms.quantile, 1.0)

    def corridor(self, paths: Array) -> Corridor:
        """Bounds that keep an exploring plan inside the margins that these paths need, and their cushions."""
        terms, margins = self.terms, (_margins(paths, *rule) for rule in (self._whole, self._halted))
        return Corridor(terms.steering, *(_narrowed(terms.limits, terms.approach, m, self._idle) for m in margins))

    def excess(self, paths: Array, halted: bool = False) -> float:
        """How far the predictions, with their margins, pass the limits. Give paths[:1] to trust the mean model."""
        return _excess(paths, self.terms.limits, *(self._halted if halted else self._whole))

    def boldest_share(self, safe: Array, bold: Array, halted: bool = False) -> float:
        """How much of the way from the `safe` paths to the `bold` ones keeps the margins."""
        return _boldest_share(safe, bold, self.terms.limits, *(self._halted if halted else self._whole))


@kernel
def _product(matrix: Array, vector: Array, base: Array) -> Array:
    """Paths: `base`, repeated if it has one row, plus vector' matrix. Many plans are zero after their first knots."""
    paths = np.empty((matrix.shape[1] // base.shape[1], base.shape[1]))
    for s in range(len(paths)):
        for i in range(paths.shape[1]):
            paths[s, i] = base[min(s, len(base) - 1), i]
    flat = paths.ravel()
    for j in range(len(vector)):
        if vector[j] != 0:
            for i in range(len(flat)):
                flat[i] += vector[j] * matrix[j, i]
    return paths


@kernel
def _margins(paths: Array, noise: Array, unrest: Array, near: int, far: float, quantile: float, noisy: float) -> Array:
    """Errors larger than expected are often a bias, which builds up faster than noise; so unrest counts twice."""
    margin = np.zeros(noise.size)
    for s in range(1, len(paths)):
        for i in range(len(margin)):
            margin[i] += paths[s, i] ** 2
    for j in range(len(unrest)):
        deviations, most = quantile * np.sqrt(max(unrest[j], 1.0) * max(unrest[j] / 1.5, 1.0)), 1e6
        for t in range(len(noise)):
            i = t * len(unrest) + j
            wanted = deviations * np.sqrt(margin[i] + noisy * noise[t, j])
            margin[i] = wanted if wanted < most else most
            if t == near - 1:
                most = max(margin[i], far)
    return margin


@kernel
def _narrowed(limits: Array, within: Array, margin: Array, idle: Array) -> Array:
    bounds = np.empty((2, len(margin)))
    for i in range(len(margin)):
        kept = margin[i] + CUSHION * (margin[i] + RESERVE)
        bottom, top = max(limits[0, i] + kept, within[0, i]), min(limits[1, i] - kept, within[1, i])
        if bottom > top:
            bottom = top = (bottom + top) / 2
        bounds[0, i], bounds[1, i] = bottom - idle[0, i], top - idle[0, i]
    return bounds


@kernel
def _excess(
    paths: Array, limits: Array, noise: Array, unrest: Array, near: int, far: float, quantile: float, noisy: float
) -> float:
    margin, worst = _margins(paths, noise, unrest, near, far, quantile, noisy), -np.inf
    for i in range(len(margin)):
        worst = max(worst, margin[i] + max(paths[0, i] - limits[1, i], limits[0, i] - paths[0, i]))
    return worst


@kernel
def _boldest_share(
    safe: Array,
    bold: Array,
    limits: Array,
    noise: Array,
    unrest: Array,
    near: int,
    far: float,
    quantile: float,
    noisy: float,
) -> float:
    """By bisection, since the excess is convex along the way.

    Each row is held to limits of its own. It keeps half its cushion if it has that much, and otherwise may lose a
    little of its margin for noise, or a row that no input can help would stop all exploring.
    """
    margin, own, paths = _margins(safe, noise, unrest, near, far, quantile, noisy), limits.copy(), safe.copy()
    for i in range(len(margin)):
        cushion = CUSHION * (margin[i] + RESERVE)
        excess = margin[i] + max(safe[0, i] - limits[1, i], limits[0, i] - safe[0, i])
        allowed = excess + noisy * cushion / 3 if excess > 0 else max(-cushion / 2, min(excess + cushion / 3, 0.0))
        own[0, i], own[1, i] = own[0, i] - allowed, own[1, i] + allowed
    good, share, stride = 0.0, 1.0, 0.5
    while good < 1 and stride > 0.002:
        for s in range(len(paths)):
            for i in range(len(margin)):
                paths[s, i] = safe[s, i] + share * (bold[s, i] - safe[s, i])
        fits = _excess(paths, own, noise, unrest, near, far, quantile, noisy) <= 0
        good = share if fits else good
        share, stride = share + (stride if fits else -stride), stride / 2
    return good
