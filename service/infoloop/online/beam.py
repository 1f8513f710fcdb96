"""A beam search for the plan with the highest plan' G plan + 2 g' plan, under linear constraints.

The objective is convex, so the best plans lie at corners, and a local search stops at the first that it meets. This one
decides a value at a time, in the order of play. Each plan in the beam goes to rest after its last decided value, and
has two children: with the next value as low, and as high, as the constraints allow. The best children go on.

A plan is held as one vector of all that is linear in it: [plan, G plan, its effect on each constrained row].
"""

from typing import NamedTuple

import numpy as np

from infoloop.arrays import Array, Indices, kernel

# Undecided values are counted on for this share of what they could do to a row. Where rest itself breaks a row's
# bounds, a plan need only mend it by half of that.
_AUTHORITY, _REPAIR = 0.5, 0.25


class Corridor(NamedTuple):
    """Bounds on the rows plan' `effect`, each (2, rows).

    The whole plan is to keep the `inner` ones. Wherever it is cut short by a return to rest, it keeps the `outer` ones.
    """

    effect: Array
    inner: Array
    outer: Array


@kernel
def search(
    G: Array,
    g: Array,
    effect: Array,
    inner: Array,
    outer: Array,
    start: Array,
    box: Array,
    change: Array,
    times: Indices,
    width: int,
) -> Array:
    """`start` is the way to rest, and `box`, (2, plan), bounds each value."""
    size, inputs = len(g), len(change)
    moves, bounds = _prepared(G, effect, inner, outer, start, box, change)
    nodes, ranks = np.zeros((2, 2 * width, moves.shape[1])), np.zeros((2, 2 * width, 2))
    for j in range(size):
        _add(nodes[0, 0], start[j], moves[j])
    count = min(width, 1)
    for j in range(size):
        parents, children, born = nodes[j % 2], nodes[1 - j % 2], 0
        for _ in range(min(count, width)):
            best = _take_best(ranks[j % 2], count)
            for side in range(2):
                _turn(children[born + side], parents[best], moves, j, box[side, j], change[j % inputs], times)
            low, high = _allowed(children[born], children[born + 1], bounds[j])
            fault = ranks[j % 2, best, 0] + min(max(low - high, 0.0), 1.0)
            if high - low < 1e-3:
                # Where the rows disagree, the value stays as near to the parent's as any of them asks.
                kept = (parents[best, j] - children[born, j]) / (children[born + 1, j] - children[born, j] + 1e-300)
                low = high = min(max(min(max(kept, high), low), 0.0), 1.0)
            for i in range(moves.shape[1]):
                first, way = children[born, i], children[born + 1, i] - children[born, i]
                children[born, i], children[born + 1, i] = first + low * way, first + high * way
            for _ in range(1 + (high > low)):
                value = 0.0
                for i in range(size):
                    value += children[born, i] * (children[born, size + i] + 2 * g[i])
                ranks[1 - j % 2, born, 0], ranks[1 - j % 2, born, 1] = fault, value
                born += 1
        count = born
    return nodes[size % 2, _take_best(ranks[size % 2], count), :size].copy()


@kernel
def _prepared(
    G: Array, effect: Array, inner: Array, outer: Array, start: Array, box: Array, change: Array
) -> tuple[Array, Array]:
    """What each value adds to a plan's vector, and the rows' bounds once it is decided. Idle rows are left out."""
    size, kept = len(G), 0
    moves, bounds = np.zeros((size, 2 * size + effect.shape[1])), np.empty((size, 2, effect.shape[1]))
    for r in range(effect.shape[1]):
        resting = least = most = down = up = 0.0
        for j in range(size):
            low, high = effect[j, r] * box[0, j], effect[j, r] * box[1, j]
            resting, least, most = resting + effect[j, r] * start[j], least + min(low, high), most + max(low, high)
        if least == most or (inner[0, r] <= least and most <= inner[1, r]):
            continue
        for j in range(size - 1, -1, -1):
            moves[j, 2 * size + kept] = effect[j, r]
            bounds[j, 0, kept], bounds[j, 1, kept] = up, down
            reach = change[j % len(change)]
            low, high = effect[j, r] * max(box[0, j], -reach), effect[j, r] * min(box[1, j], reach)
            down, up = down + max(-low, -high, 0.0), up + max(low, high, 0.0)
        lowest, highest = min(inner[0, r], resting + _REPAIR * up), max(inner[1, r], resting - _REPAIR * down)
        for j in range(size):
            bounds[j, 0, kept] = max(lowest - _AUTHORITY * bounds[j, 0, kept], min(outer[0, r], resting))
            bounds[j, 1, kept] = min(highest + _AUTHORITY * bounds[j, 1, kept], max(outer[1, r], resting))
        kept += 1
    for j in range(size):
        moves[j, j] = 1
        for i in range(size):
            moves[j, size + i] = G[j, i]
    return moves[:, : 2 * size + kept].copy(), bounds[:, :, :kept].copy()


@kernel
def _take_best(ranks: Array, count: int) -> int:
    """The plan that breaks the bounds least, and then is worth the most. It is not taken again."""
    best, fault, value = 0, np.inf, -np.inf
    for i in range(count):
        if ranks[i, 1] > -np.inf and (ranks[i, 0] < fault or (ranks[i, 0] == fault and ranks[i, 1] > value)):
            best, fault, value = i, ranks[i, 0], ranks[i, 1]
    ranks[best, 1] = -np.inf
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
        if (min(a, b) < bounds[0, r] or max(a, b) > bounds[1, r]) and abs(way) > 1e-6:
            a, b = (bounds[0, r] - value) / way, (bounds[1, r] - value) / way
            low, high = max(low, min(a, b)), min(high, max(a, b))
    return low, high


@kernel
def _add(total: Array, weight: float, vector: Array) -> None:
    for i in range(len(total)):
        total[i] += weight * vector[i]
