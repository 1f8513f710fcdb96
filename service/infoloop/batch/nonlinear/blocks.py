"""The blocks of a block-oriented model (Schoukens and Tiels, Automatica 85, 2017): each turns a signal v into y.

Every block gives a bounded y for a bounded v, except the integrator. Signals are in standardised units.
"""

from dataclasses import dataclass, field, replace
from functools import cache
from typing import ClassVar, Self

import numpy as np
from numpy.polynomial.polynomial import polysub
from scipy.linalg import lstsq

from infoloop.arrays import Array
from infoloop.batch.nonlinear import kernels

FAR = 1e6
"""Where a limit lies that the data do not show."""

_NONE, _ONE = np.empty(0), np.ones(1)


@dataclass(frozen=True, eq=False)
class Block:
    """`theta` holds the parameters that are fitted by their gradient."""

    theta: Array
    nonlinear: ClassVar[bool] = True

    @property
    def states(self) -> int:
        """How many earlier values of y a run starts from, the oldest first."""
        return 0

    @property
    def admissible(self) -> bool:
        return True

    def with_theta(self, theta: Array) -> Self:
        return replace(self, theta=theta)

    def run(self, v: Array, before: Array) -> Array:
        raise NotImplementedError

    def differentiate(self, v: Array, y: Array, before: Array, jacobian: Array, first: int, at: int) -> None:
        """Carry columns `first:at` through the block, and write those of `theta` and `before` from `at` on."""
        raise NotImplementedError

    def tangent(self, v: float, y: float) -> tuple[Array, Array]:
        """The numerator and denominator, in powers of 1/q, for small changes about a steady v and y."""
        return _ONE, _ONE

    def roughness(self) -> Array | None:
        """The matrix R of the penalty `|R theta|^2`."""
        return None


class Offset(Block):
    """`y = v + theta`."""

    nonlinear = False

    def run(self, v: Array, before: Array) -> Array:
        return v + self.theta[0]

    def differentiate(self, v: Array, y: Array, before: Array, jacobian: Array, first: int, at: int) -> None:
        jacobian[:, at] = 1.0


@dataclass(frozen=True, eq=False)
class Numerator(Block):
    """`y_t = sum_k theta_k v_{t - delay - k}`."""

    delay: int = 0
    pinned: bool = False
    """Whether the largest tap is held, because an earlier block sets the gain."""
    nonlinear = False

    def run(self, v: Array, before: Array) -> Array:
        return kernels.convolve(self.theta, self.delay, v)

    def differentiate(self, v: Array, y: Array, before: Array, jacobian: Array, first: int, at: int) -> None:
        if at > first:
            kernels.convolve_columns(self.theta, self.delay, jacobian, first, at)
        for k in range(len(self.theta)):
            if not (self.pinned and k == np.abs(self.theta).argmax()):
                lag = min(self.delay + k, len(v))
                jacobian[:lag, at + k], jacobian[lag:, at + k] = v[0], v[: len(v) - lag]

    def tangent(self, v: float, y: float) -> tuple[Array, Array]:
        return np.pad(self.theta, (self.delay, 0)), _ONE


@dataclass(frozen=True, eq=False)
class Curve(Block):
    """`y = v + f(v)`, where f is a cubic spline on `[low, high]` with no constant or straight part.

    One parameter makes f a parabola and two a cubic; n make it a spline of n - 1 equal pieces.
    """

    low: float = -1.0
    high: float = 1.0

    @classmethod
    def along(cls, v: Array, size: int, like: "Curve | None" = None) -> "Curve":
        """A curve over the range of v, which is straight or else as near as may be to another."""
        low, high = float(v.min()), max(float(v.max()), float(v.min()) + 1e-9)
        curve, grid = cls(np.zeros(size), low, high), np.linspace(low, high, 4 * size + 8)
        return curve.with_theta(lstsq(curve.columns(grid), like.bend(grid)[0])[0]) if like else curve

    @classmethod
    def through(cls, points: Array, low: float, high: float) -> "Curve":
        """The curve whose f has these control points."""
        if len(points) < 4 or not low < high:
            raise ValueError("a curve needs four points and a range")
        return cls(lstsq(_basis(len(points) - 2), points)[0], float(low), float(high))

    @property
    def points(self) -> Array:
        return _basis(len(self.theta)) @ self.theta

    def bend(self, v: Array) -> tuple[Array, Array]:
        """f and its slope."""
        return kernels.spline(self.points, self.low, self.high, v)

    def columns(self, v: Array) -> Array:
        """The slopes of f by its parameters, (T, size)."""
        columns = np.empty((len(v), len(self.theta)))
        kernels.spline_columns(_basis(len(self.theta)), self.low, self.high, v, columns, 0)
        return columns

    def run(self, v: Array, before: Array) -> Array:
        return v + self.bend(v)[0]

    def differentiate(self, v: Array, y: Array, before: Array, jacobian: Array, first: int, at: int) -> None:
        jacobian[:, first:at] *= 1 + self.bend(v)[1][:, None]
        kernels.spline_columns(_basis(len(self.theta)), self.low, self.high, v, jacobian, at)

    def tangent(self, v: float, y: float) -> tuple[Array, Array]:
        return 1 + self.bend(np.array([v]))[1], _ONE

    def roughness(self) -> Array:
        """The integral of f''^2 for a range of 2, from second differences, as in P-splines (Eilers and Marx, 1996)."""
        basis = _basis(len(self.theta))
        return np.diff(basis, 2, axis=0) * (2 / (self.high - self.low) * ((len(basis) - 3) / 2) ** 1.5)


class Saturation(Block):
    """`y = clip(v, theta_0, theta_1)`. A side that the data never reach has no effect, and no gradient."""

    @property
    def admissible(self) -> bool:
        return bool(self.theta[0] < self.theta[1])

    def run(self, v: Array, before: Array) -> Array:
        return v.clip(*self.theta)

    def differentiate(self, v: Array, y: Array, before: Array, jacobian: Array, first: int, at: int) -> None:
        jacobian[:, first:at] *= (v == y)[:, None]
        jacobian[:, at], jacobian[:, at + 1] = v < y, v > y

    def tangent(self, v: float, y: float) -> tuple[Array, Array]:
        return _ONE * (v == y), _ONE


class DeadBand(Block):
    """`y = v - clip(v, theta_0, theta_1)`."""

    @property
    def admissible(self) -> bool:
        return bool(self.theta[0] < self.theta[1])

    def run(self, v: Array, before: Array) -> Array:
        return v - v.clip(*self.theta)

    def differentiate(self, v: Array, y: Array, before: Array, jacobian: Array, first: int, at: int) -> None:
        jacobian[:, first:at] *= (y != 0)[:, None]
        jacobian[:, at], jacobian[:, at + 1] = -1.0 * (y < 0), -1.0 * (y > 0)

    def tangent(self, v: float, y: float) -> tuple[Array, Array]:
        return _ONE * (y != 0), _ONE


class Backlash(Block):
    """y follows v with a slack of `theta` to either side. It is first in its branch."""

    @property
    def states(self) -> int:
        return 1

    @property
    def admissible(self) -> bool:
        return bool(self.theta[0] > 0)

    def run(self, v: Array, before: Array) -> Array:
        return kernels.play(self.theta[0], v, before[0])[0]

    def differentiate(self, v: Array, y: Array, before: Array, jacobian: Array, first: int, at: int) -> None:
        slopes = kernels.play(self.theta[0], v, before[0])[1]
        jacobian[:, at], jacobian[:, at + 1] = slopes, slopes == 0


@dataclass(frozen=True, eq=False)
class Friction(Block):
    """A speed with viscous and Coulomb friction, and stiction (Karnopp, 1985).

    `theta` is the pole, the Coulomb level, and then any parameters of a curve f: `tap f(y)` adds to the drive.
    """

    breakaway: float = 1.0
    """The drive that starts it from rest, over the level. It has no gradient."""
    low: float = -1.0
    high: float = 1.0
    tap: float = 1.0

    @property
    def curve(self) -> Curve | None:
        return Curve(self.theta[2:], self.low, self.high) if len(self.theta) > 2 else None

    def with_curve(self, curve: Curve | None) -> "Friction":
        if curve is None:
            return self.with_theta(self.theta[:2])
        tap = self.tap if self.curve else 1 - self.theta[0]
        return Friction(np.append(self.theta[:2], curve.theta), self.breakaway, curve.low, curve.high, tap)

    @property
    def states(self) -> int:
        return 1

    @property
    def admissible(self) -> bool:
        return bool(0 <= self.theta[0] < 1 and self.theta[1] > 0)

    def run(self, v: Array, before: Array) -> Array:
        return self._slide(v, before)[0]

    def differentiate(self, v: Array, y: Array, before: Array, jacobian: Array, first: int, at: int) -> None:
        slopes, end = self._slide(v, before)[1], at + len(self.theta)
        jacobian[:, first:at] *= slopes[:, :1]
        jacobian[:, at : at + 2] = slopes[:, 2:]
        if curve := self.curve:
            jacobian[:, at + 2 : end] = self.tap * slopes[:, :1] * curve.columns(np.append(before, y[:-1]))
        kernels.recur_columns(np.ones(len(v)), slopes[:, 1:2].copy(), jacobian, first, end + 1)

    def drag(self, y: Array) -> tuple[Array, Array]:
        """The drive that holds each speed, and its slope."""
        f, slope = self.curve.bend(y) if self.curve else (0 * y, 0 * y)
        pole, level = self.theta[:2]
        return (1 - pole) * y + level * np.sign(y) - self.tap * f, 1 - pole - self.tap * slope

    def tangent(self, v: float, y: float) -> tuple[Array, Array]:
        return _ONE * (y != 0), np.append(1.0, self.drag(np.array([y]))[1] - 1)

    def roughness(self) -> Array | None:
        return np.pad(self.curve.roughness(), ((0, 0), (2, 0))) if self.curve else None

    def _slide(self, v: Array, before: Array) -> tuple[Array, Array]:
        points = self.tap * self.curve.points if self.curve else _NONE
        return kernels.slide(self.theta[0], self.theta[1], self.breakaway, points, self.low, self.high, v, before[0])


class Limit(Block):
    """A lag that cannot leave its limits, as a tank that overflows. `theta` is the pole and the two limits."""

    @property
    def states(self) -> int:
        return 1

    @property
    def admissible(self) -> bool:
        return bool(0 <= self.theta[0] < 1 and self.theta[1] < self.theta[2])

    def run(self, v: Array, before: Array) -> Array:
        return kernels.fill(self.theta[0], self.theta[1], self.theta[2], v, before[0])

    def differentiate(self, v: Array, y: Array, before: Array, jacobian: Array, first: int, at: int) -> None:
        pole, low, high = self.theta
        free = ((low < y) & (y < high))[:, None]
        jacobian[:, at] = np.append(before, y[:-1])
        jacobian[:, first : at + 1] *= free
        jacobian[:, at + 1], jacobian[:, at + 2] = y == low, y == high
        kernels.recur_columns(np.ones(len(v)), pole * free, jacobian, first, at + 4)

    def tangent(self, v: float, y: float) -> tuple[Array, Array]:
        return _ONE * (self.theta[1] < y < self.theta[2]), np.array([1, -self.theta[0]])


@dataclass(frozen=True, eq=False)
class Integrator(Block):
    """`y_t = y_{t-1} + v_t`."""

    theta: Array = field(default_factory=lambda: _NONE)
    nonlinear = False

    @property
    def states(self) -> int:
        return 1

    def run(self, v: Array, before: Array) -> Array:
        return before[0] + np.cumsum(v)

    def differentiate(self, v: Array, y: Array, before: Array, jacobian: Array, first: int, at: int) -> None:
        kernels.recur_columns(np.ones(len(v)), np.ones((len(v), 1)), jacobian, first, at + 1)

    def tangent(self, v: float, y: float) -> tuple[Array, Array]:
        return _ONE, np.array([1.0, -1.0])


class Denominator(Block):
    """`A(q) y = v`, with `A = 1 + theta_0 / q + theta_1 / q^2 + ...` stable."""

    nonlinear = False

    @property
    def states(self) -> int:
        return len(self.theta)

    @property
    def admissible(self) -> bool:
        return kernels.is_stable(self.theta)

    def run(self, v: Array, before: Array) -> Array:
        return kernels.recur(self.theta, _NONE, _NONE, 0.0, 1.0, v, before)

    def differentiate(self, v: Array, y: Array, before: Array, jacobian: Array, first: int, at: int) -> None:
        order = len(self.theta)
        jacobian[:, at : at + order] = -_lagged(np.append(before, y), order)[:, 1:]
        kernels.recur_columns(np.ones(len(v)), np.tile(-self.theta, (len(v), 1)), jacobian, first, at + 2 * order)

    def tangent(self, v: float, y: float) -> tuple[Array, Array]:
        return _ONE, np.append(1.0, self.theta)


@dataclass(frozen=True, eq=False)
class Feedback(Block):
    """`A(q) y = v + G(q) f(y)`, with f as in `Curve`. Since f is bounded and A is stable, y cannot diverge.

    `theta` holds the `order` coefficients of A, the `size` of f, and then any taps of G at lags 0, 2, 3, ...
    """

    order: int = 1
    size: int = 1
    low: float = -1.0
    high: float = 1.0
    tap: float = 1.0
    """G at lag 1, which is held because f sets the gain."""

    @classmethod
    def of(cls, a: Array, curve: Curve, g: Array) -> "Feedback":
        others = np.delete(g, 1) if len(g) > 2 else _NONE
        return cls(np.concatenate([a, curve.theta, others]), len(a), len(curve.theta), curve.low, curve.high, g[1])

    @property
    def a(self) -> Array:
        return self.theta[: self.order]

    @property
    def curve(self) -> Curve:
        return Curve(self.theta[self.order : self.order + self.size], self.low, self.high)

    @property
    def g(self) -> Array:
        others = self.theta[self.order + self.size :]
        return np.concatenate([others[:1] if len(others) else [0.0], [self.tap], others[1:]])

    @property
    def states(self) -> int:
        return max(self.order, len(self.theta) - self.order - self.size)

    @property
    def admissible(self) -> bool:
        return kernels.is_stable(self.a)

    def run(self, v: Array, before: Array) -> Array:
        return kernels.recur(self.a, self.g, self.curve.points, self.low, self.high, v, before)

    def differentiate(self, v: Array, y: Array, before: Array, jacobian: Array, first: int, at: int) -> None:
        g, m, path, taps = self.g, self.states, np.append(before, y), at + self.order + self.size
        bends, slopes = (_lagged(each, m)[:, : len(g)] for each in self.curve.bend(path))
        columns = self.curve.columns(path)
        kernels.convolve_columns(g, 0, columns, 0, self.size)
        jacobian[:, at : at + self.order] = -_lagged(path, m)[:, 1 : self.order + 1]
        jacobian[:, at + self.order : taps] = columns[m:]
        if len(g) > 2:
            jacobian[:, taps : taps + len(g) - 1] = np.delete(bends, 1, axis=1)
        gain, memory = 1 / np.maximum(1 - g[0] * slopes[:, 0], 0.5), np.zeros((len(v), m))
        memory[:, : self.order] = -self.a
        memory[:, : len(g) - 1] += g[1:] * slopes[:, 1:]
        kernels.recur_columns(gain, memory * gain[:, None], jacobian, first, at + len(self.theta) + m)

    def tangent(self, v: float, y: float) -> tuple[Array, Array]:
        return _ONE, polysub(np.append(1.0, self.a), self.g * self.curve.bend(np.array([y]))[1])

    def roughness(self) -> Array:
        rough = np.zeros((max(self.size, 2), len(self.theta)))
        rough[:, self.order : self.order + self.size] = self.curve.roughness()
        return rough


def _lagged(path: Array, lags: int) -> Array:
    """A view (T, lags + 1) of a path of `lags + T` values, whose column k is k rows late."""
    return np.ndarray((len(path) - lags, lags + 1), np.float64, path, 8 * lags, (8, -8))


@cache
def _basis(size: int) -> Array:
    """Control points (count, size) of splines on [0, 1] that are orthogonal to every straight line."""
    count = max(size, 2) + 2
    points = np.eye(count)[:, 1:-1] if size > 1 else np.array([[0.0], [1.0], [1.0], [0.0]])
    grid, lines = np.linspace(0, 1, 20 * count), np.vander(np.arange(count, dtype=np.float64), 2)
    splines = np.empty((len(grid), count))
    kernels.spline_columns(np.eye(count), 0.0, 1.0, grid, splines, 0)
    return points - lines @ lstsq(splines @ lines, splines @ points)[0]
