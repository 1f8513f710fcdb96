"""The nearest point of a polytope whose faces give way a little.

The loops index whole arrays: these problems are so small that a slice costs more than the arithmetic on it.
"""

import numpy as np

from infoloop.arrays import Array, kernel


@kernel
def project(target: Array, A: Array, low: Array, high: Array, softness: Array) -> Array:
    """Minimise |u - target|^2 + sum_i v_i^2 / softness_i, where v_i is how far (A u)_i lies outside [low_i, high_i].

    A dual active-set method: the most violated row joins the set, and rows whose multipliers would turn negative leave.
    The softness makes the set's Gram matrix positive definite, so there is always an answer.
    """
    count, size = A.shape
    room = 2 * size + 16
    # Which rows are members, and the lower Cholesky factor of their Gram matrix. Other rows have the sign 0.
    rows, root = np.empty(room), np.empty((room, room))
    gaps, multipliers, work = np.empty(room), np.empty(room), np.empty(room)
    signs, norms, u = np.empty(count), np.empty(count), np.empty(size)
    for i in range(count):
        signs[i], squares = 0, softness[i]
        for j in range(size):
            squares += A[i, j] ** 2
        norms[i] = np.sqrt(squares)
    members = 0
    for _ in range(4 * room):
        for j in range(size):
            u[j] = target[j]
        for m in range(members):
            i = int(rows[m])
            pull = signs[i] * multipliers[m]
            for j in range(size):
                u[j] -= pull * A[i, j]
        worst, new, sign = 1e-5, -1, 0.0
        for i in range(count):
            if signs[i] == 0:
                value = 0.0
                for j in range(size):
                    value += A[i, j] * u[j]
                if value - high[i] > worst * norms[i]:
                    worst, new, sign = (value - high[i]) / norms[i], i, 1.0
                elif low[i] - value > worst * norms[i]:
                    worst, new, sign = (low[i] - value) / norms[i], i, -1.0
        if new < 0 or members == room:
            break
        signs[new], rows[members], multipliers[members] = sign, new, 0
        gaps[members] = -high[new] if sign > 0 else low[new]
        for j in range(size):
            gaps[members] += sign * A[new, j] * target[j]
        _extend(root, A, rows, signs, members, softness[new])
        members += 1
        while True:
            leaving = _advance(root, gaps, multipliers, members, work)
            if leaving < 0:
                break
            signs[int(rows[leaving])] = 0
            members -= 1
            _remove(root, leaving, members)
            for m in range(leaving, members):
                rows[m], gaps[m], multipliers[m] = rows[m + 1], gaps[m + 1], multipliers[m + 1]
    return u


@kernel
def _extend(root: Array, A: Array, rows: Array, signs: Array, last: int, softness: float) -> None:
    """Add the last member's row to the factor."""
    new = int(rows[last])
    for m in range(last + 1):
        old, product = int(rows[m]), 0.0
        for j in range(A.shape[1]):
            product += A[old, j] * A[new, j]
        product *= signs[old] * signs[new]
        for j in range(m):
            product -= root[m, j] * root[last, j]
        root[last, m] = product / root[m, m] if m < last else np.sqrt(max(product, 0.0) + softness)


@kernel
def _remove(root: Array, leaving: int, count: int) -> None:
    """Delete a row from the factor, leaving `count`, and rotate it back to a triangle."""
    for i in range(leaving, count):
        for j in range(i + 2):
            root[i, j] = root[i + 1, j]
    for j in range(leaving, count):
        inverse = 1 / np.sqrt(root[j, j] ** 2 + root[j, j + 1] ** 2)
        cosine, sine = root[j, j] * inverse, root[j, j + 1] * inverse
        for i in range(j, count):
            left, right = root[i, j], root[i, j + 1]
            root[i, j], root[i, j + 1] = cosine * left + sine * right, cosine * right - sine * left


@kernel
def _advance(root: Array, gaps: Array, multipliers: Array, count: int, goal: Array) -> int:
    """Move the multipliers toward their optimum until one reaches zero. Returns that one, or -1 at the optimum."""
    for i in range(count):
        left = gaps[i]
        for j in range(i):
            left -= root[i, j] * goal[j]
        goal[i] = left / root[i, i]
    share, leaving = 1.0, -1
    for i in range(count - 1, -1, -1):
        value = goal[i] = goal[i] / root[i, i]
        for j in range(i):
            goal[j] -= value * root[i, j]
        if value < 0 and multipliers[i] < share * (multipliers[i] - value):
            share, leaving = multipliers[i] / (multipliers[i] - value), i
    for i in range(count):
        multipliers[i] += share * (goal[i] - multipliers[i])
    return leaving
