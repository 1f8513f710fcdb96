"""Judging plans against the output limits, from one state.

A prediction must stay a Student t quantile of its deviation inside the limits. The deviation counts the noise that
accumulates without feedback, and the spread of the drawn models. Far ahead, where feedback will have acted, the margin
stops growing. A row is one limited output at one time, counted in its room.
"""

from typing import NamedTuple

import numpy as np

from infoloop.arrays import Array, Indices, kernel
from infoloop.online.region import Rows

# Shares of an output's room: what is always kept free, and what distant uncertainty may take, for a settled model and
# for a young one.
RESERVE, _DISTANT_MARGINS = 0.02, (0.6, 0.88)
# Plans keep this share of their margins more than they must, so that noise seldom pushes them out.
_CUSHION = 0.1


class Terms(NamedTuple):
    """A fence's matrices."""

    columns: Indices
    free: Array
    """(regressor, models * rows): the mean model's predictions, then each drawn one's share of their deviation."""
    forced: Array
    """(plan, models * rows), likewise."""
    steering: Array
    """(rows, plan): the mean model's, with zeros for the rows that cannot be steered."""
    steerable: bool
    """Whether any can."""
    halting: Array
    """The near rows of `steering` for a plan that is cut off after its first knot, its second, and so on."""
    noise: Array
    """(times, limited): variances."""
    young: bool
    """Whether the model may still lack a mode."""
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
        self._terms, self._idle = terms, _product(terms.free, state, np.zeros((1, len(terms.steering))))
        self.steerable, self.young = terms.steerable, terms.young
        self._margin = terms.noise, terms.quantile, unrest[terms.limited], (terms.near, _DISTANT_MARGINS[terms.young])

    def paths(self, plan: Array) -> Array:
        return _product(self._terms.forced, plan, self._idle)

    def rows(self, paths: Array, exploring: bool) -> Rows:
        """Constraints that keep a plan inside the margins that these paths need, and their cushions."""
        terms = self._terms
        within = terms.approach if exploring else terms.limits
        return Rows(terms.steering, *_narrowed(terms.limits, within, _margins(paths, *self._margin), self._idle))

    def with_halts(self, rows: Rows) -> Rows:
        """Add constraints that keep the mean inside the limits wherever a plan is cut off in its first steps."""
        terms, near = self._terms, self._terms.near * len(self._terms.limited)
        low, high = np.tile(terms.limits[:, :near] - self._idle[0, :near], len(terms.halting) // near)
        halts = terms.halting, low + RESERVE / 4, high - RESERVE / 4, np.full(len(low), 2 * RESERVE)
        return Rows(*map(np.concatenate, zip(rows, halts, strict=True)))

    def excess(self, paths: Array) -> float:
        """How far the predictions, with their margins, pass the limits. Give paths[:1] to trust the mean model."""
        return _worst_excess(paths, _margins(paths, *self._margin), self._terms.limits)

    def safest_share(self, paths: Array, steered: Array) -> float:
        """How much of the way from `paths` to `steered` is expected to pass the limits least.

        Steering for a slight gain is not worth the risk that the model is wrong.
        """
        low, high = self._terms.limits

        def danger(share: float) -> float:
            mixed = paths + share * (steered - paths)
            width = (_margins(mixed, *self._margin) + RESERVE) / (2 * self._terms.quantile)
            beyond = np.maximum(mixed[0] - high, low - mixed[0])
            return (1 + share / 3) * np.sum(width * np.logaddexp(0, beyond / width))

        return min([0, 0.25, 0.5, 0.75, 1], key=danger)

    def boldest_share(self, safe: Array, bold: Array, margins: bool = True) -> float:
        """How much of the way from the `safe` paths to the `bold` ones keeps the limits, with or without margins."""
        noise, quantile, unrest, far = self._margin
        return _boldest_share(safe, bold, noise, quantile if margins else 0.0, unrest, far, self._terms.limits)


@kernel
def _product(matrix: Array, vector: Array, base: Array) -> Array:
    """Paths: `base`, repeated if it has one row, plus vector' matrix. Most plans are zero after their first knots."""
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
def _margins(paths: Array, noise: Array, quantile: float, unrest: Array, far: tuple[int, float]) -> Array:
    """Errors larger than expected are often a bias, which builds up faster than noise; so unrest counts twice."""
    margin, (near, distant) = np.zeros(noise.size), far
    for s in range(1, len(paths)):
        for i in range(len(margin)):
            margin[i] += paths[s, i] ** 2
    for j in range(len(unrest)):
        deviations, most = quantile * np.sqrt(max(unrest[j], 1.0) * max(unrest[j] / 1.5, 1.0)), 1e6
        for t in range(len(noise)):
            i = t * len(unrest) + j
            wanted = deviations * np.sqrt(margin[i] + noise[t, j])
            margin[i] = wanted if wanted < most else most
            if t == near - 1:
                most = max(margin[i], distant)
    return margin


@kernel
def _narrowed(limits: Array, within: Array, margin: Array, idle: Array) -> tuple[Array, Array, Array]:
    low, high, slack = np.empty(len(margin)), np.empty(len(margin)), np.empty(len(margin))
    for i in range(len(margin)):
        kept = margin[i] + _CUSHION * (margin[i] + RESERVE)
        bottom, top = max(limits[0, i] + kept, within[0, i]), min(limits[1, i] - kept, within[1, i])
        if bottom > top:
            bottom = top = (bottom + top) / 2
        low[i], high[i], slack[i] = bottom - idle[0, i], top - idle[0, i], min(margin[i] + RESERVE, 1.0)
    return low, high, slack


@kernel
def _worst_excess(paths: Array, margin: Array, limits: Array) -> float:
    worst = -np.inf
    for i in range(len(margin)):
        worst = max(worst, margin[i] + max(paths[0, i] - limits[1, i], limits[0, i] - paths[0, i]))
    return worst


@kernel
def _boldest_share(
    safe: Array, bold: Array, noise: Array, quantile: float, unrest: Array, far: tuple[int, float], limits: Array
) -> float:
    """By bisection, since the excess is convex along the way.

    Each row is held to limits of its own. It keeps half its cushion if it has that much, and otherwise may lose a
    little, or a row that no input can help would stop all exploring. Without margins there is nothing to lose.
    """
    margin, own, paths = _margins(safe, noise, quantile, unrest, far), limits.copy(), safe.copy()
    for i in range(len(margin)):
        cushion = _CUSHION * (margin[i] + RESERVE)
        excess = margin[i] + max(safe[0, i] - limits[1, i], limits[0, i] - safe[0, i])
        spare = cushion / 3 if quantile else 0.0
        allowed = excess + spare if excess > 0 else max(-cushion / 2, min(excess + cushion / 3, 0.0))
        own[0, i], own[1, i] = own[0, i] - allowed, own[1, i] + allowed
    good, share, stride = 0.0, 1.0, 0.5
    while good < 1 and stride > 0.002:
        for s in range(len(paths)):
            for i in range(len(margin)):
                paths[s, i] = safe[s, i] + share * (bold[s, i] - safe[s, i])
        fits = _worst_excess(paths, _margins(paths, noise, quantile, unrest, far), own) <= 0
        good = share if fits else good
        share, stride = share + (stride if fits else -stride), stride / 2
    return good
