"""The loops over time: each block's recursion, and the same recursion for its sensitivities.

A Jacobian is (T, parameters). Each block turns columns `first:last` from those of its input into those of its
output, in place. The kernels share one file because numba's cache watches only the file of the caller.
"""

import numpy as np

from infoloop.arrays import Array, kernel

# A spline's end pieces hold for this share of their width beyond its range.
_REACH = 0.5


@kernel
def _piece(count: int, low: float, high: float, z: float) -> tuple[int, float, float, float]:
    """The piece that z is in, its place there, how many pieces' widths it is beyond reach, and the place's slope.

    Out of reach a spline goes straight on for the width of its range, and then stays constant.
    """
    pieces = count - 3
    density = pieces / (high - low)
    free = (z - low) * density if z == z else 0.0
    place = min(max(free, -_REACH), pieces + _REACH)
    index, beyond = min(max(int(place), 0), pieces - 1), free - place
    return index, place - index, min(max(beyond, -pieces), pieces), density if abs(beyond) < pieces else 0.0


@kernel
def _weights(s: float, beyond: float) -> tuple[float, float, float, float]:
    r = 1 - s
    a, d = r * r * (r - 3 * beyond) / 6, s * s * (s + 3 * beyond) / 6
    b = (4 + s * s * (3 * s - 6)) / 6 + beyond * s * (1.5 * s - 2)
    return a, b, 1 - a - b - d, d


@kernel
def _spline(points: Array, low: float, high: float, z: float) -> tuple[float, float]:
    """The value and slope of a uniform cubic B-spline."""
    i, s, beyond, density = _piece(len(points), low, high, z)
    a, b, c, d = _weights(s, beyond)
    p, q, r, t = points[i], points[i + 1], points[i + 2], points[i + 3]
    slope = (q - p) * (1 - s) ** 2 / 2 + (r - q) * (0.5 + s - s * s) + (t - r) * s * s / 2
    return a * p + b * q + c * r + d * t, slope * density


@kernel
def spline(points: Array, low: float, high: float, z: Array) -> tuple[Array, Array]:
    """The values and slopes at each z."""
    values, slopes = np.empty(len(z)), np.empty(len(z))
    for t in range(len(z)):
        values[t], slopes[t] = _spline(points, low, high, z[t])
    return values, slopes


@kernel
def spline_columns(basis: Array, low: float, high: float, z: Array, jacobian: Array, at: int) -> None:
    """Write the splines whose control points are the columns of `basis`, from column `at` on."""
    for t in range(len(z)):
        i, s, beyond, _ = _piece(len(basis), low, high, z[t])
        a, b, c, d = _weights(s, beyond)
        row = jacobian[t, at:]
        for k in range(basis.shape[1]):
            row[k] = a * basis[i, k] + b * basis[i + 1, k] + c * basis[i + 2, k] + d * basis[i + 3, k]


@kernel
def convolve(taps: Array, delay: int, v: Array) -> Array:
    """`y_t = sum_k taps_k v_{t - delay - k}`, where v held its first value before it began."""
    y = np.zeros(len(v))
    for k in range(len(taps)):
        lag = min(delay + k, len(v))
        y[:lag] += taps[k] * v[0]
        late = y[lag:]
        for t in range(len(late)):
            late[t] += taps[k] * v[t]
    return y


@kernel
def convolve_columns(taps: Array, delay: int, jacobian: Array, first: int, last: int) -> None:
    total = np.empty(last - first)
    for t in range(len(jacobian) - 1, -1, -1):
        total[:] = 0.0
        for k in range(len(taps)):
            earlier = jacobian[max(t - delay - k, 0), first:last]
            for c in range(len(total)):
                total[c] += taps[k] * earlier[c]
        row = jacobian[t, first:last]
        for c in range(len(total)):
            row[c] = total[c]


@kernel
def recur(a: Array, g: Array, points: Array, low: float, high: float, v: Array, before: Array) -> Array:
    """`y_t + sum_k a_k y_{t-1-k} = v_t + sum_k g_k f(y_{t-k})`, by Newton's method where g_0 is not 0."""
    m = len(before)
    y, w = np.empty(m + len(v)), np.zeros(m + len(v))
    for t in range(len(y)):
        if t < m:
            value = before[t]
        else:
            known = v[t - m]
            for k in range(len(a)):
                known -= a[k] * y[t - 1 - k]
            for k in range(1, len(g)):
                known += g[k] * w[t - k]
            value = known
            for _ in range(2 if len(g) and g[0] != 0 else 0):
                f, slope = _spline(points, low, high, value)
                value -= (value - known - g[0] * f) / max(1 - g[0] * slope, 0.5)
        y[t] = 0.0 if abs(value) < 1e-200 else value
        if len(g):
            w[t] = _spline(points, low, high, value)[0]
    return y[m:]


@kernel
def recur_columns(gain: Array, memory: Array, jacobian: Array, first: int, last: int) -> None:
    """`dy_t = gain_t dv_t + sum_k memory_{t,k} dy_{t-1-k}`. The last columns are those of the values before row 0."""
    m = memory.shape[1]
    for t in range(len(jacobian)):
        row = jacobian[t, first:last]
        for c in range(len(row)):
            row[c] *= gain[t]
        for k in range(m):
            weight = memory[t, k]
            if k < t:
                earlier = jacobian[t - 1 - k, first:last]
                for c in range(len(row)):
                    row[c] += weight * earlier[c]
            else:
                row[len(row) + t - 1 - k] += weight
        if t % 64 < m:  # A decaying transient would end in subnormal numbers, which are many times slower.
            for c in range(len(row)):
                if abs(row[c]) < 1e-60:
                    row[c] = 0.0


@kernel
def play(half: float, v: Array, place: float) -> tuple[Array, Array]:
    """The play operator, `y_t = clip(y_{t-1}, v_t - half, v_t + half)`, and its slope by `half`: 0 until it moves."""
    y, slopes, slope = np.empty(len(v)), np.empty(len(v)), 0.0
    for t in range(len(v)):
        if abs(place - v[t]) > half:
            slope = np.sign(place - v[t])
            place = v[t] + slope * half
        y[t], slopes[t] = place, slope
    return y, slopes


@kernel
def slide(
    pole: float, level: float, breakaway: float, points: Array, low: float, high: float, v: Array, speed: float
) -> tuple[Array, Array]:
    """`y_t = pole y_{t-1} + d - level sign(y)` for `d = v_t + f(y_{t-1})`, at rest until `|d| > breakaway level`.

    A speed that would change sign stops on the way, and has the rest of the step to start again. Also returns the
    slopes (T, 4) of y_t by v_t, y_{t-1}, the pole and the level.
    """
    y, slopes = np.empty(len(v)), np.zeros((len(v), 4))
    for t in range(len(v)):
        f, steepness = _spline(points, low, high, speed) if len(points) else (0.0, 0.0)
        drive = v[t] + f
        way, push = np.sign(speed), np.sign(drive)
        free, net = pole * speed + drive - level * way, drive - level * push
        if free * way > 0:
            slopes[t, 0], slopes[t, 1], slopes[t, 2], slopes[t, 3] = 1.0, pole, speed, -way
            speed = free
        elif abs(drive) <= breakaway * level:
            speed = 0.0
        else:
            share, bend = free / (free - speed), net / (free - speed) ** 2
            slopes[t, 0], slopes[t, 1] = share - bend * speed, bend * (free - pole * speed) * abs(way)
            slopes[t, 2], slopes[t, 3] = -bend * speed * speed, bend * speed * way - share * push
            speed = share * net
        slopes[t, 1] += slopes[t, 0] * steepness
        y[t] = speed
    return y, slopes


@kernel
def fill(pole: float, low: float, high: float, v: Array, level: float) -> Array:
    """`y_t = clip(pole y_{t-1} + v_t, low, high)`."""
    y = np.empty(len(v))
    for t in range(len(v)):
        y[t] = level = min(max(pole * level + v[t], low), high)
    return y


@kernel
def is_stable(a: Array) -> bool:
    """Whether the roots of `1 + a_0 / z + ...` lie inside the unit circle, by the Schur-Cohn test."""
    for n in range(len(a), 0, -1):
        reflection = a[n - 1]
        if not abs(reflection) < 1:
            return False
        a = (a[: n - 1] - reflection * a[: n - 1][::-1]) / (1 - reflection**2)
    return True
