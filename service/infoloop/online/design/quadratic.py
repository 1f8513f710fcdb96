"""The extremes of u' G u + 2 g' u on a box, for a positive semi-definite G."""

import numpy as np

from infoloop.arrays import Array, kernel


@kernel
def maximise(G: Array, g: Array, low: Array, high: Array, starts: Array) -> Array:
    """The best vertex found by moving one coordinate at a time from each row of `starts`, which it overwrites."""
    best, most = 0, -np.inf
    for k in range(len(starts)):
        slope = half_gradient(G, g, starts[k])
        for _ in range(20):
            moved = False
            for i in range(len(g)):
                now = starts[k, i]
                end = high[i] if 2 * slope[i] + G[i, i] * (high[i] + low[i] - 2 * now) > 0 else low[i]
                if end != now:
                    starts[k, i], moved = end, True
                    for j in range(len(g)):
                        slope[j] += (end - now) * G[i, j]
            if not moved:
                break
        value = 0.0
        for i in range(len(g)):
            value += starts[k, i] * (slope[i] + g[i])
        if value > most:
            best, most = k, value
    return starts[best]


@kernel
def minimise(G: Array, g: Array, low: Array, high: Array) -> Array:
    """The minimum, by coordinate descent."""
    u = low.copy()
    slope = half_gradient(G, g, u)
    for _ in range(200):
        largest = 0.0
        for i in range(len(u)):
            move = min(max(u[i] - slope[i] / G[i, i], low[i]), high[i]) - u[i] if G[i, i] > 0 else 0.0
            u[i], largest = u[i] + move, max(largest, abs(move))
            for j in range(len(u)):
                slope[j] += move * G[i, j]
        if largest < 1e-6:
            break
    return u


@kernel
def half_gradient(G: Array, g: Array, u: Array) -> Array:
    """G u + g."""
    slope = np.empty(len(g))
    for i in range(len(g)):
        total = g[i]
        for j in range(len(u)):
            total += G[i, j] * u[j]
        slope[i] = total
    return slope
