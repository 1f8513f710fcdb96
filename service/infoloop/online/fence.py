"""Output limits as chance constraints on a plan."""

from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from infoloop.arrays import Array, Indices, kernel
from infoloop.online.belief import Belief
from infoloop.online.history import History, lag_columns
from infoloop.online.knots import Knots, thinning
from infoloop.online.snapshot import Stateful
from infoloop.online.spec import SessionSpec

DRAWS = 16
# Few draws may understate the spread of the models.
DRAW_ALLOWANCE = 1.3
# Shares of an output's room: what is always kept free, and the most that distant uncertainty takes.
RESERVE, FAR_MARGIN = 0.02, 0.6
APPROACH = 0.5
BUFFER = 1.1
SPARSE_ROWS = 28


class Fence(Stateful):
    """Predictions of the limited outputs, from the next step until the plan has died away, with their uncertainty.

    A prediction must stay a Student t quantile of its deviation inside the limits. The deviation counts the noise that
    accumulates without feedback, and the spread of models drawn from the posterior. Far ahead, where feedback will have
    acted, the margin stops growing. Each output is counted in its room: half its band, or for a lone limit its distance
    from the farthest recent reading.
    """

    def __init__(self, spec: SessionSpec, belief: Belief, knots: Knots, limits: Array, history: History) -> None:
        self.spec, self.belief, self.knots, self.made = spec, belief, knots, history.length
        self.limits = limits
        recent = history.x(history.keep)
        proven = recent[: -spec.model.max_delay - 1] if len(recent) > spec.model.max_delay + 1 else recent
        self.seen = np.array([proven.min(axis=0), proven.max(axis=0)])
        lone = np.minimum(limits[1] - recent.min(axis=0), recent.max(axis=0) - limits[0])
        room = np.where(np.isfinite(limits).all(axis=0), (limits[1] - limits[0]) / 2, lone)
        self.room = np.maximum(room, np.ptp(recent, axis=0) / 2 + 1e-200)

    def ahead(self, history: History, unrest: Array) -> "Prospect":
        """The constraints from the present state. `unrest` scales each output's deviation up."""
        return Prospect(self._rows, history.regressor(self._rows.columns), unrest)

    def prepare(self) -> bool:
        """Build the predictions. False for a model that explodes."""
        return self._rows.finite

    @cached_property
    def _rows(self) -> "_Rows":
        return _Rows(self)


class _Rows:
    """A fence's matrices. A row is one limited output at one time; the first model is the mean."""

    def __init__(self, fence: Fence) -> None:
        belief, knots, spec = fence.belief, fence.knots, fence.spec
        limited = np.flatnonzero(np.isfinite(fence.limits).any(axis=0))
        room, near = fence.room[limited], spec.model.max_delay + 8
        last = max(2 * knots.reach, knots.reach + near)
        times = thinning(near, min(near + SPARSE_ROWS, last), last)
        draws = belief.draws(np.random.default_rng([spec.seed, fence.made]), DRAWS)
        free, forced = [], []
        with np.errstate(all="ignore"):
            for theta in (belief.mean, *draws):
                state, response = belief.follow(theta, theta[limited] / room[:, None], last + 1, times)
                free.append(state.reshape(-1, state.shape[2]))
                forced.append(knots.effect(response, times).reshape(len(free[-1]), -1))
            self.free, self.forced = (np.concatenate(part) for part in (free, forced))
            self.noise = _accumulated_noise(belief, limited, last)[times].ravel() / np.tile(room, len(times)) ** 2
        self.finite = bool(np.isfinite(free[0].sum() + forced[0].sum() + self.noise.sum()))
        self.effect = forced[0]
        self.output = np.tile(limited, len(times))
        self.near = near * len(limited)
        self.quantile = -float(stdtrit(belief.freedom, spec.design.risk))
        limits, seen = fence.limits[:, limited] / room, fence.seen[:, limited] / room
        self.limits = np.tile(limits + np.array([[RESERVE], [-RESERVE]]), len(times))
        self.approach = np.tile(APPROACH * limits + (1 - APPROACH) * seen, len(times))
        self.columns: Indices = lag_columns(belief.outputs, belief.inputs, belief.ar_order, belief.input_order)
        self.columns = self.columns[: len(belief.root)]


def _accumulated_noise(belief: Belief, limited: Indices, last: int) -> Array:
    """The variance that noise alone gives each prediction, (last + 1, limited)."""
    carried = belief.follow(belief.mean, belief.mean[limited], last, np.arange(last))[0][:, :, 1 : 1 + belief.outputs]
    response = np.concatenate([np.eye(belief.outputs)[None, limited], carried])
    return ((response @ belief.noise_root.T) ** 2).sum(axis=2).cumsum(axis=0)


class Prospect:
    """A fence, seen from one state."""

    def __init__(self, rows: _Rows, state: Array, unrest: Array) -> None:
        self._rows, self._free = rows, rows.free @ state
        self._quantile = rows.quantile * unrest[rows.output]

    def paths(self, plan: Array) -> Array:
        """What each model predicts under `plan`, (models, rows). It is affine in the plan."""
        return (self._free + self._rows.forced @ plan).reshape(DRAWS + 1, -1)

    def bounds(self, paths: Array, exploring: bool) -> tuple[Array, Array, Array]:
        """Rows and bounds that keep a plan inside the margins that these paths need.

        A plan that is `exploring` keeps a little more, and goes only half the way from what was seen to the limit.
        """
        rows = self._rows
        margin = _margins(paths, rows.noise, self._quantile * (BUFFER if exploring else 1), rows.near)
        low, high = _narrowed(rows.limits, rows.approach if exploring else rows.limits, margin, self._free)
        return rows.effect, low, high

    def excess(self, paths: Array, certain: bool = False) -> float:
        """How far, in rooms, predictions and margins pass the limits. `certain` trusts the mean model."""
        rows = self._rows
        return _excess(paths[:1] if certain else paths, rows.noise, self._quantile, rows.near, rows.limits).max()

    def safe_share(self, safe: Array, bold: Array) -> float:
        """How much of the way from the `safe` paths to the `bold` ones keeps every margin that `safe` keeps."""
        return _safe_share(safe, bold, self._rows.noise, self._quantile, self._rows.near, self._rows.limits)


@kernel
def _margins(paths: Array, noise: Array, quantile: Array, near: int) -> Array:
    variance = noise.copy()
    for path in paths[1:]:
        for i in range(len(path)):
            variance[i] += (path[i] - paths[0, i]) ** 2 * (DRAW_ALLOWANCE**2 / DRAWS)
    for i in range(len(variance)):
        margin, most = quantile[i] * np.sqrt(variance[i]), 1e6 if i < near else FAR_MARGIN
        variance[i] = margin if margin < most else most
    return variance


@kernel
def _narrowed(limits: Array, approach: Array, margin: Array, free: Array) -> tuple[Array, Array]:
    low, high = np.empty(len(margin)), np.empty(len(margin))
    for i in range(len(margin)):
        bottom, top = max(limits[0, i] + margin[i], approach[0, i]), min(limits[1, i] - margin[i], approach[1, i])
        if bottom > top:
            bottom = top = (bottom + top) / 2
        low[i], high[i] = bottom - free[i], top - free[i]
    return low, high


@kernel
def _excess(paths: Array, noise: Array, quantile: Array, near: int, limits: Array) -> Array:
    excess = _margins(paths, noise, quantile, near)
    for i in range(len(excess)):
        excess[i] += max(paths[0, i] - limits[1, i], limits[0, i] - paths[0, i])
    return excess


@kernel
def _safe_share(safe: Array, bold: Array, noise: Array, quantile: Array, near: int, limits: Array) -> float:
    """Bisection, since the excess is convex along the way."""
    allowed, way = _excess(safe, noise, quantile, near, limits), bold - safe
    good, share, stride = 0.0, 1.0, 0.5
    for _ in range(8):
        excess, fits = _excess(safe + share * way, noise, quantile, near, limits), True
        for i in range(len(excess)):
            fits &= excess[i] <= max(allowed[i], 0) + RESERVE / 2
        if fits:
            good = share
            if share == 1:
                break
        share, stride = share + (stride if fits else -stride), stride / 2
    return good
