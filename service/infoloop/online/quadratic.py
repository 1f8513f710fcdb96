"""Quadratic programs over inputs: the extremes of u' G u + 2 g' u on a box, and the nearest point of a polytope."""

import numpy as np

from infoloop.arrays import Array, kernel


@kernel
def maximise(G: Array, g: Array, low: Array, high: Array, starts: Array) -> Array:
    """The best vertex found by moving one coordinate at a time from each start. G is positive semi-definite."""
    best, most = starts[0], -np.inf
    for start in starts:
        u = start.copy()
        slope = times(G, u)
        _add_multiple(slope, 1.0, g)
        for _ in range(20):
            moved = False
            for i in range(len(u)):
                end = high[i] if 2 * slope[i] + G[i, i] * (high[i] + low[i] - 2 * u[i]) > 0 else low[i]
                if end != u[i]:
                    _add_multiple(slope, end - u[i], G[i])
                    u[i], moved = end, True
            if not moved:
                break
        value = _inner(u, slope) + _inner(u, g)
        if value > most:
            best, most = u, value
    return best


@kernel
def minimise(G: Array, g: Array, low: Array, high: Array) -> Array:
    """The minimum on the box, by coordinate descent."""
    u = (low + high) / 2
    slope = times(G, u)
    _add_multiple(slope, 1.0, g)
    for _ in range(200):
        largest = 0.0
        for i in range(len(u)):
            if G[i, i] > 0:
                moved = min(max(u[i] - slope[i] / G[i, i], low[i]), high[i])
                _add_multiple(slope, moved - u[i], G[i])
                u[i], largest = moved, max(largest, abs(moved - u[i]))
        if largest < 1e-6:
            break
    return u


@kernel
def project(target: Array, A: Array, low: Array, high: Array, softness: Array) -> Array:
    """Minimise |u - target|^2 + sum_i v_i^2 / softness_i, where v_i is how far (A u)_i lies outside [low_i, high_i].

    A dual active-set method: the most violated row joins the set, and rows whose multipliers would turn negative leave.
    The softness makes the set's Gram matrix positive definite, so there is always an answer.
    """
    room = 2 * len(target) + 16
    normals, gaps, multipliers = np.empty((room, len(target))), np.empty(room), np.empty(room)
    root, members, free = np.zeros((room, room)), np.empty(room, np.int64), np.empty(len(A))
    for i in range(len(A)):
        free[i] = 1 / np.sqrt(_inner(A[i], A[i]) + softness[i])
    weights, u, count = free.copy(), target.copy(), 0
    for _ in range(4 * room):
        values, worst, row, sign = times(A, u), 1e-5, -1, 1.0
        for i in range(len(A)):
            violation = max(values[i] - high[i], low[i] - values[i]) * weights[i]
            if violation > worst:
                worst, row, sign = violation, i, 1.0 if values[i] - high[i] > low[i] - values[i] else -1.0
        if row < 0 or count == room:
            break
        for j in range(len(u)):
            normals[count, j] = sign * A[row, j]
        gaps[count] = _inner(normals[count], target) - sign * (high[row] if sign > 0 else low[row])
        members[count], multipliers[count], weights[row] = row, 0, 0
        _extend(root, normals, count, softness[row])
        count += 1
        leaving = _advance(root, gaps, multipliers, count)
        while leaving >= 0:
            weights[members[leaving]] = free[members[leaving]]
            count -= 1
            _remove(root, leaving, count)
            for i in range(leaving, count):
                members[i], gaps[i], multipliers[i] = members[i + 1], gaps[i + 1], multipliers[i + 1]
                for j in range(len(u)):
                    normals[i, j] = normals[i + 1, j]
            leaving = _advance(root, gaps, multipliers, count)
        u = target.copy()
        for i in range(count):
            _add_multiple(u, -multipliers[i], normals[i])
    return u


@kernel
def _extend(root: Array, normals: Array, count: int, softness: float) -> None:
    """Add a last row to the lower Cholesky factor of the normals' Gram matrix."""
    row = root[count]
    for i in range(count):
        row[i] = (_inner(normals[i], normals[count]) - _inner(root[i, :i], row)) / root[i, i]
    row[count] = np.sqrt(max(_inner(normals[count], normals[count]) - _inner(row[:count], row), 0) + softness)


@kernel
def _remove(root: Array, leaving: int, count: int) -> None:
    """Delete a row from a lower Cholesky factor, leaving `count`, and rotate it back to a triangle."""
    for i in range(leaving, count):
        for j in range(i + 2):
            root[i, j] = root[i + 1, j]
    for j in range(leaving, count):
        length = np.sqrt(root[j, j] ** 2 + root[j, j + 1] ** 2)
        cosine, sine = root[j, j] / length, root[j, j + 1] / length
        for i in range(j, count):
            left, right = root[i, j], root[i, j + 1]
            root[i, j], root[i, j + 1] = cosine * left + sine * right, cosine * right - sine * left


@kernel
def _advance(root: Array, gaps: Array, multipliers: Array, count: int) -> int:
    """Move the multipliers toward their optimum until one reaches zero. Returns that one, or -1 at the optimum."""
    goal = np.empty(count)
    for i in range(count):
        goal[i] = (gaps[i] - _inner(root[i, :i], goal)) / root[i, i]
    for i in range(count - 1, -1, -1):
        goal[i] /= root[i, i]
        _add_multiple(goal, -goal[i], root[i, :i])
    share, leaving = 1.0, -1
    for i in range(count):
        if goal[i] < 0 and multipliers[i] < share * (multipliers[i] - goal[i]):
            share, leaving = multipliers[i] / (multipliers[i] - goal[i]), i
    for i in range(count):
        multipliers[i] += share * (goal[i] - multipliers[i])
    return leaving


@kernel
def times(matrix: Array, vector: Array) -> Array:
    product = np.empty(len(matrix))
    for i in range(len(matrix)):
        total = 0.0
        for j in range(len(vector)):
            total += matrix[i, j] * vector[j]
        product[i] = total
    return product


@kernel
def _inner(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel
def _add_multiple(target: Array, multiple: float, source: Array) -> None:
    for i in range(len(source)):
        target[i] += multiple * source[i]
