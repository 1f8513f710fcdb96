"""Judging plans against the output limits, from one state.

A prediction must stay a Student t quantile of its deviation inside the limits. The deviation counts the noise that
accumulates without feedback, and the spread of the drawn models. Far ahead, where feedback will have acted, the margin
stops growing. A row is one limited output at one time, counted in its room.
"""

from typing import NamedTuple

import numpy as np

from infoloop.arrays import Array, Indices, kernel
from infoloop.online.region import Rows

# Shares of an output's room: what is always kept free, and what distant uncertainty may take.
RESERVE, _DISTANT_MARGIN = 0.02, 0.6
# An exploring plan keeps wider margins than it must, so that noise seldom pushes it out of them.
_BUFFER = 1.1


class Terms(NamedTuple):
    """A fence's matrices."""

    columns: Indices
    free: Array
    """(models * rows, regressor): the mean model's predictions, then each drawn one's share of their deviation."""
    forced: Array
    """(models * rows, plan), likewise."""
    steering: Array
    """(rows, plan): the mean model's, with zeros for the rows that cannot be steered."""
    noise: Array
    """(times, limited): variances."""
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
        self._terms, self._idle = terms, (terms.free @ state).reshape(-1, len(terms.steering))
        self._margin = terms.noise, terms.quantile * np.sqrt(np.maximum(unrest[terms.limited], 1)), terms.near

    def paths(self, plan: Array) -> Array:
        return self._idle + (self._terms.forced @ plan).reshape(self._idle.shape)

    def rows(self, paths: Array, exploring: bool) -> Rows:
        """Constraints that keep a plan inside the margins that these paths need."""
        terms = self._terms
        margin, within = _margins(paths, *self._margin), terms.approach if exploring else terms.limits
        return Rows(terms.steering, *_narrowed(terms.limits, within, margin, _BUFFER if exploring else 1.0, self._idle))

    def excess(self, paths: Array) -> float:
        """How far the predictions, with their margins, pass the limits. Give paths[:1] to trust the mean model."""
        return _excess(paths, paths, 0.0, *self._margin, self._terms.limits).max()

    def safest_share(self, paths: Array, steered: Array) -> float:
        """How much of the way from `paths` to `steered` leaves the least excess. Steering for a slight gain is
        not worth the risk that the model is wrong.
        """
        shares = np.array([0, 0.125, 0.25, 0.5, 0.75, 1])
        excess = [_excess(paths, steered, share, *self._margin, self._terms.limits) for share in shares]
        return shares[np.argmin((np.maximum(excess, 0) ** 2).sum(axis=1) * (1 + shares))]

    def boldest_share(self, safe: Array, bold: Array) -> float:
        """How much of the way from the `safe` paths to the `bold` ones adds no excess."""
        return _boldest_share(safe, bold, *self._margin, self._terms.limits)


@kernel
def _margins(paths: Array, noise: Array, quantile: Array, near: int) -> Array:
    margin = noise.copy().ravel()
    for s in range(1, len(paths)):
        for i in range(len(margin)):
            margin[i] += paths[s, i] ** 2
    for j in range(len(quantile)):
        most = 1e6
        for t in range(len(noise)):
            i = t * len(quantile) + j
            wanted = quantile[j] * np.sqrt(margin[i])
            margin[i] = wanted if wanted < most else most
            if t == near - 1:
                most = max(margin[i], _DISTANT_MARGIN)
    return margin


@kernel
def _narrowed(limits: Array, within: Array, margin: Array, buffer: float, idle: Array) -> tuple[Array, Array]:
    low, high = np.empty(len(margin)), np.empty(len(margin))
    for i in range(len(margin)):
        bottom = max(limits[0, i] + buffer * margin[i], within[0, i])
        top = min(limits[1, i] - buffer * margin[i], within[1, i])
        if bottom > top:
            bottom = top = (bottom + top) / 2
        low[i], high[i] = bottom - idle[0, i], top - idle[0, i]
    return low, high


@kernel
def _excess(start: Array, end: Array, share: float, noise: Array, quantile: Array, near: int, limits: Array) -> Array:
    """Each row's excess, `share` of the way from the paths `start` to `end`."""
    paths = start.copy()
    for s in range(len(paths) if share else 0):
        for i in range(paths.shape[1]):
            paths[s, i] += share * (end[s, i] - start[s, i])
    excess = _margins(paths, noise, quantile, near)
    for i in range(len(excess)):
        excess[i] += max(paths[0, i] - limits[1, i], limits[0, i] - paths[0, i])
    return excess


@kernel
def _boldest_share(safe: Array, bold: Array, noise: Array, quantile: Array, near: int, limits: Array) -> float:
    """By bisection, since the excess is convex along the way."""
    allowed = _excess(safe, bold, 0.0, noise, quantile, near, limits)
    good, share, stride = 0.0, 1.0, 0.5
    while good < 1 and stride > 0.002:
        excess, fits = _excess(safe, bold, share, noise, quantile, near, limits), True
        for i in range(len(excess)):
            fits &= excess[i] <= max(allowed[i], 0) + RESERVE / 2
        good = share if fits else good
        share, stride = share + (stride if fits else -stride), stride / 2
    return good
