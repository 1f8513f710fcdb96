"""A beam search for the plan with the highest plan' G plan + 2 g' plan, under linear constraints.

The objective is convex, so the best plans lie at corners, and a local search stops at the first that it meets. This one
decides a value at a time, in the order of play. Each plan in the beam goes to rest after its last decided value, and
has two children: with the next value as low, and as high, as the constraints allow. The best children go on.
The constraints guide it, and are not met exactly: whoever plays a plan checks it.

A plan is held as one vector of all that is linear in it: [plan, G plan, its effect on each constrained row].
"""

from typing import NamedTuple

import numpy as np

from infoloop.arrays import Array, Indices, kernel


class Corridor(NamedTuple):
    """Bounds, (2, rows), on the rows plan' `effect`. A plan is to keep them wherever a ramp to rest cuts it short."""

    effect: Array
    bounds: Array


@kernel
def search(
    G: Array,
    g: Array,
    effect: Array,
    corridor: Array,
    start: Array,
    box: Array,
    change: Array,
    times: Indices,
    width: int,
) -> Array:
    """`start` is the way to rest, and `box`, (2, plan), bounds each value."""
    size, inputs = len(g), len(change)
    moves, bounds = _prepared(G, effect, corridor, start, box)
    nodes, values = np.zeros((2, 2 * width, moves.shape[1])), np.zeros((2, 2 * width))
    for j in range(size):
        _add(nodes[0, 0], start[j], moves[j])
    count = min(width, 1)  # A literal 1 would compile _take_best twice.
    for j in range(size):
        parents, children, born = nodes[j % 2], nodes[1 - j % 2], 0
        for _ in range(min(count, width)):
            parent, first, last = parents[_take_best(values[j % 2], count)], children[born], children[born + 1]
            _turn(first, parent, moves, j, box[0, j], change[j % inputs], times)
            _turn(last, parent, moves, j, box[1, j], change[j % inputs], times)
            low, high = _allowed(first, last, bounds)
            if high - low < 1e-3:
                # Where the rows disagree, the value stays as near to the parent's as any of them asks.
                kept = (parent[j] - first[j]) / (last[j] - first[j] + 1e-300)
                low = high = min(max(min(max(kept, high), low), 0.0), 1.0)
            for i in range(len(first)):
                first[i], last[i] = first[i] + low * (last[i] - first[i]), first[i] + high * (last[i] - first[i])
            for _ in range(1 + (high > low)):
                value = 0.0
                for i in range(size):
                    value += children[born, i] * (children[born, size + i] + 2 * g[i])
                values[1 - j % 2, born], born = value, born + 1
        count = born
    return nodes[size % 2, _take_best(values[size % 2], count), :size].copy()


@kernel
def _prepared(G: Array, effect: Array, corridor: Array, start: Array, box: Array) -> tuple[Array, Array]:
    """What each value adds to a plan's vector, and the rows' bounds, which let the way to rest through.

    Rows that no plan can take out of their bounds are left out.
    """
    size, kept = len(G), 0
    moves, bounds = np.zeros((size, 2 * size + effect.shape[1])), np.empty((2, effect.shape[1]))
    for r in range(effect.shape[1]):
        resting = least = most = 0.0
        for j in range(size):
            low, high = effect[j, r] * box[0, j], effect[j, r] * box[1, j]
            resting, least, most = resting + effect[j, r] * start[j], least + min(low, high), most + max(low, high)
            moves[j, 2 * size + kept] = effect[j, r]
        bounds[0, kept], bounds[1, kept] = min(corridor[0, r], resting), max(corridor[1, r], resting)
        kept += least < bounds[0, kept] or most > bounds[1, kept]
    for j in range(size):
        moves[j, j] = 1
        for i in range(size):
            moves[j, size + i] = G[j, i]
    return moves[:, : 2 * size + kept].copy(), bounds[:, :kept].copy()


@kernel
def _take_best(values: Array, count: int) -> int:
    """Which of the first `count` values is the highest. It is not taken again."""
    best = 0
    for i in range(count):
        best = i if values[i] > values[best] else best
    values[best] = -np.inf
    return best


@kernel
def _turn(child: Array, parent: Array, moves: Array, j: int, goal: float, change: float, times: Indices) -> None:
    """The parent with value j as near to `goal` as `change` allows, and that input going to rest from there."""
    inputs = len(moves) // (len(times) - 1)
    knot = j // inputs
    if knot:
        before, reach = parent[j - inputs], change * (times[knot] - times[knot - 1])
        goal = min(max(goal, before - reach), before + reach)
    for i in range(len(child)):
        child[i] = parent[i] + (goal - parent[j]) * moves[j, i]
    for later in range(knot + 1, len(times) - 1):
        k, reach = j + (later - knot) * inputs, change * (times[later] - times[knot])
        value = goal - min(max(goal, -reach), reach)
        if value == 0 and abs(parent[k]) < 1e-12:
            break
        _add(child, value - parent[k], moves[k])


@kernel
def _allowed(first: Array, last: Array, bounds: Array) -> tuple[float, float]:
    """The stretch of the way from one plan to another on which the rows keep their bounds."""
    low, high, skip = 0.0, 1.0, len(first) - bounds.shape[1]
    for r in range(bounds.shape[1]):
        value, way = first[skip + r], last[skip + r] - first[skip + r]
        a, b = value + low * way, value + high * way
        if (min(a, b) < bounds[0, r] or max(a, b) > bounds[1, r]) and abs(way) > 1e-9:
            a, b = (bounds[0, r] - value) / way, (bounds[1, r] - value) / way
            low, high = max(low, min(a, b)), min(high, max(a, b))
    return low, high


@kernel
def _add(total: Array, weight: float, vector: Array) -> None:
    for i in range(len(total)):
        total[i] += weight * vector[i]
